"""Lost pixels are refused, and a picture whose pixels are all there is read."""

import io
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from convlens import imread, imwrite
from convlens.images.reading import read_picture
from convlens.images.sample import sample_photo

END = b"\xff\xd9"
JUNK = np.random.default_rng(3).bytes(5000)
KINDS = {
    "baseline": ("RGB", {}),
    "grey": ("L", {}),
    "cmyk": ("CMYK", {}),
    "progressive": ("RGB", {"progressive": True}),
    "restarts": ("RGB", {"restart_marker_rows": 1}),
    "many restarts": ("RGB", {"restart_marker_blocks": 2}),
}


def read(data):
    Path("a").write_bytes(data)
    return imread("a")


def with_odd_header(data):
    """Bytes between two segments, which libjpeg warns about before it meets any pixel."""
    at = data.index(b"\xff\xdb")
    return data[:at] + bytes(300) + data[at:]


@pytest.fixture(params=KINDS)
def jpeg(request):
    mode, options = KINDS[request.param]
    buffer = io.BytesIO()
    Image.open(sample_photo()).convert(mode).save(buffer, "JPEG", quality=90, **options)
    return buffer.getvalue()


def test_a_jpeg_that_has_lost_pixels(jpeg, capfd):
    half = len(jpeg) // 2
    for damaged in (jpeg[:half], jpeg[:half] + END, jpeg[:-99] + END):
        for data in (damaged, damaged + JUNK[:9], with_odd_header(damaged)):
            with pytest.raises(ValueError, match="truncated or damaged"):
                read(data)
    for hole in (b"", bytes(4096), JUNK[:4096]):
        with pytest.raises(ValueError, match="truncated or damaged"):
            read(jpeg[:half] + hole + jpeg[half + 4096 :])
    with pytest.raises(ValueError, match="truncated or damaged"):
        read(jpeg[:half].ljust(9 * len(jpeg), b"\0"))  # a download that stopped, in a file whose room was taken first
    assert capfd.readouterr() == ("", "")


def test_a_whole_jpeg_is_read_whatever_follows(jpeg):
    expected, pixels = read(jpeg), jpeg[:-2]
    for data in (pixels, jpeg + JUNK, pixels + b"SEFT" * 99, pixels + bytes(999) + END, pixels + b"junk" + END):
        assert_array_equal(read(data), expected)
        assert_array_equal(read(with_odd_header(data)), expected)


@pytest.mark.parametrize("suffix", [".png", ".gif", ".tif", ".webp", ".bmp", ".pgm", ".npy"])
def test_any_whole_picture_is_read_whatever_follows(suffix, noise):
    imwrite(f"b{suffix}", noise(9, 9))
    data = Path(f"b{suffix}").read_bytes()
    assert_array_equal(read(data + JUNK), read(data))


@pytest.mark.parametrize("side", [9, 400], ids=["one chunk", "several"])
def test_a_png_needs_its_pixels_and_no_end_marker(side, noise):
    pixels = noise(side, side)
    Image.fromarray(pixels).save("b.png")
    data = Path("b.png").read_bytes()
    for tail in (b"", data[-12:-1], JUNK, bytes(999), b"\0\0\1\0tEXtcut short"):
        assert_array_equal(read(data[:-12] + tail), pixels)
        for damaged in (data[: len(data) // 2], data[: data.rindex(b"IDAT") - 4]):
            with pytest.raises(ValueError, match="truncated or damaged"):
                read(damaged + tail)


def png_of(frames):
    first, *rest = map(Image.fromarray, frames)
    first.save("b.png", save_all=bool(rest), append_images=rest)
    return Path("b.png").read_bytes()


@pytest.mark.parametrize("count", [1, 2], ids=["still", "animation"])
@pytest.mark.parametrize(
    ("kind", "body", "checksum"),
    [
        (b"iCCP", b"name\0\0not deflated", None),
        (b"iCCP", b"name\0\0" + zlib.compress(JUNK)[:999], None),
        (b"pHYs", b"\0\1", None),
        (b"pHYs", bytes([0, 0, 9, 9] * 2 + [1]), 0),
        (b"gAMA", b"\1", None),
        (b"cHRM", bytes(31), None),
        (b"cICP", b"", None),
        (b"zTXt", b"key\0\7", None),
        (b"tEXt", b"key\0text", 0),
        (b"eXIf", b"MM\0*junk", None),
    ],
    ids=lambda value: repr(value)[:12],
)
def test_a_pngs_broken_metadata_is_ignored(count, kind, body, checksum, noise):
    data = png_of(frames := noise(count, 9, 9))
    checksum = zlib.crc32(kind + body) if checksum is None else checksum
    Path("b.png").write_bytes(data[:33] + len(body).to_bytes(4) + kind + body + checksum.to_bytes(4) + data[33:])
    picture = read_picture("b.png", count - 1)
    assert_array_equal(picture.pixels, frames[-1])
    assert (picture.profile, picture.resolution, picture.png_colour_chunks) == (None, None, ())


@pytest.mark.parametrize("count", [1, 2], ids=["still", "animation"])
def test_a_png_may_end_inside_its_last_checksum(count, noise):
    data = png_of(frames := noise(count, 9, 9))[:-12]
    for lost in range(1, 5):
        Path("b.png").write_bytes(data[:-lost])
        assert_array_equal(imread("b.png", page=count - 1), frames[-1])
        Path("b.png").write_bytes(data[:-30] + bytes([data[-30] ^ 1]) + data[-29:-lost])
        with pytest.raises(ValueError, match="truncated or damaged"):
            imread("b.png", page=count - 1)


@pytest.mark.parametrize(
    "options",
    [{"tile": (16, 16)}, {"rowsperstrip": 8}, {}, {"tile": (16, 16), "compression": "jpeg"}, {"truncate": True}],
    ids=str,
)
def test_a_tiffs_segments_end_inside_it(options, noise):
    pixels = noise(5, 40, 40) if "truncate" in options else noise(40, 40)
    tifffile.imwrite("b.tif", pixels, **options)
    Path("a").write_bytes(Path("b.tif").read_bytes()[:-50])
    with pytest.raises(ValueError, match="past the end of the file"):
        imread("a", page=0)


def test_a_tiffs_strips_hold_their_rows(noise):
    pixels = noise(20, 10)
    for counts, is_whole in [((80, 80, 80), True), ((80, 79, 40), False), ((80, 80), False)]:
        tifffile.imwrite("a.tif", pixels, rowsperstrip=8)
        with tifffile.TiffFile("a.tif", mode="r+") as tiff:
            tiff.pages[0].tags["StripByteCounts"].overwrite(counts)
        if is_whole:
            assert_array_equal(imread("a.tif"), pixels)
        else:
            with pytest.raises(ValueError, match="truncated or damaged"):
                imread("a.tif")


def test_our_own_zarr_array_has_every_chunk():
    imwrite("a.zarr", np.zeros((600, 600), np.uint8))
    assert not imread("a.zarr").any()
    Path("a.zarr/c/1/0").unlink()
    with pytest.raises(ValueError, match="chunk c/1/0 is missing"):
        imread("a.zarr")


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("DICOM", b"II*\0".ljust(128, b"\1") + b"DICM"),
        ("DICOM", bytes(128) + b"DICM"),
        ("NIfTI", bytes(344) + b"n+1\0"),
        ("camera raw", b"II*\0\x10\0\0\0CR\2\0"),
        ("netCDF", b"CDF\1"),
    ],
)
def test_another_format_is_refused_by_its_name(name, start):
    with pytest.raises(ValueError, match=f"{name}, is not read; "):
        read(start + bytes(500))
