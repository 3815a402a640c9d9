"""Puts the adapters in place of SciPy's functions, and takes them out again."""

from __future__ import annotations

import functools
import importlib
import sys
import threading
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from convlens.scipy.adapters import DEFINING_MODULES, TRANSLATIONS, Job
from convlens.scipy.timing import FEWEST_PIXELS

Function = Callable[..., Any]

_ARRAYS = (np.ndarray, np.memmap)
# An argument of any other type may be an array of another library, or carry a mask or a unit.
_PLAIN = frozenset(
    [type(None), bool, int, float, complex, str, list, tuple, range, type, *_ARRAYS]
    + [kind for code in np.typecodes["All"] for kind in (np.dtype(code).type, type(np.dtype(code)))]
)
_lock = threading.RLock()
_active: set[Acceleration] = set()


class Acceleration:
    """In force from its making to the end of its `with` block, if it has one. SciPy is restored after the last."""

    def __enter__(self) -> Acceleration:
        with _lock:
            if self not in _active:
                _rebind({id(own): stand_in for own, stand_in in _pairs()})
                _active.add(self)
        return self

    def __exit__(self, *error: object) -> None:
        with _lock:
            _active.discard(self)
            if not _active:
                _rebind({id(stand_in): own for own, stand_in in _pairs()})


def accelerate() -> Acceleration:
    """Make SciPy's own convolutions run on convlens, in every module and thread: for good, or inside a `with`.

    A call still goes to SciPy wherever the answer would differ by more than the error bound, or come later.
    """
    return Acceleration().__enter__()


def _rebind(replacements: dict[int, Function]) -> None:
    """Replace functions under whatever name any module has imported them.

    The modules that define SciPy's are left alone, so that a call that is handed over stays in SciPy.
    """
    for name, module in sys.modules.copy().items():
        if name in DEFINING_MODULES.values() or not issubclass(type(module), ModuleType):
            continue
        names = object.__getattribute__(module, "__dict__")  # vars() would load a lazy module
        if not replacements.keys().isdisjoint(map(id, list(names.values()))):
            names.update({key: replacements[id(old)] for key, old in names.copy().items() if id(old) in replacements})


def _pairs() -> list[tuple[Function, Function]]:
    return [(each.__wrapped__, each) for module in TRANSLATIONS for each in vars(_stand_ins(module)).values()]


@functools.cache
def _stand_ins(module: str) -> SimpleNamespace:
    scipys = importlib.import_module(f"scipy.{module}")
    return SimpleNamespace(
        **{
            name: _stand_in(module, getattr(scipys, name), translate)
            for name, translate in TRANSLATIONS[module].items()
        }
    )


def _stand_in(module: str, own: Function, translate: Callable[..., Job]) -> Function:
    @functools.wraps(own)
    def call(*args: Any, **kwargs: Any) -> Any:
        if _active and _are_plain_and_large((*args, *kwargs.values())):
            try:
                plan, first, second = translate(*args, **kwargs)
                if replacement := plan.replacing_scipy(first, second):
                    return replacement.run(first, second)
            except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError):
                pass  # a refusal comes before anything is written, and SciPy has its own answer or error
        return own(*args, **kwargs)

    call.__module__, call.__qualname__ = __name__, f"{module}.{translate.__name__}"
    return call


def _are_plain_and_large(arguments: tuple[Any, ...]) -> bool:
    for each in arguments:
        if type(each) in _ARRAYS and each.size >= FEWEST_PIXELS:
            return _PLAIN.issuperset(map(type, arguments))
    return False


def __getattr__(name: str) -> SimpleNamespace:
    """Lets pickle find a stand-in by its qualified name, in a worker process too."""
    if name not in TRANSLATIONS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with _lock:
        return _stand_ins(name)
