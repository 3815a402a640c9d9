"""A file's axes are obeyed, never guessed, and come back in the output."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from convlens import imread, imwrite

RANDOM = np.random.default_rng(13)
SKEW, WEIGHTS = "-k '1 2 0; 0 4 0; 0 0 8'", np.array([[1, 2, 0], [0, 4, 0], [0, 0, 8]])
SIZES = {"t": 2, "c": 3, "z": 5, "y": 18, "x": 21}


def values_for(axes):
    return RANDOM.integers(0, 999, [SIZES[axis] for axis in axes], np.uint16)


def skewed(values, axes):
    upright = np.moveaxis(values, (axes.index("y"), axes.index("x")), (-2, -1))
    result = ndimage.correlate(upright, WEIGHTS[(None,) * (values.ndim - 2)], mode="mirror")
    return np.moveaxis(result, (-2, -1), (axes.index("y"), axes.index("x")))


def stored(path):
    """The array and its axes' names, as the format's own library reads them."""
    if path.endswith(".npy"):
        return np.load(path), None
    if path.endswith(".zarr"):
        array = zarr.open(path, mode="r")
        return array[:], "".join(array.metadata.dimension_names)
    with tifffile.TiffFile(path) as tiff:
        (series,) = tiff.series
        return series.asarray(), series.axes.lower()


def ome_zarr(path, values, axes, version="0.4", level="0"):
    group = zarr.open_group(path, zarr_format=3 if version == "0.5" else 2)
    for name, data in [("thumbnail", values[..., ::4, ::4]), (level, values)]:
        group.create_array(name, data=data, attributes={"_ARRAY_DIMENSIONS": list(axes)} if version == "0.3" else {})
    image = {"datasets": [{"path": level}, {"path": "thumbnail"}]}
    if version != "0.2":
        image["axes"] = list(axes) if version == "0.3" else [{"name": axis} for axis in axes]
    group.attrs.update({"ome": {"multiscales": [image]}} if version == "0.5" else {"multiscales": [image]})


def write_zarr(values, axes):
    zarr.create_array("a.zarr", data=values, dimension_names=list(axes))
    return "a.zarr"


def write_ome_zarr(values, axes):
    ome_zarr("a.zarr", values, axes)
    return "a.zarr"


def write_npy(values, axes):
    np.save("a.npy", values)
    return f"a.npy --axes {axes}"


def write_tiff(**options):
    def write(values, axes):
        tifffile.imwrite("a.tif", values, photometric="minisblack", metadata={"axes": axes.upper()}, **options)
        return "a.tif"

    return write


def write_unnamed_tiff(values, axes):
    tifffile.imwrite("a.tif", values, photometric="minisblack")
    return f"a.tif --axes {axes}"


ANY_ORDER = ["tczyx", "zyx", "cyx", "zyxc", "yxz", "yxzt", "xyz", "xy", "ycx", "txy"]
SOURCES = [
    *itertools.product([write_zarr, write_npy, write_tiff(), write_unnamed_tiff], ANY_ORDER),
    (write_ome_zarr, "tczyx"),
    (write_tiff(ome=True), "tczyx"),
    (write_tiff(ome=True), "zctyx"),
    (write_tiff(imagej=True), "tzcyx"),
    (write_tiff(imagej=True, truncate=True), "zcyx"),
]


@pytest.mark.parametrize(("write", "axes"), SOURCES)
def test_an_output_has_its_inputs_shape_order_and_names(shell, write, axes):
    values = values_for(axes)
    source = write(values, axes)
    for target in ("b.npy", "b.zarr", "b.tif"):
        shell.ok(f"filter {source} {SKEW} -o {target}")
        result, names = stored(target)
        assert_array_equal(result, skewed(values, axes))
        assert names in (None, axes)
    shell.ok("filter b.tif -k 1 -o c.zarr")
    assert_array_equal(stored("c.zarr")[0], skewed(values, axes))


@pytest.mark.parametrize("axes", ANY_ORDER)
def test_in_pieces_too(shell, in_pieces, axes):
    values = values_for(axes)
    for source, target in [(write_zarr(values, axes), "b.npy"), (write_npy(values, axes), "b.zarr")]:
        in_pieces(f"filter {source} {SKEW} -o {target}")
        assert_array_equal(stored(target)[0], skewed(values, axes))
    if "yx" in axes[-3:]:
        in_pieces(f"filter a.zarr {SKEW} -o b.tif")
        assert_array_equal(stored("b.tif")[0], skewed(values, axes))
    else:
        assert "write .zarr" in in_pieces(f"filter a.zarr {SKEW} -o b.tif", shell.refused)


@pytest.mark.parametrize("version", ["0.2", "0.3", "0.4", "0.5"])
@pytest.mark.parametrize(("level", "path"), [("0", "a.zarr"), ("0", "a.zarr/0"), ("s0/image", "a.zarr/s0/image")])
def test_ome_zarr(shell, version, level, path):
    axes = "tczyx" if version == "0.2" else "zyx"
    values = np.zeros([SIZES[axis] for axis in axes], np.uint16)
    values[..., 2, 8, 9] = 900
    ome_zarr("a.zarr", values, axes, version, level)
    shell.ok(f"filter {path} -k box -o b.npy")
    values[..., 2, 7:10, 8:11] = 100
    assert_allclose(np.load("b.npy"), values, rtol=1e-6)


def test_a_group_without_one_image_names_its_largest(shell):
    ome_zarr("slide.zarr/0", values_for("zyx"), "zyx")
    zarr.open_group("slide.zarr", zarr_format=2).attrs["bioformats2raw.layout"] = 3
    assert imread("slide.zarr", page=0).shape == (18, 21)
    ome_zarr("slide.zarr/1", values_for("tzyx"), "tzyx")
    assert f"as in {Path('slide.zarr/1')} (the others: 0)" in shell.refused("filter slide.zarr -k 1 -o b.npy")


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("plane", [("lat", "lon"), ("Latitude", "Longitude"), ("row", "col"), ("height", "width")])
def test_xarrays_names(shell, version, plane):
    values = values_for("tyx")
    xr.Dataset({"sst": (("time", *plane), values)}).to_zarr("a.zarr", zarr_format=version, consolidated=False)
    shell.ok(f"filter a.zarr/sst {SKEW} -o b.tif")
    shell.ok("filter b.tif -k 1 -o c.zarr")
    result = zarr.open("c.zarr", mode="r")
    assert result.metadata.dimension_names == ("time", *plane)
    assert_array_equal(result[:], skewed(values, "tyx"))


@pytest.mark.parametrize("names", [("a", "b", "c"), ("time", "station", "x")])
def test_names_that_cannot_be_placed_need_axes(shell, names):
    values = values_for("yxc")
    zarr.create_array("a.zarr", data=values, dimension_names=names)
    message = shell.refused("filter a.zarr -k box -o b.npy")
    assert ", ".join(names) in message
    assert "--axes zyx" in message
    shell.ok(f"filter a.zarr --axes yxc {SKEW} -o b.zarr")
    result, kept = stored("b.zarr")
    assert_array_equal(result, skewed(values, "yxc"))
    assert kept == "".join(names)


@pytest.mark.parametrize("shape", [(3, 9, 9), (5, 16, 20), (2, 5, 9, 9), (2, 2, 2, 9, 3)])
def test_undeclared_axes_are_not_guessed(shell, shape):
    np.save("a.npy", np.ones(shape))
    zarr.create_array("a.zarr", data=np.ones(shape))
    zarr.create_array("b.zarr", data=np.ones(shape), dimension_names=[f"dim_{n}" for n in range(len(shape))])
    for source in ("a.npy", "a.zarr", "b.zarr"):
        assert "--axes " in shell.refused(f"filter {source} -k box -o b.npy")
        with pytest.raises(ValueError, match="axes='"):
            imread(source, page=0)
    with pytest.raises(ValueError, match="axes="):
        imwrite("c.tif", np.ones(shape))


def test_a_bank_settles_which_axis_holds_channels(shell):
    np.save("a.npy", np.ones((5, 5, 6)))
    np.save("k.npy", np.ones((2, 3, 3, 6)))
    shell.ok("maps a.npy -k k.npy --order FHWC -o b.npy")
    assert_array_equal(np.load("b.npy"), np.full((3, 3, 2), 54))


@pytest.mark.parametrize(
    ("source", "axes", "message"),
    [
        ("a.zarr", "yxc", "its axes are z, y, x, which --axes yxc contradicts"),
        ("a.png", "zyx", "contradicts"),
        ("a.zarr", "tzyx", "names 4 axes"),
        ("a.zarr", "zzx", "must have y and x"),
    ],
)
def test_wrong_axes_are_refused(shell, source, axes, message):
    write_zarr(values_for("zyx"), "zyx")
    imwrite("a.png", values_for("yxc"))
    assert message in shell.refused(f"filter {source} -k box --axes {axes} -o b.npy")


def test_axes_names_the_pages_of_a_plain_tiff(shell):
    tifffile.imwrite("a.tif", values_for("zyx"), metadata=None)
    shell.ok("filter a.tif --axes TYX -k 1 -o b.tif")
    assert stored("b.tif")[1] == "tyx"


@pytest.mark.parametrize("axes", ["zyx", "cyx", "yxc", "yxt"])
@pytest.mark.parametrize("is_declared", [True, False])
def test_four_planes_that_tifffile_took_for_rgba(shell, axes, is_declared):
    values = RANDOM.integers(0, 99, [9 if axis in "yx" else 4 for axis in axes], np.uint16)
    tags = {"photometric": "rgb", "planarconfig": "contig" if axes[0] == "y" else "separate"}
    tifffile.imwrite("a.tif", values, metadata={"axes": axes.upper()} if is_declared else {}, **tags)
    shell.ok(f"filter a.tif {'' if is_declared else '--axes ' + axes} {SKEW} -o b.tif")
    assert_array_equal(stored("b.tif")[0], skewed(values, axes))


@pytest.mark.parametrize("axes", ANY_ORDER)
@pytest.mark.parametrize("target", ["a.tif", "a.zarr", "a.npy"])
def test_imwrite_records_axes(shell, axes, target):
    values = values_for(axes)
    imwrite(target, values, axes=axes)
    result, names = stored(target)
    assert_array_equal(result, values, strict=True)
    assert names in (None, axes)


@pytest.mark.parametrize("name", ["a.ome.tif", "renamed.ome.tif"])
def test_an_ome_tiff_that_names_itself(shell, name):
    values = values_for("ctyx")  # three positions, interleaved in time
    link = '<UUID FileName="a.ome.tif">urn:uuid:1</UUID>'
    images = "".join(
        f'<Image ID="Image:{n}"><Pixels DimensionOrder="XYCZT" SizeC="1" SizeT="2" SizeX="21" SizeY="18" SizeZ="1" '
        'Type="uint16">'
        + "".join(f'<TiffData FirstT="{t}" IFD="{3 * t + n}" PlaneCount="1">{link}</TiffData>' for t in range(2))
        + "</Pixels></Image>"
        for n in range(3)
    )
    pages = values.swapaxes(0, 1).reshape(6, 18, 21)
    tifffile.imwrite(name, pages, description=f"<OME>{images}</OME>", metadata=None)
    shell.ok(f"filter {name} -k 2 -o b.tif")
    with tifffile.TiffFile("b.tif") as tiff:
        assert_array_equal([series.asarray() for series in tiff.series], 2 * values)
    shell.ok(f"filter {name} -k 2 -o b.npy")
    assert_array_equal(np.load("b.npy"), 2 * values)


@pytest.mark.parametrize("write", [write_zarr, write_tiff(), write_tiff(ome=True), write_tiff(imagej=True)])
def test_channel_picks_a_declared_channel(shell, write):
    values = values_for("zcyx")
    source = write(values, "zcyx")
    shell.ok(f"maps {source} -k 1 --units stored --channel 1 --page 3 -o b.npy")
    assert_array_equal(np.load("b.npy")[..., 0], values[3, 1])
    assert "holds 5 pages" in shell.refused(f"maps {source} --channel 1")
    assert "its channels are 0 to 2" in shell.refused(f"maps {source} --channel 3 --page 0")


def test_a_zarr_output_of_the_first_release_opens_whole(shell):
    facts = {"rgb": False, "alpha": False, "white_is_zero": False, "nodata": "7", "geo": {"33550": [2, 2, 0]}}
    facts["gdal"] = '<GDALMetadata><Item name="OFFSET" sample="0" role="offset">5.0</Item></GDALMetadata>'
    values = np.full((3, 4, 9), 20, np.uint16)
    names = ["page", "y", "x"]
    zarr.create_array("a.zarr", data=values, fill_value=7, dimension_names=names, attributes={"convlens": facts})
    shell.ok("filter a.zarr -k 2 -o b.zarr")
    result = json.loads(Path("b.zarr/zarr.json").read_text())
    assert (result["dimension_names"], result["fill_value"], result["attributes"]["add_offset"]) == (names, 7, 10)
    assert result["attributes"]["convlens"]["geo"] == facts["geo"]
