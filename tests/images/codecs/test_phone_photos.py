"""HEIC, AVIF, and the TIFFs that are a camera's raw file."""

import gzip
import io
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

import convlens as cl
from convlens.images.formats import output_name

RAMP = np.dstack(np.broadcast_arrays(np.linspace(0, 1, 96), np.linspace(0, 1, 64)[:, None], 0.5))
EXACT = {"quality": -1, "chroma": 444, "matrix_coefficients": 0}


def write_deep(name, bits, primaries=1, curve=13):
    levels = np.rint(RAMP * (2**bits - 1)).astype(np.uint16)
    if name.endswith("avif"):
        Path(name).write_bytes(imagecodecs.avif_encode(levels, bitspersample=bits, primaries=primaries, transfer=curve))
    else:
        heif = pillow_heif.from_bytes("RGB;16", (96, 64), (levels << 16 - bits).tobytes())
        heif.save(name, color_primaries=primaries, transfer_characteristics=curve, **EXACT)
    return levels


@pytest.mark.parametrize("orientation", [1, 2, 5, 6])
@pytest.mark.parametrize("suffix", ["heic", "avif"])
def test_a_photo_is_turned_once(suffix, orientation):
    image = Image.fromarray((RAMP * 255).astype(np.uint8))
    image.getexif().update({274: orientation, 271: "Maker"})
    image.info["exif"] = exif = image.getexif().tobytes()
    if suffix == "heic":
        pillow_heif.from_bytes("RGB", image.size, image.tobytes()).save("a.heic", exif=exif, **EXACT)
    else:
        image.save("a.avif", exif=exif, quality=100, subsampling="4:4:4")
    cl.filter_file(f"a.{suffix}", "b.png", "identity")
    np.testing.assert_allclose(cl.imread("b.png"), np.array(ImageOps.exif_transpose(image), int), atol=3)
    assert [Image.open("b.png").getexif()[code] for code in (271, 274)] == ["Maker", 1]


@pytest.mark.parametrize(("name", "bits"), [("a.heic", 10), ("a.avif", 10), ("a.avif", 12)])
def test_a_deep_photo_keeps_its_levels_and_can_become_a_jpeg(name, bits):
    levels = write_deep(name, bits)
    assert np.array_equal(cl.imread(name), np.rint(levels / (2**bits - 1) * 65535))
    cl.filter_file(name, output_name(Path(name)), "identity")
    np.testing.assert_allclose(cl.imread("a.jpg"), RAMP * 255, atol=4)


def test_deep_grey_in_the_narrow_range():
    data = imagecodecs.avif_encode(np.uint16([[64, 940, 502]] * 8), 100, bitspersample=10)
    flags = data.index(b"nclx") + 10
    Path("a.avif").write_bytes(data[:flags] + b"\0" + data[flags + 1 :])
    np.testing.assert_allclose(cl.imread("a.avif")[0], [0, 65535, 32768], atol=33)


@pytest.mark.parametrize("name", ["a.heic", "a.avif"])
def test_colour_codes_are_kept(name):
    write_deep(name, 10, primaries=12)
    cl.filter_file(name, "b.jpg", "identity")
    profile = ImageCms.ImageCmsProfile(io.BytesIO(Image.open("b.jpg").info["icc_profile"])).profile
    assert profile.red_colorant[0] == pytest.approx((0.5151, 0.2412, -0.001), abs=1e-3)  # Display P3's
    write_deep(name, 10, primaries=9, curve=16)
    cl.filter_file(name, "b.png", "identity")
    assert b"cICP\x09\x10\0\1" in Path("b.png").read_bytes()
    with pytest.raises(ValueError, match=r"cannot hold HDR.*; write \.png"):
        cl.filter_file(name, "b.tif", "identity")


# Black, 18% grey, paper white and the peak of BT.2408, and 26 nits of sRGB's red in the primaries of BT.2020.
@pytest.mark.parametrize(
    ("curve", "greys", "red"), [(16, [0, 0.3803, 0.5807, 1], [0.3368, 0.17, 0.1002]), (18, [0, 0.3785, 0.75, 1], None)]
)
def test_hdr_is_tone_mapped_for_a_format_of_8_bits(curve, greys, red):
    levels = np.rint(np.array([[[grey] * 3 for grey in greys] + [red or [0] * 3]] * 2) * 4095).astype(np.uint16)
    Path("a.avif").write_bytes(imagecodecs.avif_encode(levels, bitspersample=12, primaries=9, transfer=curve))
    for name in ("b.bmp", "b.jpg"):
        cl.filter_file("a.avif", name, np.ones((1, 1)))
        expected = [[level] * 3 for level in (0, 100, 231, 254 if red else 251)] + [[100 if red else 0, 0, 0]]
        np.testing.assert_allclose(cl.imread(name)[0], expected, atol=1 if name == "b.bmp" else 6)


@pytest.mark.parametrize("premultiplied", [False, True])
def test_avif_with_alpha(premultiplied):
    pixels = np.uint8(np.dstack([RAMP, 0.5 + RAMP[..., 0] / 2]) * 255)
    Image.fromarray(pixels).save("a.avif", quality=100, subsampling="4:4:4", alpha_premultiplied=premultiplied)
    np.testing.assert_allclose(cl.imread("a.avif"), pixels.astype(int), atol=4)


@pytest.mark.parametrize("name", ["a.heic", "a.avif"])
def test_a_cut_photo_gets_one_line(name):
    write_deep(name, 10)
    data = Path(name).read_bytes()
    for length in (30, 200, len(data) // 2, len(data) - 20):
        with pytest.raises(ValueError, match=r"^[^\n]*truncated or damaged[^\n]*\Z"):
            cl.imread(io.BytesIO(data[:length]))
    with pytest.raises(ValueError, match="is read, but not written"):
        cl.imwrite(name, RAMP)


@pytest.mark.parametrize("mark", ["version", "pattern", "compression"])
def test_a_raw_file_is_not_read_as_its_preview(mark, noise):
    with tifffile.TiffWriter("a.nef") as tiff:
        tiff.write(noise(12, 16, 3), subifds=1, extratags=[(50706, "B", 4, b"\1\4\0\0")] * (mark == "version"))
        tiff.write(noise(48, 64, dtype="uint16"), photometric="cfa" if mark == "pattern" else "minisblack")
    if mark == "compression":
        before, _, after = Path("a.nef").read_bytes().rpartition(struct.pack("<HHII", 259, 3, 1, 1))
        Path("a.nef").write_bytes(before + struct.pack("<HHII", 259, 3, 1, 34713) + after)
    with pytest.raises(ValueError, match="camera raw, is not read; develop it"):
        cl.imread("a.nef")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("NIfTI", gzip.compress(bytes(344) + b"n+1\0")),
        ("DICOM", b"\x08\0\x05\0CS\x0a\0ISO_IR 100"),
        ("camera raw", b"II\x1a\0\0\0HEAPCCDR"),
        ("camera raw", b"\0\0\0\x18ftypcrx \0\0\0\1crx isom"),
        ("CZI", b"ZISRAWFILE\0\0"),
        ("ND2", b"\xda\xce\xbe\x0a \0\0\0"),
    ],
)
def test_refused_by_name(name, data):
    with pytest.raises(ValueError, match=f"{name}, is not read; "):
        cl.imread(io.BytesIO(data))
