"""Checks of the options that several workflows take. Each reads a Python value, or the text that a user typed."""

from __future__ import annotations

import numbers
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from typing import Any, TypeAlias

from convlens.errors import Argument, InputError, InputTypeError
from convlens.unicode import plain_signs

# Gets the share of the work that is done, from 0 to 1.
Progress: TypeAlias = Callable[[float], object]
Pick: TypeAlias = int | str | Iterable[int]


def normalised(text: str) -> str:
    return plain_signs(text).strip().lower()


def one_of(name: str, value: object, choices: tuple[str, ...]) -> str:
    if isinstance(value, str) and normalised(value) in choices:
        return normalised(value)
    raise InputError(Argument(name), f" must be {', '.join(choices[:-1])} or {choices[-1]}, not {value!r}")


def suffix(name: str, value: object, choices: tuple[str, ...]) -> str | None:
    """One of those suffixes, which may be given without its dot."""
    word = value.lstrip(".") if isinstance(value, str) else value
    return None if value is None else "." + one_of(name, word, tuple(each[1:] for each in choices))


def number(name: str, value: Any) -> float | None:
    if value is not None and not isinstance(value, numbers.Real):
        raise InputTypeError(Argument(name), f" must be a number, not {value!r}")
    return None if value is None else float(value)


def whole_number(name: str, value: Any) -> int | None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, numbers.Integral)):
        raise InputTypeError(Argument(name), f" must be a whole number, not {value!r}")
    return None if value is None else int(value)


def callback(name: str, value: Any) -> Callable[[Any], object]:
    if value is not None and not callable(value):
        raise InputTypeError(Argument(name), f" must be a function of one argument, not {value!r}")
    return (lambda _: None) if value is None else value


def refuse_given(values: Mapping[str, object], *why: str | Argument) -> None:
    """Refuse the first of the arguments that is not None."""
    for name, value in values.items():
        if value is not None:
            raise InputError(Argument(name), *why)


@contextmanager
def no_axes_option() -> Iterator[None]:
    """For a reader that takes no `axes`: where a refusal advises that option, keep its cause and advise anew."""
    try:
        yield
    except InputError as error:
        if not any(isinstance(part, Argument) and part.name == "axes" for part in error.args):
            raise
        cause = "".join(takewhile(lambda part: isinstance(part, str), error.args)).rpartition("; ")[0]
        raise InputError(f"{cause}; save one picture as (H, W) or (H, W, 3)") from None


def picked_indices(pick: Pick | None, count: int) -> list[int]:
    """The indices under `count` that `pick` names, each once; all of them without it."""
    if pick is None:
        return list(range(count))
    if isinstance(pick, str):
        ranges = [_typed_range(part) for part in plain_signs(pick).split(",")]
    else:
        indices = (whole_number("pick", each) for each in (pick if isinstance(pick, Iterable) else [pick]))
        ranges = [range(0) if index is None else range(index, index + 1) for index in indices]
    if not ranges or not all(0 <= each.start < each.stop <= count for each in ranges):
        example = Argument("pick", "0-7,12")
        raise InputError(
            Argument("pick"), f" must be numbers or ranges from 0 to {count - 1}, as in ", example, f", not {pick!r}"
        )
    return list(dict.fromkeys(index for each in ranges for index in each))


def _typed_range(text: str) -> range:
    ends = re.fullmatch(r"\s*(\d{1,9})(?:-(\d{1,9}))?\s*", text)
    return range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else range(0)
