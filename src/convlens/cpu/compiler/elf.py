"""Links an x86-64 ELF object file into an image that runs at any address, so that loading it needs no LLVM.

The layouts and numbers are those of the System V ABI and its AMD64 supplement.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import NamedTuple

from convlens.cpu.planning.machine import Machine

SHT_PROGBITS, SHT_SYMTAB, SHT_RELA = 1, 2, 4
SHF_WRITE, SHF_ALLOC = 1, 2
# Both are the 32-bit distance to a symbol: a call within the image needs no linkage table.
R_X86_64_PC32, R_X86_64_PLT32 = 2, 4
TRAP = b"\xcc"


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int

    def of(self, file: bytes) -> bytes:
        return file[self.offset : self.offset + self.size]


def supports(machine: Machine) -> bool:
    return machine.triple.startswith("x86_64") and "-linux" in machine.triple


def link(file: bytes, names: Iterable[str]) -> tuple[bytes, dict[str, int]] | None:
    """The image and the offsets of the named functions; None if it would need an outside symbol or writable data."""
    table, count = struct.unpack_from("<40xQ12xH", file)
    sections = [_Section(*struct.unpack_from("<IIQQQQIIQQ", file, table + 64 * n)) for n in range(count)]

    image, starts = bytearray(), {}
    for index, section in enumerate(sections):
        if section.flags & SHF_ALLOC:
            if section.type != SHT_PROGBITS or section.flags & SHF_WRITE:
                return None
            image += TRAP * (-len(image) % max(1, section.alignment))
            starts[index] = len(image)
            image += section.of(file)

    symbol_table = next(section for section in sections if section.type == SHT_SYMTAB)
    strings = sections[symbol_table.link].of(file)
    symbols = list(struct.iter_unpack("<I2xHQ8x", symbol_table.of(file)))

    for section in sections:
        if section.type == SHT_RELA and section.info in starts:
            for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", section.of(file)):
                _, home, value = symbols[symbol]
                if kind not in (R_X86_64_PC32, R_X86_64_PLT32) or home not in starts:
                    return None
                place = starts[section.info] + offset
                struct.pack_into("<i", image, place, starts[home] + value + addend - place)

    offsets = {
        strings[name : strings.index(0, name)].decode(): starts[home] + value
        for name, home, value in symbols
        if home in starts
    }
    return bytes(image), {name: offsets[name] for name in names}
