from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image

from convlens.geometry import Axis
from convlens.images import imread, imwrite
from convlens.images.metadata import geotiff, nodata
from convlens.images.metadata.gdal import GdalNotes
from convlens.images.picture import Picture
from convlens.images.reading import read_picture
from convlens.images.writing import write_pages

GREY = np.zeros((4, 6), np.uint8)
PLACED = {geotiff.PIXEL_SCALE: (10, 10, 0), geotiff.TIE_POINTS: (0, 0, 0, 500, 900, 0)}


@pytest.mark.parametrize(("raster_type", "origin"), [(1, (505, 895)), (2, (510, 890))], ids=["area", "point"])
def test_a_tie_point_moves_by_a_pixels_corner_or_by_its_centre(raster_type, origin):
    tags = geotiff.GeoTags(PLACED | {geotiff.KEYS: (1, 1, 0, 1, 1025, 0, 1, raster_type)})
    moved = tags.on_grid(Axis(9, 3, 2), Axis(9, 3, 2)).values
    assert (moved[geotiff.TIE_POINTS][3:5], moved[geotiff.PIXEL_SCALE][:2]) == (origin, (20, 20))


@pytest.mark.parametrize(
    ("metadata", "lost"),
    [
        ({"geo": geotiff.GeoTags(PLACED | {geotiff.CAMERA_MODEL: (1,) * 92})}, "a map position"),
        ({"bits": 12}, "12-bit pixels"),
        ({"nodata": 7}, "a no-data value"),
    ],
)
def test_a_format_that_would_lose_metadata_is_refused(tmp_path, metadata, lost):
    with pytest.raises(ValueError, match=f"PNG cannot hold {lost}; write .tif"):
        write_pages(tmp_path / "a.png", [Picture(GREY.astype(np.uint16), **metadata)])


@pytest.mark.parametrize("marker", [0, -9999])
def test_a_float_result_that_equals_the_no_data_value_moves_by_the_least_step(marker):
    missing, moved = nodata.stored(np.float32([np.nan, marker]), np.dtype("f4"), marker)
    assert missing == marker != moved
    assert moved == pytest.approx(marker, rel=2e-7, abs=1e-44)


@pytest.mark.parametrize(("second", "unit"), [("K", "K"), ("m", None)])
def test_a_calibration_has_a_unit_only_if_all_bands_share_it(second, unit):
    items = [f'<Item sample="{band}" role="unittype">{text}</Item>' for band, text in enumerate(["K", second])]
    xml = f'<GDALMetadata><Item sample="0" role="scale">2</Item>{"".join(items)}</GDALMetadata>'
    assert GdalNotes.parse(xml, same_bands=True).calibration(2).unit == unit


def test_a_64_bit_no_data_value_survives_zarr(tmp_path):
    write_pages(tmp_path / "a.zarr", [Picture(GREY.astype(np.int64), nodata=2**63 - 1)])
    assert read_picture("a.zarr").nodata == 2**63 - 1


@pytest.mark.parametrize("source", [".png", ".bmp", ".jpg", ".tif"])
@pytest.mark.parametrize("target", [".png", ".bmp", ".jpg", ".tif"])
def test_a_resolution_passes_between_formats(tmp_path, source, target):
    Image.fromarray(GREY).save(f"a{source}", dpi=(254, 127))
    write_pages(tmp_path / f"b{target}", [read_picture(f"a{source}")])
    with Image.open(f"b{target}") as written:
        assert tuple(map(float, written.info["dpi"])) == pytest.approx((254, 127), rel=1e-3)


@pytest.mark.parametrize("loop", [None, 0, 2])
def test_a_gif_plays_once_more_than_it_repeats(tmp_path, loop):
    first, second = Image.fromarray(GREY), Image.fromarray(~GREY)
    first.save("a.gif", append_images=[second], save_all=True, duration=50, **({} if loop is None else {"loop": loop}))
    write_pages(tmp_path / "a.png", [read_picture("a.gif", page) for page in (0, 1)], 2)
    with Image.open("a.png") as written:
        assert written.info["loop"] == {None: 1, 0: 0, 2: 3}[loop]


@pytest.mark.parametrize(("inverted", "origin"), [(False, -1), (True, None)])
def test_imagejs_origin_follows_the_first_pixel_unless_it_is_the_bottom_row(tmp_path, inverted, origin):
    tifffile.imwrite("a.tif", GREY, imagej=True, metadata={"inverty": inverted})
    write_pages(tmp_path / "b.tif", [replace(read_picture("a.tif"), corner=(1, 2))])
    with tifffile.TiffFile("b.tif") as written:
        assert (written.imagej_metadata.get("yorigin"), written.imagej_metadata["xorigin"]) == (origin, -2)


def test_a_tiff_keeps_a_single_channels_axis():
    imwrite("a.tif", GREY[..., None])
    assert tifffile.imread("a.tif").shape == (4, 6, 1)


def test_an_ome_stack_that_was_stopped_early_gives_the_pages_that_it_has(noise):
    stack = noise(6, 8, 9, dtype="uint16")
    tifffile.imwrite("whole.ome.tif", stack, metadata={"axes": "TYX"})
    description = tifffile.tiffcomment("whole.ome.tif").encode()
    tifffile.imwrite("a.ome.tif", stack[:2], description=description, metadata=None)
    assert np.array_equal(imread("a.ome.tif", page=1), stack[1])
    with pytest.raises(ValueError, match="2 pages"):
        imread("a.ome.tif")
