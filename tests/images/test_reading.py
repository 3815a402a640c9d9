import os
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from skimage.color import rgb2gray

from convlens.images import imread, imwrite

SUFFIXES = [".png", ".jpg", ".tif", ".webp", ".bmp", ".gif", ".pgm", ".npy"]


def exif_with(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.ppm"])
def test_16_bit_colour_keeps_every_bit(name):
    cv2.imwrite(name, np.array([[[258, 257, 256]]], np.uint16))
    pixels = imread(name)
    assert (pixels.dtype, pixels.tolist()) == (np.uint16, [[[256, 257, 258]]])


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_orientation_6(name):
    Image.fromarray(np.array([[1, 2, 3], [4, 5, 6]], np.uint8)).save(name, exif=exif_with(6))
    assert imread(name).tolist() == [[4, 1], [5, 2], [6, 3]]


@pytest.mark.parametrize("orientation", range(9))
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp"])
def test_every_orientation(name, orientation, noise):
    Image.fromarray(noise(5, 9, 3)).save(name, exif=exif_with(orientation))
    with Image.open(name) as image:
        assert_array_equal(imread(name), ImageOps.exif_transpose(image))


def test_a_broken_exif_block_does_not_hide_the_picture(noise):
    Image.fromarray(noise(5, 9)).save("a.jpg", exif=b"Exif\0\0nonsense")
    assert imread("a.jpg").shape == (5, 9)


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_cmyk_comes_as_rgb(name):
    Image.new("CMYK", (8, 8), (0, 255, 255, 0)).save(name)
    assert_allclose(imread(name), np.full((8, 8, 3), (255, 0, 0)), atol=2)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.gif", "a.bmp"])
def test_a_palette_is_expanded(name):
    image = Image.fromarray(np.array([[1, 0]], np.uint8))
    image.putpalette([10, 20, 30, 200, 100, 0])
    image.save(name)
    assert imread(name).tolist() == [[[200, 100, 0], [10, 20, 30]]]


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.bmp", "a.pbm"])
def test_one_bit_comes_as_0_and_255(name):
    Image.fromarray(np.array([[True, False]])).save(name)
    pixels = imread(name)
    assert (pixels.dtype, pixels.tolist()) == (np.uint8, [[255, 0]])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"P2\r\n# by hand\r\n3 1\r\n15\r\n0 5 # dark\r\n15\r\n", [[0, 85, 255]]),
        (b"P3 1 1 65535 256 257 258", [[[256, 257, 258]]]),
        (b"P5 2 1 1023\n\x03\xff\0\0", [[65535, 0]]),
        (b"P5 2 1 255\n\n ", [[10, 32]]),
        (b"P1 2 1 1 0", [[0, 255]]),
    ],
)
def test_netpbm_forms(content, expected):
    Path("a.pnm").write_bytes(content)
    assert imread("a.pnm").tolist() == expected


def test_netpbm_pictures_end_to_end_are_not_cut_to_the_first():
    Path("a.pgm").write_bytes(b"P5 1 1 255\n\0" * 2)
    with pytest.raises(ValueError, match="several pictures"):
        imread("a.pgm")


def test_a_png_with_megabytes_of_text(noise):
    pixels = noise(4, 4)
    imwrite("a.png", pixels)
    data = Path("a.png").read_bytes()
    Path("a.png").write_bytes(data[:33] + png_chunk(b"zTXt", b"x\0\0" + zlib.compress(b"x" * 3_000_000)) + data[33:])
    assert_array_equal(imread("a.png"), pixels)


class TestGray:
    def test_is_scikit_images_luminance(self, noise):
        pixels = noise(300, 400, 3, dtype="uint16")
        imwrite("a.png", pixels)
        grey = imread("a.png", gray=True)
        assert grey.dtype == np.float32
        assert_allclose(grey, rgb2gray(pixels), rtol=1e-7)

    def test_white_is_exactly_one(self):
        imwrite("a.png", np.full((1, 1, 3), 255, np.uint8))
        assert imread("a.png", gray=True).tolist() == [[1]]

    def test_floats_are_as_stored(self):
        np.save("a.npy", [[-3.5, 700, np.nan]])
        assert_array_equal(imread("a.npy", gray=True), [[-3.5, 700, np.nan]])

    @pytest.mark.parametrize("colours", [1, 3])
    def test_transparency_lies_over_white(self, colours):
        imwrite("a.png", np.array([[[0] * colours + [alpha] for alpha in (255, 51, 0)]], np.uint8))
        assert_allclose(imread("a.png", gray=True), [[0, 0.8, 1]])

    def test_bands_have_none(self, noise):
        np.save("a.npy", noise(6, 6, 5))
        with pytest.raises(ValueError, match=r"a\.npy: has 5 channels"):
            imread("a.npy", gray=True)


class TestPages:
    @pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.webp", "a.png", "a.mpo"])
    def test_a_stack_needs_a_page(self, name):
        first, *rest = (Image.new("RGB", (8, 8), (level,) * 3) for level in (0, 128, 255))
        first.save(name, save_all=True, append_images=rest, lossless=True)
        with pytest.raises(ValueError, match="holds 3 pages; pick one with page=0 to page=2"):
            imread(name)
        assert [imread(name, page=page)[0, 0, 0] for page in (2, 0, 1)] == [255, 0, 128]
        for page in (-1, 3):
            with pytest.raises(ValueError, match=f"has no page {page}; its pages are 0 to 2"):
                imread(name, page=page)

    def test_a_cameras_preview_is_no_page(self):
        Image.new("RGB", (16, 16)).save("a.mpo", save_all=True, append_images=[Image.new("RGB", (8, 8))])
        assert imread("a.mpo").shape == (16, 16, 3)

    def test_an_animations_still_is_no_page(self):
        still, *frames = (Image.new("L", (4, 4), level) for level in (9, 1, 2))
        still.save("a.png", save_all=True, append_images=frames, default_image=True)
        assert [imread("a.png", page=page)[0, 0] for page in (0, 1)] == [1, 2]

    def test_an_array_of_four_axes_is_a_stack(self, noise):
        stack = np.asfortranarray(noise(2, 3, 4, 3, dtype="uint16").astype(">u2"))
        np.save("a.npy", stack)
        assert_array_equal(imread("a.npy", page=1), stack[1])
        assert imread("a.npy", page=1).dtype == np.uint16


@pytest.mark.parametrize("suffix", SUFFIXES)
class TestEveryFormat:
    def test_any_script_and_letter_case_in_the_name(self, suffix):
        path = Path("größe", f"猫{suffix.upper()}")
        path.parent.mkdir()
        imwrite(path, np.full((8, 8), 77, np.uint8))
        pixels = imread(path)
        assert (pixels == 77).all()
        assert pixels.flags.writeable

    def test_the_content_counts_and_not_the_name(self, suffix, noise):
        imwrite(f"a{suffix}", noise(8, 8))
        expected = imread(f"a{suffix}")
        assert_array_equal(imread(Path(f"a{suffix}").rename("b.jpeg")), expected)

    def test_a_file_cut_anywhere_in_its_pixels_is_refused_in_silence(self, suffix, noise, capfd):
        path = Path(f"a{suffix}")
        imwrite(path, noise(32, 32))
        data = path.read_bytes()
        end = len(data) - {".png": 20, ".jpg": 3}.get(suffix, 0)  # less the checksums and the end marker
        for length in [*range(1, end - 1, 37), end - 1]:
            path.write_bytes(data[:length])
            with pytest.raises(ValueError, match=rf"a\{suffix}: .*(truncated|not an image)"):
                imread(path)
        assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.webp", "a.png"])
def test_a_cut_stack_is_not_taken_for_a_shorter_one(name, noise):
    first, *rest = (Image.fromarray(noise(16, 16)) for _ in range(3))
    first.save(name, save_all=True, append_images=rest)
    data = Path(name).read_bytes()
    for length in range(len(data) // 4, len(data) // 2, 7):
        Path(name).write_bytes(data[:length])
        with pytest.raises(ValueError, match="truncated"):
            imread(name)


def test_what_is_no_image():
    Path("empty.png").touch()
    Path("page.jpg").write_text("<html>Not found</html>")
    with pytest.raises(ValueError, match=r"empty\.png: the file is empty"):
        imread("empty.png")
    with pytest.raises(ValueError, match=r"page\.jpg: not an image"):
        imread("page.jpg")
    with pytest.raises(FileNotFoundError):
        imread("größe/猫.png")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([[{}]]), "holds object values"),
        (np.ones((2, 2), complex), "holds complex128"),
        (np.ones(3), r"has the shape \(3,\)"),
        (np.ones((0, 3)), r"has the shape \(0, 3\)"),
    ],
)
def test_an_array_that_is_no_picture(array, cause):
    np.save("a.npy", array)
    with pytest.raises(ValueError, match=cause):
        imread("a.npy")


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".gif", ".pgm", ".tif", ".npy"])
def test_a_size_past_the_limit_is_refused_from_the_header(suffix):
    path = Path(f"a{suffix}")
    imwrite(path, np.zeros((1111, 1111), np.uint8))
    if suffix == ".tif":
        with tifffile.TiffFile(path, mode="r+") as tiff:
            for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
                tiff.pages[0].tags[tag].overwrite(55555)
    else:
        data = path.read_bytes()
        spelled = {".pgm": "%d", ".npy": "%d", ".png": ">H", ".jpg": ">H"}.get(suffix, "<H")
        before, after = (b"%d" % n if spelled == "%d" else struct.pack(spelled, n) for n in (1111, 55555))
        path.write_bytes(data.replace(before, after, 2))
    if suffix == ".npy":  # sparse, and long enough that it could be read in pieces
        os.truncate(path, 55555**2 + 1000)
    with pytest.raises(ValueError, match=r"limit of \d+ megapixels"):
        imread(path)


def test_a_200_megapixel_photo_reads():
    cv2.imwrite("a.jpg", np.zeros((12240, 16320), np.uint8))
    assert imread("a.jpg").shape == (12240, 16320)


def test_a_second_picture_after_a_packed_bitmap_is_refused(tmp_path):
    (tmp_path / "a.pbm").write_bytes(2 * (b"P4\n20 3\n" + b"\xaa" * 9))
    with pytest.raises(ValueError, match="several pictures"):
        imread("a.pbm")
