import os
import stat
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal

from convlens.cli import main
from convlens.images import imread, imwrite
from convlens.images.reading import read_picture


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(("shape", "dtype"), [((5, 600), "float32"), ((5, 6, 4), "uint8"), ((8, 9, 7), "int64")])
def test_the_output_is_a_plain_array(noise, shape, dtype):
    image = noise(*shape, dtype=dtype)
    imwrite("a.zarr", image)
    assert_array_equal(zarr.open("a.zarr", mode="r")[:], image, strict=True)
    assert_array_equal(imread("a.zarr"), image, strict=True)


def test_what_a_tiff_says_comes_back_from_zarr(noise):
    tags = [(33550, "d", 3, (10.0, 10.0, 0.0)), (34737, "s", 0, "WGS 84|"), (42113, "s", 0, "-9999.5")]
    tags.append((42112, "s", 0, '<GDALMetadata><Item name="SOURCE">größe</Item></GDALMetadata>'.encode()))
    options = {"photometric": "rgb", "iccprofile": b"\xffprofile", "resolution": (3, 4), "extratags": tags}
    tifffile.imwrite("a.tif", noise(6, 7, 4, dtype="float32"), **options)
    for source, target in [("a.tif", "b.zarr"), ("b.zarr", "c.tif")]:
        assert main(["filter", source, "-k", "1", "-o", target]) == 0
    before, after = read_picture("a.tif"), read_picture("c.tif")
    for name in ("rgb", "alpha", "nodata", "profile", "resolution", "geo", "gdal"):
        assert getattr(before, name)
        assert getattr(after, name) == getattr(before, name)


def test_named_axes_say_where_channels_and_pages_are(noise):
    values = noise(2, 3, 4, 5, 6)
    zarr.create_array("a.zarr", data=values, dimension_names=list("tczyx"))
    assert_array_equal(imread("a.zarr", page=6), np.moveaxis(values[1, :, 2], 0, -1))
    zarr.create_array("b.zarr", data=values[0, 0], zarr_format=2, attributes={"_ARRAY_DIMENSIONS": ["band", "y", "x"]})
    assert_array_equal(imread("b.zarr"), np.moveaxis(values[0, 0], 0, -1))


def test_what_is_no_picture():
    zarr.open_group("group.zarr").create_array("level0", data=np.ones((2, 2)))
    zarr.create_array("row.zarr", data=np.ones(3))
    imwrite("damaged.zarr", np.ones((2, 2)))
    Path("damaged.zarr/c/0/0").write_bytes(b"no chunk")
    for name, cause in [("group", r"as in group\.zarr.level0"), ("row", "has the shape"), ("damaged", "or damaged")]:
        with pytest.raises(ValueError, match=cause):
            imread(f"{name}.zarr")


@pytest.mark.parametrize("platform", [sys.platform, *(["one that cannot exchange"] if sys.platform == "linux" else [])])
@pytest.mark.parametrize("version", [2, 3])
def test_an_older_array_is_replaced_whole(monkeypatch, version, platform):
    zarr.create_array("a.zarr", data=np.ones((9, 9)), chunks=(2, 2), zarr_format=version)
    Path("a.zarr").chmod(0o750)
    mode = stat.S_IMODE(os.stat("a.zarr").st_mode)
    monkeypatch.setattr(sys, "platform", platform)
    imwrite("a.zarr", np.zeros((1, 2)))
    assert imread("a.zarr").tolist() == [[0, 0]]
    assert (len(contents("a.zarr")), os.listdir(), stat.S_IMODE(os.stat("a.zarr").st_mode)) == (2, ["a.zarr"], mode)


def with_notes(folder):
    zarr.create_array(folder, data=np.ones((2, 2)))
    Path(folder, "c/0/notes.txt").write_text("mine")


@pytest.mark.parametrize(
    "make",
    [
        os.mkdir,
        lambda name: Path(name).write_text("a file"),
        lambda name: (os.mkdir(name), Path(name, "0").write_text("mine")),
        lambda name: (os.mkdir(name), Path(name, "zarr.json").write_text("[]")),
        lambda name: zarr.open_group(name).create_array("0", data=np.ones((2, 2))),
        lambda name: zarr.open_group(name, zarr_format=2),
        with_notes,
    ],
)
def test_nothing_else_is_ever_deleted(make):
    make("a.zarr")
    before = contents(".")
    with pytest.raises(FileExistsError, match="Zarr array"):
        imwrite("a.zarr", np.zeros((1, 2)))
    assert (contents("."), os.listdir()) == (before, ["a.zarr"])


def test_an_input_is_not_overwritten(capsys):
    imwrite("a.zarr", np.ones((4, 4)))
    assert main(["filter", "a.zarr/", "-k", "2", "-o", "a.zarr"]) == 1
    assert "would overwrite the input" in capsys.readouterr().err
    assert (imread("a.zarr") == 1).all()


@pytest.mark.parametrize("command", ["filter", "maps"])
@pytest.mark.parametrize("output", ["a.zarr/b.tif", "a.zarr/c/0/b.zarr", "a.zarr/c/../b.npy"])
def test_no_output_is_put_inside_an_input(capsys, command, output):
    imwrite("a.zarr", np.ones((4, 4)))
    before = contents(".")
    assert main([command, "a.zarr", "-k", "2", "-o", output]) == 1
    assert "lies inside the input a.zarr" in capsys.readouterr().err
    assert contents(".") == before


def test_an_output_that_holds_the_input_is_not_replaced(capsys):
    imwrite("a.zarr", np.ones((4, 4)))
    imwrite("a.zarr/0.zarr", np.ones((4, 4)))
    os.rename("a.zarr/0.zarr", "a.zarr/0")
    before = contents(".")
    assert main(["filter", "a.zarr/0", "-k", "2", "-o", "a.zarr"]) == 1
    assert "would overwrite the input" in capsys.readouterr().err
    assert contents(".") == before
