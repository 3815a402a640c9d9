import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from convlens.images import imread, imwrite
from convlens.images.picture import Picture, Place, Tiling
from convlens.images.writing import open_tile_writer

EXACT = [
    *((".png", dtype, channels) for dtype in ("uint8", "uint16") for channels in ((), (2,), (3,), (4,))),
    *(
        (suffix, dtype, channels)
        for suffix in (".tif", ".npy")
        for dtype in ("uint8", "uint16", "int16", "int64", "float16", "float32", "float64")
        for channels in ((), (2,), (3,), (4,), (7,))
    ),
    (".webp", "uint8", (3,)),
    (".webp", "uint8", (4,)),
    *((suffix, "uint8", channels) for suffix in (".bmp", ".gif") for channels in ((), (3,))),
    *((".pgm", dtype, ()) for dtype in ("uint8", "uint16")),
    *((".ppm", dtype, (3,)) for dtype in ("uint8", "uint16")),
]


@pytest.mark.parametrize(("suffix", "dtype", "channels"), EXACT)
def test_every_value_comes_back(suffix, dtype, channels, noise):
    pixels = noise(22, 13, *channels, dtype=dtype)[::-2]
    imwrite(f"a{suffix}", pixels)
    assert_array_equal(imread(f"a{suffix}"), pixels, strict=True)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm"])
def test_another_decoder_reads_16_bits_of_either_byte_order(suffix, noise):
    pixels = noise(5, 6, 3, dtype="uint16")
    imwrite(f"a{suffix}", pixels.astype(">u2"))
    assert_array_equal(cv2.imread(f"a{suffix}", cv2.IMREAD_UNCHANGED)[..., ::-1], pixels)


def test_quality_trades_size_for_accuracy(noise):
    pixels = cv2.blur(noise(64, 64, 3), (5, 5))
    imwrite("fine.jpg", pixels)
    imwrite("coarse.jpg", pixels, quality=20)
    fine, coarse = (np.abs(imread(name) - pixels.astype(int)).mean() for name in ("fine.jpg", "coarse.jpg"))
    assert fine < coarse / 2
    assert Path("coarse.jpg").stat().st_size < Path("fine.jpg").stat().st_size


def test_a_gif_keeps_full_transparency_apart_from_black():
    imwrite("a.gif", np.array([[[0, 0, 0, 255], [0, 0, 0, 0], [9, 8, 7, 255]]], np.uint8))
    pixels = imread("a.gif")
    assert pixels[0, :, 3].tolist() == [255, 0, 255]
    assert pixels[0, ::2, :3].tolist() == [[0, 0, 0], [9, 8, 7]]


def test_booleans_and_a_single_channel():
    imwrite("a.png", [[[True], [False]]])
    assert np.array(Image.open("a.png")).tolist() == [[255, 0]]


@pytest.mark.parametrize(("dtype", "alpha", "extra"), [("uint8", None, 2), ("uint8", False, 0), ("float32", None, 0)])
def test_alpha_is_declared_only_where_it_is_meant(dtype, alpha, extra, noise):
    imwrite("a.tif", noise(2, 2, 4, dtype=dtype), alpha=alpha)
    with tifffile.TiffFile("a.tif") as tiff:
        assert tiff.pages[0].extrasamples[-1] == extra


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "message"),
    [
        ("a.jpg", (2, 2), "uint16", "JPEG cannot hold uint16 pixels; write .png"),
        ("a.jpg", (2, 2, 4), "uint8", "JPEG cannot hold transparency; write .png"),
        ("a.bmp", (2, 2, 4), "uint8", "BMP cannot hold transparency; write .png"),
        ("a.png", (2, 2), "float32", "PNG cannot hold float32 pixels; pass dtype"),
        ("a.png", (6, 6, 5), "uint8", "PNG cannot hold 5 channels; write .tif"),
        ("a.pgm", (2, 2, 3), "uint8", "PGM cannot hold colour; write .png"),
        ("a.gif", (30, 30, 3), "uint8", "GIF cannot hold 900 colours, only 256; write .png"),
        ("a.gif", (3, 3, 4), "uint8", "GIF cannot hold partial transparency; write .png"),
        ("a.webp", (1, 17000), "uint8", "WebP cannot hold a side of over 16383 pixels; write .png"),
        ("a.xyz", (2, 2), "uint8", "must end in one of .png"),
        ("a.png", (2,), "uint8", "image must be"),
        ("a.png", (0, 2), "uint8", "image must be"),
    ],
)
def test_a_refusal_leaves_the_old_file(name, shape, dtype, message, noise):
    Path(name).write_text("old")
    with pytest.raises(ValueError, match=message):
        imwrite(name, noise(*shape, dtype=dtype))
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


@pytest.mark.parametrize("image", [np.ones((2, 2), complex), np.ma.masked_all((2, 2)), [["a"]]])
def test_what_is_no_image(image):
    with pytest.raises(TypeError, match="image"):
        imwrite("a.tif", image)


def test_a_gif_holds_exactly_256_colours():
    pixels = np.stack([np.arange(257) % 256, np.arange(257) // 256, np.ones(257)], axis=1)[None].astype(np.uint8)
    imwrite("a.gif", pixels[:, :256])
    assert_array_equal(imread("a.gif"), pixels[:, :256])
    with pytest.raises(ValueError, match="257 colours"):
        imwrite("a.gif", pixels)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".gif", ".bmp", ".pnm", ".tif", ".npy", ".zarr"])
@pytest.mark.parametrize("shape", [(16000, 1), (1, 16000), (16000, 2), (1, 1)], ids=str)
def test_a_thin_image_in_column_order(suffix, shape, noise):
    pixels = noise(*shape[::-1]).T
    imwrite(f"a{suffix}", pixels, quality=100 if suffix == ".jpg" else None)
    read = np.atleast_3d(imread(f"a{suffix}"))[..., 0]
    assert read.shape == shape
    assert np.abs(read.astype(int) - pixels).max() <= (2 if suffix == ".jpg" else 0)


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "bmp", "gif", "pgm"])
def test_floats_get_the_advice_of_a_dtype_first(suffix):
    with pytest.raises(ValueError, match=r'cannot hold float32 pixels; pass dtype="uint8".*or write \.tif'):
        imwrite(f"a.{suffix}", np.zeros((4, 4), np.float32))


@pytest.mark.parametrize("name", ["a.fits", "a.npy", "a.ome.tif", "a.ome.zarr"])
def test_an_encoder_and_its_pieces_can_travel_to_a_worker(name, noise):
    pytest.importorskip({".fits": "astropy", ".zarr": "zarr"}.get(Path(name).suffix, "numpy"))
    page = Picture(noise(32, 32, dtype="uint16"), pyramid=1)
    with open_tile_writer(Path(name), [page], [Tiling((32, 32), compressed=False)]) as writer:
        encode = pickle.loads(pickle.dumps(writer.encoders[0], 4))
        writer.put(pickle.loads(pickle.dumps(encode(Place(0, 0), page), 4)))
    assert np.array_equal(imread(name), page.pixels)
