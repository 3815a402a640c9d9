"""What stands above the weights: headers are obeyed or refused, and only titles are skipped."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from convlens.kernels import kernel

ROWS = "1 2 1\n0 4 -2\n3 2 1\n"
WEIGHTS = np.array([[1.0, 2, 1], [0, 4, -2], [3, 2, 1]])


@pytest.fixture
def read(tmp_path):
    def read(text, name="k.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return kernel(tmp_path / name)

    return read


@pytest.mark.parametrize("delimiter", [" ", "\t", ", "])
@pytest.mark.parametrize("above", ["", "# made by hand\n\n"])
@pytest.mark.parametrize("extras", [[], [16], [-2.5, 0]])
def test_libvips_matrices_of_every_shape(read, extras, above, delimiter):
    for height, width in np.ndindex(5, 5):
        weights = np.arange(10, 10 + (height + 1) * (width + 1)).reshape(height + 1, -1)
        rows = [[width + 1, height + 1, *extras], *weights.tolist()]
        text = above + "".join(delimiter.join(map(str, row)) + " \n" for row in rows)
        assert_array_equal(read(text, "k.mat"), weights / [*extras, 1][0], strict=True)


@pytest.mark.parametrize(
    ("header", "divisor"),
    [
        ("3 3", 1),
        ("3 3 12 0", 12),
        ("CONV NORM", 16),
        ("CONV NORM\n# 3x3 mask with FWHM = 2 pixels.", 16),
        ("CONV", 16),
        ("CONV NONORM # as it is", 1),
        ("3x3:", 1),
        ("3x3+1+1:", 1),
        ("Blur\n1/16", 16),
        ("(1/16) \u00d7", 16),
        ("K = 0.25 *", 4),
        ("\u00f7 16", 16),
        ("x 1/8", 8),
        ("scale 1, offset 0", 1),
        ("normalize: false", 1),
        ("Not normalised", 1),
        ("# scale 16", 1),
    ],
)
def test_a_header_is_obeyed(read, header, divisor):
    assert_allclose(read(f"{header}\n{ROWS}"), WEIGHTS / divisor, 1e-15, strict=True)
    assert_allclose(kernel(f"{header}\n{ROWS}"), WEIGHTS / divisor, 1e-15, strict=True)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        *((text, "a factor") for text in ("scale 16", "Blur, divisor=16", "Gaussian (1/16)", "scale_factor: 4")),
        *((text, "a factor") for text in ('"divisor": 16,', "Blur / 16", "Blur, divided by 16", "除以16")),
        *((text, "an offset") for text in ("offset 128", "Emboss; bias = 0.5", "scale 1 offset 128")),
        *((text, "an origin") for text in ("origin 0 0", "anchor: (2, 1)", "Blur, origin x=0 y=0")),
        *((text, "may ask to normalise") for text in ("NORM", "normalize: true", "Normalised blur")),
        *((text, "off the centre, +1+1") for text in ("3x3+0+0:", "3x3+2+1", "3+0+1:", "3x3+0+0: blur")),
        ("Faktor;1,5", "a factor"),
        ("offset 0,5", "an offset"),
        ("divide by the sum", "may ask to normalise"),
        ("3x3>:", "turned copies"),
        ("5x5:", "a width of 5"),
        ("3 3 1 128", "an offset of 128"),
        ("3 3 0 0", "a scale of 0"),
        ("3 3 12", "save a libvips matrix as .mat"),
    ],
)
def test_a_header_that_cannot_be_obeyed_is_refused(read, header, message):
    with pytest.raises(ValueError, match=f"line 1: .*{re.escape(message)}"):
        read(f"{header}\n{ROWS}")


def test_a_libvips_matrix_that_lost_a_row_is_refused(read):
    with pytest.raises(ValueError, match="header for 4 rows, but 3 follow"):
        read("4 4 16 0\n" + "1 1 1 1\n" * 3, "k.mat")


def test_imagemagick_lists_its_weights_in_any_layout():
    assert_array_equal(kernel("3x2+1+0: 1,2,3  -,5,nan"), [[1, 2, 3], [0, 5, 0]])
    assert_array_equal(kernel("3: 1,2,1 0,4,-2\n3,2,1"), WEIGHTS)
    with pytest.raises(ValueError, match="a width of 2 and a height of 3"):
        kernel("2x3:\n1 2 3\n4 5 6")


@pytest.mark.parametrize("name", ["k.txt", "k.csv"])
@pytest.mark.parametrize(
    "rows", [[[3, 2, 1], [2, 0, -2], [-1, -2, -3]], [[2, 1], [1, 0]], [[2, 2], [4, 4], [2, 2]], [[0.25], [1], [2]]]
)
def test_a_row_that_fits_a_header_by_chance_stays(read, rows, name):
    assert_array_equal(read("\n".join(" ".join(map(str, row)) for row in rows), name), rows)


def test_rows_that_only_look_like_headers(read):
    assert_array_equal(kernel("1/4\n1/2\n1/4"), [[0.25], [0.5], [0.25]])
    assert_array_equal(read("3 10 3\n0 0 0\n-3 -10 -3", "k.mat")[0], [3, 10, 3])
    assert_array_equal(read("# Created by Octave 9.2.0\n# name: k\n 2 1\n 1 0\n", "k.mat"), [[2, 1], [1, 0]])
    with pytest.raises(ValueError, match="may be a row of weights"):
        kernel("3 2\n1 0 1\n1 2 3")


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize(
    ("title", "encodings"),
    [
        *((text, "gbk") for text in ("卷积核1", "3\u00d73 均值卷积核", "卷积核 2024年1月5日", "第1组 第2次")),
        ("フィルタ 2", "shift_jis"),
        ("Ядро 1", "cp1251"),
        *((text, "cp1252") for text in ("3 x 3", "3*3 blur", "3\u00d73 Glättung", "3x3: blur", "Version 2")),
        ("Saved 2024-01-05 12:30:00", "ascii"),
        ("Exported 1/5/2024", "ascii"),
        ("Scale 3x3", "ascii"),
    ],
)
def test_a_title_may_hold_digits_in_any_encoding(read, title, encodings, size):
    weights = WEIGHTS[:size, :size]
    rows = "".join(",".join(f"{cell:g}" for cell in row) + "\r\n" for row in weights)
    for encoding in (encodings, "utf-8-sig"):
        assert_array_equal(read(f"{title}\r\n{rows}", "k.csv", encoding), weights)


@pytest.mark.parametrize(
    ("row", "encoding"),
    [
        ("\u20131,\u20132,\u20131", "cp1252"),
        ("1\u00a02\u00a01", "cp1252"),
        ("1\u00a01\u00a01", "cp1252"),
        ("\uff0d1,\uff0d2,\uff0d1", "gbk"),
        ("1\uff0c2\uff0c1", "gbk"),
        ("1月9日,1月9日,1月9日", "gbk"),
        ("1月9日,1月9日,1月9日", "utf-8"),
        ("2²,2²,2²", "utf-8"),
        ("2*2,3*3,2*2", "utf-8"),
    ],
)
def test_a_spoiled_first_row_is_no_title(read, row, encoding):
    with pytest.raises(ValueError, match="line 1: "):
        read(f"{row}\n0,0,0\n1,2,1\n", "k.csv", encoding)


@pytest.mark.parametrize("title", ["Gaussian 3x3 / 16", "kernelScale=16", "origin: top-left", "shift 4"])
def test_a_setting_in_other_words_is_refused(title):
    with pytest.raises(ValueError, match="may be a title or"):
        kernel(f"{title}\n1 2 1\n2 4 2\n1 2 1")


def test_a_lone_fraction_above_rows_of_one_cell_is_the_top_of_a_column():
    assert kernel("1/4\n1/2; 1/4").tolist() == [[0.25], [0.5], [0.25]]
