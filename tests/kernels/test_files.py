import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from convlens.kernels import kernel, named_kernel
from convlens.kernels.limits import MAX_TEXT_BYTES

UNEVEN = np.array([[-1, 0, 1], [-2, 0.25, 4]])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("k.csv", "-1,0,1\n-2,0.25,4\n"),
        ("K.CSV", "-1;0;1\n-2;0,25;4"),
        ("k.csv", "sep=;\nGröße 2 x 3, roh;;\n;;\n-1;0;1\n\n-2;2,5E-01;4\n;;\n"),
        ("k.csv", "Kernel; first try,,,\n,,,\n,-1,0,1,\n,-2,0.25,4,\n"),
        ("k.csv", 'left,centre,right\n"-1","0","1"\n"-2","0,25","4"\n'),
        ("k.csv", "-100 %;0%;100%\n-200%;25%;400%\n"),
        ("k.csv", "-1.000;0.000;1.000\n-2.000;0.250;4.000\n"),
        ("k.csv", "-1 0 1\n-2 1/4 4\n"),
        ("k.txt", "Noyau é\n\t-1\t0\t1\t\n\t-2\t0,25\t4\t\n"),
        ("k.txt", "-1 0 1; -2 0.25 4"),
        ("k", "[[-1.    0.    1.  ]\n [-2.    0.25  4.  ]]\n"),
    ],
)
def test_ways_to_save_one_kernel(tmp_path, name, text, line_end, encoding):
    path = tmp_path / name
    path.write_bytes(text.replace("\n", line_end).encode(encoding))
    assert_array_equal(kernel(path), UNEVEN, strict=True)


def test_semicolons_in_a_csv_part_cells_even_on_one_line(tmp_path):
    (tmp_path / "k.csv").write_text("0,25;0,5;0,25")
    assert_array_equal(kernel(tmp_path / "k.csv"), [[0.25, 0.5, 0.25]])


@pytest.mark.parametrize("delimiter", [" ", ",", "\t", ";"])
def test_savetxt_reads_back_exactly(tmp_path, delimiter):
    weights = np.random.default_rng(0).normal(size=(5, 4))
    np.savetxt(tmp_path / "k.csv", weights, delimiter=delimiter, header="5 4", footer="done")
    assert_array_equal(kernel(str(tmp_path / "k.csv")), weights)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"only words\n", "no row of numbers"),
        (b"Title\n1,2,3\n4,5\n6,7,8\n", "line 3: row 2 has length 2"),
        (b"1;2\n3;vier\n", "line 2: 'vier' is not"),
        (b"1\t\t\n\t1\t\n\t\t1\n1\t1\t1", "line 2: a cell is empty"),
        (b",0,1\n0,5,6\n1,7,8\n", "leave out row labels"),
        (b"09-Jan,09-Jan\n1,2\n", "line 1: '09-Jan' is not"),
        (b"1 2 1; 2 4 2", "'1 2 1' is not"),
        (b"1 1/2\t2\n1 1/2\t3", "'1 1/2' is not"),
        (b"0,25\n0,5\n0,25\n", "line 1: '0,25' is ambiguous"),
        (b"-1,,1\n-2,,2\n", "line 1: a cell is empty"),
        (b"1.024;512\n", "'1.024' is ambiguous"),
        (b"1.024;0,5\n", "decimals or thousands"),
        (b'"1,024",512\n', "decimals or thousands"),
        (b"\x961,\x962\n1,2\n", "line 1: '\ufffd1' holds a sign in another encoding"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "PNG file is truncated"),
        (b"\x01\0\x02", "neither text nor a .npy"),
        (pickle.dumps(UNEVEN), "a pickle, which can run code"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, message):
    path = tmp_path / "k.csv"
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"^{re.escape(str(path))}: .*{re.escape(message)}"):
        kernel(path)


@pytest.mark.parametrize("dtype", ["bool", "int8", ">f4", "float16", "float64"])
@pytest.mark.parametrize("shape", [(3,), (2, 3), (4, 2, 3)])
def test_npy_under_any_name(tmp_path, shape, dtype):
    stored = np.asfortranarray(np.arange(np.prod(shape)).reshape(shape).astype(dtype))
    with (tmp_path / "größe 猫.dat").open("wb") as file:
        np.save(file, stored)
    found = named_kernel(str(tmp_path / "größe 猫.dat"))
    assert found.name == "größe 猫.dat"
    assert type(found.weights) is np.ndarray
    assert found.weights.flags.writeable
    assert_array_equal(found.weights, np.atleast_2d(stored).astype(float), strict=True)


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (np.ones((2, 2), complex), "real numbers, not complex128"),
        (np.ones((1, 2, 3, 3)), "(1, 2, 3, 3)"),
        (np.ones((0, 3)), "not empty"),
        (np.array([[1, np.nan]]), "the one at (0, 1) is nan"),
    ],
)
def test_npy_that_is_no_kernel(tmp_path, stored, message):
    np.save(tmp_path / "k.npy", stored)
    with pytest.raises(ValueError, match=re.escape(message)):
        kernel(tmp_path / "k.npy")


def test_npy_is_never_unpickled(tmp_path):
    class LeavesATrace:
        def __reduce__(self):
            return (tmp_path / "trace").touch, ()

    np.save(tmp_path / "k.npy", np.array([LeavesATrace()]))
    with pytest.raises(ValueError, match="array of numbers"):
        kernel(tmp_path / "k.npy")
    assert not (tmp_path / "trace").exists()


def test_npy_cut_short_anywhere_is_refused(tmp_path):
    path = tmp_path / "k.npy"
    np.save(path, UNEVEN)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"k\.npy: "):
            kernel(path)
    with pytest.raises(ValueError, match=f"cut short, at {len(whole) - 1} of {len(whole)} bytes"):
        kernel(path)


def test_files_past_the_limits_are_refused(tmp_path):
    np.lib.format.open_memmap(tmp_path / "k.npy", "w+", "uint8", (5001, 5000)).flush()
    with pytest.raises(ValueError, match="5001x5000 weights, over the limit"):
        kernel(tmp_path / "k.npy")
    with (tmp_path / "k.txt").open("wb") as file:
        file.truncate(MAX_TEXT_BYTES + 1)
    with pytest.raises(ValueError, match="over the limit of 32 MB"):
        kernel(tmp_path / "k.txt")


def test_a_name_comes_before_a_matrix_and_a_matrix_before_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("box", "1 2", "3x3 blur 2.txt", "mine"):
        (tmp_path / name).write_text("7")
    assert kernel("box").shape == (3, 3)
    assert kernel("1 2").shape == (1, 2)
    for source in ("./box", tmp_path / "1 2", "3x3 blur 2.txt", "mine"):
        assert_array_equal(kernel(source), [[7]])


def test_a_missing_file_and_a_folder(tmp_path):
    for missing in ("kernel 1.csv", str(tmp_path / "gone"), tmp_path / "gone"):
        with pytest.raises(FileNotFoundError, match=re.escape(Path(missing).name)):
            kernel(missing)
    with pytest.raises(OSError, match=re.escape(tmp_path.name)):
        kernel(str(tmp_path))
