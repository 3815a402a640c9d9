"""The CPU that a plan is for."""

from typing import NamedTuple


class Machine(NamedTuple):
    """A CPU's vector registers, and LLVM's names for it."""

    vector_bytes: int
    registers: int
    triple: str
    cpu: str
    features: str
