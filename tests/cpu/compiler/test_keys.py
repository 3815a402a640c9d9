"""What a key of the disk cache tells apart."""

import collections
import functools
import io
import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import convlens as cl
from convlens.cpu.compiler import jit, keys
from convlens.cpu.compiler.ir import Type
from convlens.cpu.nn import formulas, pointwise, pooling
from convlens.cpu.planning.machine import Machine
from convlens.geometry import Axis

ATOMS = [
    *[None, 0, 1, -1, True, False, 0.0, -0.0, 1.0, 1 + 2**-52, float("nan"), -float("nan"), 2**70, range(1)],
    *["", "1", "None", "1,1", "','", "(", "é", "\\xe9", b"1", "float32", "numpy.float32"],
    *map(np.dtype, ["<f4", ">f4", "f8", "i4", "u4", "?"]),
    *[np.float32, np.float32(1), np.float64(1), np.int64(1), np.True_, formulas.adam, pointwise.emit, pooling.emit],
]
CPU = b"vendor_id\t: X\ncpu family\t: 6\nmodel\t\t: 1\nstepping\t: 2\ncpu MHz\t\t: 1000\nflags\t\t: sse2 avx\n\n"


def test_different_specs_have_different_keys():
    pairs = list(itertools.product(ATOMS, repeat=2))
    nests = [nest for a, b in pairs for nest in ((a, b), ((a,), b), (a, (b,)), ((a, b),), (a, b, ()))]
    named = [(1,) * 5, Machine(*(1,) * 5), pooling.Spec(*(1,) * 5), Type(1, 1, 1), (1, 1, 1), Type, Axis]
    found = [keys.key(spec) for spec in [*ATOMS, *nests, *named]]
    assert None not in found
    assert len(set(found)) == len(found)


def _closure():
    def emit():
        pass

    emit.__module__, emit.__qualname__ = pointwise.__name__, "emit"
    return emit


@pytest.mark.parametrize(
    "part",
    [
        lambda: 0,
        _closure(),
        _closure,  # its source is not ours
        cl.filter2d,  # nor is this one's in the digest
        functools.partial(pointwise.emit),
        collections.namedtuple("Spec", "a")(1),
        np.dtype([("a", "f4")]),
        frozenset({1}),
        object(),
    ],
)
def test_what_has_no_sure_name_has_no_key(part):
    assert keys.key((1, (part,))) is None


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """Our source, and a stand-in for llvmlite's files, which the digest is then taken of."""
    shutil.copytree(keys.PACKAGE, tmp_path / "convlens", ignore=shutil.ignore_patterns("__pycache__", "web"))
    (tmp_path / "llvmlite" / "binding").mkdir(parents=True)
    (tmp_path / "llvmlite" / "binding" / "libllvmlite.so").write_bytes(b"20")
    found = type("Found", (), {"origin": str(tmp_path / "llvmlite" / "__init__.py")})
    monkeypatch.setattr(keys, "PACKAGE", str(tmp_path / "convlens"))
    monkeypatch.setattr(keys, "find_spec", lambda _: found)
    return tmp_path


def test_an_edit_to_any_source_of_code_changes_the_digest(copy):
    ours = [*(copy / "convlens" / "cpu").rglob("*.py"), *(copy / "convlens" / "plan").glob("*.py")]
    files = [*ours, copy / "convlens" / "geometry.py", copy / "llvmlite" / "binding" / "libllvmlite.so"]
    digests = {keys.installation(), keys.installation()}
    for path in files:
        path.write_bytes(path.read_bytes() + b"\n")
        digests.add(keys.installation())
    assert len(digests) == 1 + len(files)


@pytest.mark.skipif(os.name == "nt", reason="Windows records no time of change")
def test_an_edit_shows_that_keeps_the_size_and_the_time(copy):
    path, digest = copy / "convlens" / "geometry.py", keys.installation()
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # the clock of a file system is coarse
        path.write_bytes(b"#" * before.st_size)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert keys.installation() != digest


def test_bytecode_does_not_change_the_digest(copy):
    digest = keys.installation()
    (copy / "convlens" / "cpu" / "__pycache__").mkdir()
    (copy / "convlens" / "cpu" / "__pycache__" / "dispatch.pyc").touch()
    assert keys.installation() == digest


def test_bytecode_in_place_of_the_source_is_in_the_digest(copy):
    source = copy / "convlens" / "cpu" / "dispatch.py"
    bytecode = source.rename(source.with_suffix(".pyc"))
    digest = keys.installation()
    bytecode.write_bytes(b"another version")
    assert keys.installation() != digest


def test_the_digest_is_of_the_real_files_and_part_of_every_key(monkeypatch):
    assert Path(keys.PACKAGE, "cpu", "compiler", "keys.py").samefile(keys.__file__)
    assert keys.installation() == keys.IMPORTED
    before = keys.key(1)
    monkeypatch.setattr(keys, "IMPORTED", "0" * 16)
    assert keys.key(1) not in (before, None)
    monkeypatch.setattr(keys, "IMPORTED", None)
    assert keys.key(1) is None


def test_each_part_of_the_machine_is_in_the_key():
    host = jit.machines()[0]
    machines = [host, *(host._replace(**{name: value * 2}) for name, value in host._asdict().items())]
    assert len({keys.key(machine) for machine in machines}) == len(machines)


def test_the_key_of_the_host_follows_its_model_and_features_but_not_its_clock(monkeypatch):
    def key_of(text):
        monkeypatch.setattr(keys, "open", lambda *_, **__: io.BytesIO(text), raising=False)
        return keys.host_key()

    assert key_of(CPU) == key_of(CPU.replace(b"1000", b"3000")) is not None
    assert len({key_of(CPU.replace(old, b"9")) for old in (b"1000", b"X", b"6", b"2", b"avx")}) == 5
    assert key_of(b"processor\t: 0\nFeatures\t: fp asimd\n\n") is None
