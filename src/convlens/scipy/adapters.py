"""Makes public functions of translations, and finds SciPy's own for everything else."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any, ParamSpec, TypeAlias

from convlens.errors import InputError
from convlens.plan.problem import Array

P = ParamSpec("P")

# Where SciPy defines the functions. Their public names may have been replaced by ours.
DEFINING_MODULES = {"ndimage": "scipy.ndimage._filters", "signal": "scipy.signal._signaltools"}


class Plan:
    """The work that a call's options and types stand for. Its two operands are the call's arrays."""

    def run(self, first: Array, second: Any, /) -> Any:
        raise NotImplementedError

    def replacing_scipy(self, first: Array, second: Any, /) -> Plan | None:
        """A plan that gives SciPy's answer and is not much slower, if there is one."""
        return None

    def yields_to_scipy(self, first: Array, second: Any, /) -> bool:
        """Whether SciPy gives `run`'s answer, and far sooner."""
        return False


Job: TypeAlias = tuple[Plan, Array, Any]
TRANSLATIONS: dict[str, dict[str, Callable[..., Job]]] = {module: {} for module in DEFINING_MODULES}


class NeedsScipy(TypeError):
    """A call that SciPy may accept, and the engine cannot do."""


def adapter(translate: Callable[P, Job]) -> Callable[P, Any]:
    """`translate` has the name and signature of one of SciPy's functions, and checks its arguments."""
    module, name = translate.__module__.rpartition(".")[2], translate.__name__
    TRANSLATIONS[module][name] = translate

    def scipys() -> Callable[P, Any] | None:
        own = getattr(_installed(DEFINING_MODULES[module]), name, None)
        return None if own is call else own

    @functools.wraps(translate)
    def call(*args: P.args, **kwargs: P.kwargs) -> Any:
        try:
            plan, first, second = translate(*args, **kwargs)
            if not (plan.yields_to_scipy(first, second) and (own := scipys())):
                return plan.run(first, second)
        except (NeedsScipy, InputError):  # the engine raises the second for weights that underflow
            if not (own := scipys()):
                raise
        return own(*args, **kwargs)

    call.__annotations__["return"] = "Array"
    call.__doc__ = f"{translate.__doc__}\n\nThe arguments are those of `scipy.{module}.{name}`."
    return call


def _installed(module: str) -> ModuleType | None:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != "scipy":
            raise
        return None


def public_names(module: str) -> list[str]:
    return sorted({*TRANSLATIONS[module], *getattr(_installed(f"scipy.{module}"), "__all__", ())})


def other_name(module: str, name: str) -> Any:
    """A module's `__getattr__`. It imports SciPy only now."""
    if name == "__all__":
        return public_names(module)
    problem = f"module 'convlens.scipy.{module}' has no attribute {name!r}"
    if name.startswith("__"):
        raise AttributeError(problem)
    if (scipys := _installed(f"scipy.{module}")) is None:
        raise AttributeError(f"{problem}; its other names are SciPy's own, and SciPy is not installed")
    return getattr(scipys, name)
