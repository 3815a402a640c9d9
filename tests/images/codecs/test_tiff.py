import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from convlens.images import imread
from convlens.images.reading import read_picture


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"byteorder": ">"},
        {"bigtiff": True},
        {"tile": (16, 16)},
        {"compression": "lzw", "predictor": True},
    ],
)
@pytest.mark.parametrize("planar", [False, True])
def test_any_layout(layout, planar, noise):
    pixels = noise(20, 30, 3, dtype="uint16")
    stored = np.moveaxis(pixels, 2, 0) if planar else pixels
    tifffile.imwrite("a.tif", stored, photometric="rgb", planarconfig=1 + planar, **layout)
    assert_array_equal(imread("a.tif"), pixels, strict=True)


@pytest.mark.parametrize(
    ("stored", "bits", "expected"),
    [
        (np.array([[False, True]]), 1, [255, 0]),
        (np.array([[0, 5, 15]], np.uint8), 4, [255, 170, 0]),
        (np.array([[0, 1]], np.uint16), 16, [65535, 65534]),
        (np.array([[0, 1]], np.uint16), 12, [4095, 4094]),
        (np.array([[-128, 127]], np.int8), 8, [127, -128]),
        (np.array([[0, 2.5]], np.float32), 32, [0, 2.5]),
    ],
)
def test_white_is_zero_is_inverted_for_integers(stored, bits, expected):
    tifffile.imwrite("a.tif", stored, photometric="miniswhite", bitspersample=bits)
    assert imread("a.tif").tolist() == [expected]


def test_premultiplied_alpha_is_undone():
    stored = np.array([[[51, 0, 10, 51], [0, 0, 0, 0]]], np.uint8)
    tifffile.imwrite("a.tif", stored, photometric="rgb", extrasamples=["assocalpha"])
    assert imread("a.tif").tolist() == [[[255, 0, 50, 51], [0, 0, 0, 0]]]


def test_a_fourth_band_is_not_alpha():
    stored = np.array([[[0, 0, 0, 0]]], np.uint8)
    tifffile.imwrite("a.tif", stored, photometric="rgb", extrasamples=["unspecified"])
    assert imread("a.tif").shape == (1, 1, 4)
    assert imread("a.tif", gray=True).tolist() == [[0]]


@pytest.mark.parametrize("compression", ["raw", "jpeg"])
def test_luma_and_chroma_come_as_rgb(compression):
    Image.new("RGB", (16, 16), (200, 60, 30)).convert("YCbCr").save("a.tif", compression=compression)
    assert_allclose(imread("a.tif"), np.full((16, 16, 3), (200, 60, 30)), atol=3)


def test_separate_planes_of_jpeg():
    planes = np.full((16, 16, 3), (200, 60, 30), np.uint8).transpose(2, 0, 1)
    tifffile.imwrite("a.tif", planes, photometric="minisblack", planarconfig="separate", compression="jpeg")
    with tifffile.TiffFile("a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["PhotometricInterpretation"].overwrite(2)
        tiff.pages[0].tags["ExtraSamples"].overwrite(())
    assert_allclose(imread("a.tif"), planes.transpose(1, 2, 0), atol=1)


def test_what_is_not_supported_is_named():
    Image.new("LAB", (2, 2)).save("lab.tif")
    tifffile.imwrite("complex.tif", np.ones((2, 2), np.complex64))
    with pytest.raises(ValueError, match=r"colour model \(CIELAB\)"):
        imread("lab.tif")
    with pytest.raises(ValueError, match="complex samples"):
        imread("complex.tif")


def test_previews_pyramid_levels_and_masks_are_no_pages(noise):
    pixels = noise(32, 32)
    with tifffile.TiffWriter("a.tif") as tiff:
        tiff.write(pixels[::8, ::8], subfiletype=1)
        tiff.write(pixels, subifds=1)
        tiff.write(pixels[::2, ::2], subfiletype=1)
        tiff.write(pixels[::4, ::4], subfiletype=1)
        tiff.write(pixels > 9, subfiletype=4, photometric="mask")
    assert_array_equal(imread("a.tif"), pixels)


@pytest.mark.parametrize(
    "kind",
    [
        {},
        {"ome": True},
        {"imagej": True},
        {"imagej": True, "truncate": True, "byteorder": ">"},
        {"volumetric": True},
    ],
    ids=str,
)
def test_every_kind_of_stack(kind, noise):
    stack = noise(5, 16, 16, dtype="uint16")
    tifffile.imwrite("a.tif", stack, **kind)
    with pytest.raises(ValueError, match="holds 5 pages"):
        imread("a.tif")
    assert_array_equal([imread("a.tif", page=page) for page in range(5)], stack, strict=True)


@pytest.mark.parametrize("tag", [(50839, "B", 12, b"Labels, torn"), (42112, "s", 0, "<GDALMetadata><Item")])
def test_unreadable_notes_do_not_hide_the_pixels(tag, noise):
    pixels = noise(4, 5)
    tifffile.imwrite("a.tif", pixels, imagej=True, extratags=[tag])
    assert_array_equal(imread("a.tif"), pixels)


def test_a_mask_turns_with_its_page():
    with tifffile.TiffWriter("a.tif") as tiff:
        tiff.write(np.array([[1, 2, 3], [4, 5, 6]], np.uint8), extratags=[(274, "H", 1, 6)])
        tiff.write(np.array([[1, 1, 0], [1, 1, 1]], bool), photometric="mask", subfiletype=4)
    picture = read_picture("a.tif")
    assert picture.pixels[picture.missing].tolist() == [3]


def test_a_microscopes_pixel_size_is_the_resolution(noise):
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 250, "PhysicalSizeYUnit": "nm"}
    tifffile.imwrite("a.ome.tif", noise(4, 4), metadata=sizes)
    assert read_picture("a.ome.tif").resolution == pytest.approx((20_000, 40_000, "cm"))


@pytest.mark.parametrize("software", ["PerkinElmer-QPI", "other"])
def test_no_other_file_is_opened_for_an_ome_description(software, noise, monkeypatch):
    own = noise(4, 4, dtype="uint8")
    tifffile.imwrite("other.tif", ~own)
    description = """<?xml version="1.0"?><OME UUID="a"><Image><Pixels DimensionOrder="XYCZT" Type="uint8" SizeX="4"
        SizeY="4" SizeC="1" SizeZ="1" SizeT="1"><Channel SamplesPerPixel="1"/><TiffData PlaneCount="1">
        <UUID FileName="other.tif">b</UUID></TiffData></Pixels></Image></OME>"""
    imagej = [(270, "s", 0, "ImageJ=1.11a\n", False)]
    tifffile.imwrite("a.tif", own, description=description, software=software, extratags=imagej, metadata=None)
    opened, open_file = [], tifffile.FileHandle.open
    monkeypatch.setattr(tifffile.FileHandle, "open", lambda self: (open_file(self), opened.append(self.name)))
    assert_array_equal(imread("a.tif"), own)
    assert set(opened) == {"a.tif"}
