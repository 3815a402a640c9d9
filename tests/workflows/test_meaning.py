"""Values keep their meaning: calibrations, origins, display tables, units and colour spaces."""

import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, PngImagePlugin
from scipy import ndimage

from convlens import imread, imwrite, kernel

VALUES = np.random.default_rng(5).integers(100, 200, (8, 9))
GEO = [(33550, "d", 3, (30, 30, 0))]


def imagej(pixels, **facts):
    tifffile.imwrite("a.tif", pixels, imagej=True, metadata=facts)


def gdal_items(**items):
    xml = "".join(f'<Item name="{name}" sample="0" role="{name}">{text}</Item>' for name, text in items.items())
    return [(42112, "s", 0, f"<GDALMetadata>{xml}</GDALMetadata>")]


def measurements(path):
    """As ImageJ, GDAL or xarray would read them."""
    if path.endswith(".zarr"):
        array = zarr.open(path, mode="r")
        return array[:] * float(array.attrs.get("scale_factor", 1)) + array.attrs.get("add_offset", 0)
    with tifffile.TiffFile(path) as tiff:
        pixels, notes = tiff.asarray(), tiff.imagej_metadata or {}
        if "cf" in notes and pixels.dtype.kind == "u":
            return pixels * notes["c1"] + notes["c0"]
        items = ElementTree.fromstring(tiff.pages[0].tags.valueof(42112, "<none/>"))
    scale, offset = ([float(each.text) for each in items if each.get("role") == role] for role in ("scale", "offset"))
    return pixels * np.array(scale or 1.0) + (offset or 0)


CALIBRATED = {
    "imagej signed": lambda: imagej((VALUES + 32768).astype("u2"), cf=0, c0=-32768, c1=1, vunit="Gray Value"),
    "imagej": lambda: imagej((2 * VALUES - 20).astype("u2"), cf=0, c0=10, c1=0.5, vunit="K"),
    "imagej falling": lambda: imagej((900 - VALUES).astype("u2"), cf=0, c0=900, c1=-1, vunit="K"),
    "gdal": lambda: tifffile.imwrite(
        "a.tif", (4 * VALUES + 8).astype("i2"), extratags=gdal_items(scale=0.25, offset=-2)
    ),
    "cf": lambda: zarr.create_array(
        "a.zarr", data=(2 * VALUES - 600).astype("i2"), attributes={"scale_factor": 0.5, "add_offset": 300}
    ),
}


@pytest.mark.parametrize("kind", CALIBRATED)
@pytest.mark.parametrize("name", ["1 1 1", "laplacian", "sobel"])
@pytest.mark.parametrize("dtype", ["", "--dtype float32", "--dtype int32"])
def test_a_calibration_follows_the_kernel(shell, kind, name, dtype):
    CALIBRATED[kind]()
    results = [
        ndimage.correlate(VALUES, each, float, "mirror")
        for each in np.reshape(kernel(name), (-1, *kernel(name).shape[-2:]))
    ]
    expected = np.hypot(*results) if name == "sobel" else results[0]
    for target in ("b.tif", "b.zarr"):
        assert shell.ok(f"filter {'a.zarr' if kind == 'cf' else 'a.tif'} -k '{name}' {dtype} -o {target}") == ""
        assert_allclose(
            measurements(target), expected, atol=0.5 if (name, dtype) == ("sobel", "--dtype int32") else 1e-3
        )


def test_each_page_of_an_imagej_stack_has_the_calibration(shell):
    imagej(np.full((3, 4, 5), 32868, "u2"), axes="ZYX", cf=0, c0=-32768, c1=1, vunit="Gray Value")
    shell.ok("filter a.tif -k '1 1 1' --dtype float32 -o b.tif")
    assert_array_equal(measurements("b.tif"), np.full((3, 4, 5), 300))
    shell.ok("filter a.tif -k '1 1 1' --border constant -o b.tif")
    assert measurements("b.tif")[2, 0].tolist() == [200, 300, 300, 300, 200]


def test_a_calibration_is_never_dropped_in_silence(shell):
    tifffile.imwrite("a.tif", VALUES.astype("u2"), extratags=gdal_items(scale=0.5, offset=3))
    assert "PNG cannot hold the calibration of the values; write .tif" in shell.refused("filter a.tif -k 1 -o b.png")
    assert "a measurement is 0.5 * value + 6" in shell.ok("filter a.tif -k 2 -o b.npy")
    imagej(VALUES.astype("u1"), cf=21, vunit="OD")
    assert "its calibration is a curve" in shell.refused("filter a.tif -k box -o b.tif")


@pytest.mark.parametrize("units", ["stored", "scaled"])
@pytest.mark.parametrize("whole", [True, False])
def test_maps_in_a_npy_say_how_to_get_measurements(shell, in_pieces, units, whole):
    tifffile.imwrite("a.tif", VALUES.astype("u2"), extratags=gdal_items(scale=0.5, offset=3))
    line = f"maps a.tif -k 2 -k -1 --units {units} -o "
    said = (shell.ok if whole else in_pieces)(line + "b.npy")
    scales, offsets = np.array(re.findall(r"(\S+) \* value \+ ([^,]+)", said), float).T
    assert_allclose(scales * np.load("b.npy") + offsets, (0.5 * VALUES[..., None] + 3) * [2, -1], rtol=1e-6)
    assert "measurement" not in shell.ok(line + "b.tif")


@pytest.mark.parametrize("move", ["-k box:2 --stride 2", "-k box --stride 3,2", "-k box:5 --padding valid"])
@pytest.mark.parametrize("origin", [{"xorigin": 10, "yorigin": -4}, {}])
def test_imagejs_origin_follows_the_outputs(shell, move, origin):
    rows, columns = np.mgrid[:12, :14] + 0.5
    imagej(np.float32([columns - origin.get("xorigin", 0), rows - origin.get("yorigin", 0)]), axes="CYX", **origin)
    shell.ok(f"filter a.tif {move} -o b.tif")
    with tifffile.TiffFile("b.tif") as tiff:
        notes, per_unit = tiff.imagej_metadata, tiff.pages[0].resolution
        position = [(2.5 - notes.get(f"{axis}origin", 0)) / each for axis, each in zip("xy", per_unit, strict=True)]
        assert_allclose(position, tiff.asarray()[:, 2, 2], atol=1e-5)


MEASURED = {
    "ome": {"ome": True},
    "imagej": {"imagej": True},
    "geotiff": {"extratags": GEO},
}


@pytest.mark.parametrize("kind", MEASURED)
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16"])
def test_measurements_get_the_true_result(shell, kind, dtype):
    tifffile.imwrite("a.tif", VALUES.astype(dtype), **MEASURED[kind])
    shell.ok("filter a.tif -k 1 -o b.zarr")
    shell.ok("filter b.zarr -k 1 -o c.tif")
    expected = ndimage.correlate(VALUES.astype("f4"), kernel("laplacian"), mode="mirror")
    for source in ("a.tif", "b.zarr", "c.tif"):
        assert shell.ok(f"filter {source} -k laplacian -o d.tif") == ""
        assert_array_equal(tifffile.imread("d.tif"), expected, strict=True)


@pytest.mark.parametrize(("name", "words"), [("laplacian", "128 + result / 8"), ("sobel", "magnitude / 5.657")])
def test_the_command_says_when_it_scales_for_viewing(shell, name, words):
    tifffile.imwrite("a.tif", np.uint8([VALUES, VALUES]))
    (line,) = shell.ok(f"filter a.tif -k {name} -o b.tif").splitlines()
    assert line.startswith(f"b.tif: scaled for viewing, as {words};")
    assert shell.ok(f"filter a.tif -k {name} --dtype float32 -o b.tif") == ""


@pytest.mark.parametrize(("dtype", "option"), [("int16", ""), ("int32", ""), ("uint16", "--units stored")])
def test_maps_in_stored_units(shell, dtype, option):
    tifffile.imwrite("a.tif", np.array([[0, 10, 20]], dtype), extratags=GEO)
    shell.ok(f"maps a.tif -k '-1 0 1' {option} -o b.tif")
    assert imread("b.tif").ravel().tolist() == [20]
    shell.ok("maps a.tif -k '-1 0 1' --units scaled -o b.tif")
    assert_allclose(imread("b.tif"), 20 / np.iinfo(dtype).max, rtol=1e-6)


@pytest.mark.parametrize("kind", ["imagej", "gdal", "cf"])
def test_each_map_has_its_own_calibration(shell, in_pieces, kind):
    CALIBRATED[kind]()
    expected = np.dstack([VALUES[:, 1:] + VALUES[:, :-1], VALUES[:, 1:] - VALUES[:, :-1]])
    for run in (shell.ok, in_pieces):
        run(f"maps {'a.zarr' if kind == 'cf' else 'a.tif'} -k '1 1' -k '-1 1' -o b.tif")
        assert_allclose(measurements("b.tif"), expected, atol=1e-3)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("dialect", ["imagej", "ome"])
def test_a_display_table_is_not_filtered(shell, dtype, dialect):
    table = np.random.default_rng(1).integers(0, 256, (3, 256), np.uint16) << 8
    tifffile.imwrite("a.tif", np.uint8([[0, 200, 0]]), colormap=table, **{dialect: True})
    shell.ok(f"filter a.tif -k '0.5 0.5' --dtype {dtype} -o b.tif")
    with tifffile.TiffFile("b.tif") as tiff:
        assert tiff.asarray().ravel().tolist() == [100] * 3
        assert_array_equal(tiff.pages[0].colormap, table)
    assert imread("b.tif").tolist() == [[100] * 3]


def test_imagejs_inverted_table_leaves_the_values(shell):
    tifffile.imwrite("a.tif", np.uint8([[10]]), photometric="miniswhite", description="ImageJ=1.54f\n", metadata=None)
    shell.ok("filter a.tif -k 2 -o b.tif")
    with tifffile.TiffFile("b.tif") as tiff:
        assert (tiff.pages[0].photometric, tiff.asarray().item()) == (0, 20)


@pytest.mark.parametrize("channels", [2, 4])
@pytest.mark.parametrize("name", ["a.tif", "a.zarr"])
def test_16_bit_channels_are_plain_bands(shell, channels, name):
    pixels = np.random.default_rng(2).integers(0, 999, (5, 6, channels), np.uint16)
    imwrite(name, pixels)
    shell.ok(f"filter {name} -k '1 1' --padding valid -o b.tif")
    assert_array_equal(tifffile.imread("b.tif"), pixels[:, 1:] + pixels[:, :-1])


def test_ycbcr_in_video_range_with_its_own_coefficients(shell):
    tags = [(529, "2I", 3, (2126, 10000, 7152, 10000, 722, 10000))]
    tags.append((532, "2I", 6, (16, 1, 235, 1, 128, 1, 240, 1, 128, 1, 240, 1)))
    codes = np.uint8([[[16, 128, 128], [235, 128, 128], [63, 102, 240]]])  # Rec. 709's black, white and red
    tifffile.imwrite("a.tif", codes, photometric="ycbcr", subsampling=(1, 1), extratags=tags[:1])
    with tifffile.TiffFile("a.tif", mode="r+") as tiff:
        tiff.pages[0].tags[532].overwrite(tags[1][3])
    assert_allclose(imread("a.tif"), [[[0, 0, 0], [255, 255, 255], [255, 0, 0]]], atol=1.1)


def png_with(mode, **chunks):
    info = PngImagePlugin.PngInfo()
    for kind, body in chunks.items():
        info.add(kind.encode(), body)
    Image.new(mode, (8, 8), "rgb(55,55,55)").save("a.png", pnginfo=info)


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_pngs_gamma_is_kept_as_a_profile_is(shell, mode):
    png_with(mode, gAMA=(100_000).to_bytes(4))
    shell.ok("filter a.png -k 1 -o a.zarr")
    for line in ("a.png -o b.jpg", "a.png -o b.tif", "a.zarr -o c.tif"):
        shell.ok(f"filter -k 1 {line}")
        with Image.open(line.split()[-1]) as image:
            profile = io.BytesIO(image.info["icc_profile"])
            seen = ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB")
        assert_allclose(seen, 128, atol=2)
    assert "BMP cannot hold the gamma and primaries; write .png" in shell.refused("filter a.png -k 1 -o b.bmp")


def test_cicp_needs_a_png_unless_it_is_srgb(shell):
    png_with("RGB", cICP=bytes([9, 16, 0, 1]))
    for target in ("b.jpg", "b.tif", "b.bmp"):
        assert "cICP chunk; write .png" in shell.refused(f"filter a.png -k 1 -o {target}")
    for chunks in ({"cICP": bytes([1, 13, 0, 1])}, {"gAMA": (45455).to_bytes(4)}):
        png_with("RGB", **chunks)
        shell.ok("filter a.png -k 1 -o b.bmp")
