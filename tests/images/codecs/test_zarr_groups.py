"""OME-Zarr images and CF datasets as outputs."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import convlens as cl

zarr = pytest.importorskip("zarr")
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:.*Zarr V3 specification")


def ome_of(path):
    return json.loads(Path(path, "zarr.json").read_text())["attributes"]["ome"]


def transformations(path, level):
    scale, translation = ome_of(path)["multiscales"][0]["datasets"][level]["coordinateTransformations"]
    return scale["scale"], translation["translation"]


def test_an_ome_tiff_becomes_an_ome_zarr_and_back(noise, either_way):
    sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2, "TimeIncrement": 3}
    channels = {"Name": ["DAPI", "GFP"], "Color": [0x0000FFFF, 0x00FF00FF]}
    stack = noise(2, 3, 2, 41, 1200, dtype="uint16")
    tifffile.imwrite("a.ome.tif", stack, metadata={"axes": "TZCYX", "Channel": channels, **sizes})
    for _ in range(2):
        cl.filter_file("a.ome.tif", "b.ome.zarr", "identity", strides=2, padding="valid")
    ome, expected = ome_of("b.ome.zarr"), stack[..., 1:-1:2, 1:-1:2].swapaxes(1, 2)
    units = [("t", "second"), ("c", None), *((name, "micrometer") for name in "zyx")]
    assert [(axis["name"], axis.get("unit")) for axis in ome["multiscales"][0]["axes"]] == units
    assert [(each["label"], each["color"]) for each in ome["omero"]["channels"]] == [
        ("DAPI", "0000FF"),
        ("GFP", "00FF00"),
    ]
    assert transformations("b.ome.zarr", 0) == ([3, 1, 2, 1, 0.5], [0, 0, 0, 0.5, 0.25])
    assert transformations("b.ome.zarr", 2) == ([3, 1, 2, 4, 2], [0, 0, 0, 2, 1])
    assert_array_equal(zarr.open("b.ome.zarr/0")[:], expected)
    means = expected[..., :598].reshape(2, 2, 3, 10, 2, 299, 2).mean(axis=(4, 6))
    assert_allclose(zarr.open("b.ome.zarr/1")[..., :299], means, atol=0.5)

    cl.filter_file("b.ome.zarr", "c.ome.tif", "identity")
    with tifffile.TiffFile("c.ome.tif") as tiff:
        assert (tiff.series[0].axes, len(tiff.series[0].levels)) == ("TCZYX", 3)
        assert_array_equal(tiff.asarray(), expected)
        assert all(each in tiff.ome_metadata for each in ('Name="GFP"', 'PhysicalSizeX="0.5"', 'PhysicalSizeZ="2.0"'))


def test_imagejs_spacing_and_a_stride_along_z(noise):
    notes = {"axes": "ZYX", "spacing": 3, "unit": "micron"}
    tifffile.imwrite("a.tif", noise(7, 9, 9), imagej=True, resolution=(2, 2), metadata=notes)
    cl.filter_file("a.tif", "b.ome.zarr", "box:3x3x3", strides=(2, 1, 1), padding="valid")
    assert transformations("b.ome.zarr", 0) == ([6, 0.5, 0.5], [3, 0.5, 0.5])
    assert zarr.open("b.ome.zarr/0").shape == (3, 7, 7)


@pytest.mark.parametrize(
    ("axes", "stored"),
    [("yx", "yx"), ("yxs", "cyx"), ("zyxs", "czyx"), ("xyzt", "tzyx"), ("qyx", "zyx"), ("cyx", "cyx")],
)
def test_axes_come_in_omes_order(axes, stored, noise):
    sizes = {"t": 2, "z": 4, "q": 4, "c": 5, "s": 3, "y": 6, "x": 7}
    cl.imwrite("a.ome.zarr", array := noise(*map(sizes.get, axes)), axes=axes)
    expected = np.einsum(f"{axes.replace('s', 'c').replace('q', 'z')}->{stored}", array)
    assert "".join(axis["name"] for axis in ome_of("a.ome.zarr")["multiscales"][0]["axes"]) == stored
    cl.filter_file("a.ome.zarr", "b.ome.tif", "identity")
    for read in (cl.imread("a.ome.zarr", page="all"), tifffile.imread("b.ome.tif")):
        assert_array_equal(read, expected)


def test_channels_become_pages_of_an_ome_tiff(noise, either_way):
    cl.imwrite("a.ome.zarr", array := noise(2, 300, 20), axes="cyx")
    cl.filter_file("a.ome.zarr", "b.ome.tif", "identity")
    with tifffile.TiffFile("b.ome.tif") as tiff:
        assert (tiff.series[0].axes, len(tiff.pages)) == ("CYX", 2)
        assert_array_equal(tiff.asarray(), array)
        assert_array_equal(tiff.asarray(level=1), zarr.open("a.ome.zarr/1")[:])


def test_series_are_images_of_their_own(noise, either_way):
    series = noise(2, 3, 6, 7)
    with tifffile.TiffWriter("a.ome.tif") as tiff:
        for each in series:
            tiff.write(each, photometric="minisblack", metadata={"axes": "TYX"})
    for _ in range(2):
        cl.filter_file("a.ome.tif", "b.ome.zarr", "identity")
    assert ome_of("b.ome.zarr")["bioformats2raw.layout"] == 3
    assert_array_equal([cl.imread(f"b.ome.zarr/{number}", page="all") for number in (0, 1)], series)


@pytest.mark.parametrize("added", ["labels", "7"])
def test_an_output_that_another_program_added_to_is_kept(added, noise):
    cl.imwrite("a.ome.zarr", noise(4, 4))
    zarr.open_group("a.ome.zarr").create_group(added)
    with pytest.raises(OSError, match=f"it holds {added}"):
        cl.imwrite("a.ome.zarr", noise(4, 4))


def test_the_attribute_of_the_first_release_opens(noise):
    own = {"rgb": True, "alpha": False, "measured": False, "resolution": {"x": 300, "y": 300, "unit": "inch"}}
    names = ("y", "x", "channel")
    zarr.create_array("a.zarr", data=noise(5, 6, 3), dimension_names=names, attributes={"convlens": own, "units": "K"})
    cl.filter_file("a.zarr", "b.zarr", "identity")
    assert zarr.open_array("b.zarr").attrs["convlens"].items() >= own.items()


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(("kernel", "options"), [("box", {}), ("box", {"strides": 2}), ("box:4", {"padding": "full"})])
def test_a_cf_array_opens_in_xarray_as_it_would_have_come_from_filter2d(
    version, kernel, options, either_way, monkeypatch
):
    xr = pytest.importorskip("xarray")
    monkeypatch.setattr("convlens.images.codecs.zarr.datasets._BAND_VALUES", 30)
    values = np.random.default_rng(0).normal(280, 3, (2, 9, 12))
    values[0, 4, 4] = np.nan
    coordinates = {
        "time": np.array(["2020-01-01", "2020-02-01"], "M8[ns]"),
        "lat": ("lat", np.arange(9, dtype="f4") ** 2, {"units": "degrees_north"}),
        "lon": ("lon", (np.arange(12) * 2 + 350) % 360, {"units": "degrees_east"}),
        "depth": (("lat", "lon"), values[1] * 2),
        "month": ("time", ["January", "February"]),
        "crs": ((), 0, {"GeoTransform": "10 2 0 50 0 -2"}),
    }
    given = xr.Dataset({"sst": (("time", "lat", "lon"), values, {"units": "K", "grid_mapping": "crs"})}, coordinates)
    given.assign(other=given.sst).assign_attrs(title="sea").to_zarr(
        "a.zarr",
        zarr_format=version,
        encoding={"sst": {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280, "_FillValue": -32768}},
    )
    for _ in range(2):
        cl.filter_file("a.zarr/sst", "b.zarr", kernel, **options)
    cl.filter_file("b.zarr", "c.zarr", "1")
    expected = cl.filter2d(given.sst, cl.kernel(kernel), **options)
    for name in ("b.zarr", "c.zarr"):
        result = xr.open_zarr(name)
        assert (list(result), result.title, result.sst.units, result.sst.grid_mapping) == (["sst"], "sea", "K", "crs")
        xr.testing.assert_allclose(result.sst, expected, rtol=0, atol=0.011)
        assert result.crs.GeoTransform.replace(".0", "") == expected.crs.GeoTransform.replace(".0", "")


@pytest.mark.parametrize("name", ["c", "7", "0/9"])
def test_an_array_that_was_added_to_an_output_is_not_deleted(name, noise):
    cl.imwrite("a.ome.zarr", noise(9, 9))
    zarr.create_array(f"a.ome.zarr/{name}", shape=(3,), dtype="f4")
    with pytest.raises(OSError, match=f"it holds {name}"):
        cl.imwrite("a.ome.zarr", noise(9, 9))


def test_a_channels_name_cannot_break_ome_xml(noise):
    cl.imwrite("a.ome.zarr", noise(2, 9, 9), axes="cyx")
    ome = ome_of("a.ome.zarr")
    ome["omero"]["channels"][0]["label"] = "<GFP> & µ\0"
    zarr.open_group("a.ome.zarr").attrs["ome"] = ome
    cl.filter_file("a.ome.zarr", "b.ome.tif", "box")
    pixels = tifffile.xml2dict(tifffile.tiffcomment("b.ome.tif"))["OME"]["Image"]["Pixels"]
    assert pixels["Channel"][0]["Name"] == "<GFP> & µ"


def test_odd_numbers_in_ome_xml(noise):
    tifffile.imwrite("a.ome.tif", noise(9, 9), metadata={"PhysicalSizeX": 0.5})
    xml = tifffile.tiffcomment("a.ome.tif")
    tifffile.tiffcomment("a.ome.tif", xml.replace('"0.5"', '"0,5"').encode())
    cl.filter_file("a.ome.tif", "b.ome.tif", "box", strides=2)
    cl.filter_file("a.ome.tif", "b.ome.zarr", "box", strides=2)
    assert 'PhysicalSizeX="1.0"' in tifffile.tiffcomment("b.ome.tif")
    assert transformations("b.ome.zarr", 0)[0][-1] == 1
    tifffile.tiffcomment("a.ome.tif", xml.replace('"0.5"', '"?"').encode())
    with pytest.raises(ValueError, match=r"^b\.ome\.tif: the input's OME-XML is damaged"):
        cl.filter_file("a.ome.tif", "b.ome.tif", "box")
