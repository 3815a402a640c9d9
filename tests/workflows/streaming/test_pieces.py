"""Piece by piece, `filter` and `maps` give what they give in memory."""

import os
import sys
import tracemalloc
from collections import Counter

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from convlens import imread
from convlens.cli import progress
from convlens.extras import install_command
from convlens.images import limits
from convlens.images.picture import Picture, Raster
from convlens.images.reading import open_pages
from convlens.workflows.sliding import Sliding
from convlens.workflows.streaming import choice, partition

RANDOM = np.random.default_rng(5)
GREY = RANDOM.integers(1, 256, (70, 101), np.uint8)
RGBA = RANDOM.integers(0, 256, (70, 101, 4), np.uint8)
RGBA[:40, :60, 3], RGBA[50:, 70:, 3] = 255, 0
HOLES = np.where(RANDOM.random(GREY.shape) < 0.02, 0, GREY)
FLOATS = np.where(HOLES, GREY / 255, np.nan).astype(np.float32)
# Weights in eighths keep every sum exact, so that no rounding can differ between pieces and the whole.
SMOOTH, SIGNED = '-k "0.125 0.25 0; 0 0.5 0.125"', '-k "1 -2 0 0; 0 0.5 0 1; 0.25 0 0 -0.75"'
GEO = [
    (33550, "d", 3, (10.0, 10.0, 0.0)),
    (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0)),
    (34737, "s", 0, "WGS 84|"),
    (42112, "s", 0, '<GDALMetadata><Item name="OFFSET" sample="0" role="offset">3</Item></GDALMetadata>'),
    (42113, "s", 0, "0"),
]
TILED = {"tile": (16, 32), "compression": "zlib"}


def pages_of(path):
    with open_pages(path) as pages:
        return [pages.read(index) for index in range(pages.total)]


def assert_alike(path, expected, tolerance=0):
    for ours, theirs in zip(pages_of(path), pages_of(expected), strict=True):
        assert_allclose(ours.pixels, theirs.pixels, 0, tolerance, strict=True)
        assert_array_equal(ours.missing, theirs.missing)
        for name in vars(ours).keys() - {"pixels", "missing", "stack"}:
            assert repr(getattr(ours, name)) == repr(getattr(theirs, name)), name
        assert (ours.stack and ours.stack.text) == (theirs.stack and theirs.stack.text)


@pytest.fixture
def compare(shell, in_pieces):
    def run(line, suffix=".tif", tolerance=0):
        said = shell.ok(f"{line} -o whole{suffix}")
        assert in_pieces(f"{line} -o pieces{suffix}") == said.replace("whole", "pieces")
        if suffix == ".npy":
            assert_allclose(np.load("pieces.npy"), np.load("whole.npy"), 0, tolerance, strict=True)
        else:
            assert_alike(f"pieces{suffix}", f"whole{suffix}", tolerance)

    return run


def masked(path):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(GREY, metadata=None, **TILED)
        tiff.write(HOLES > 0, photometric="mask", subfiletype=4, rowsperstrip=9, metadata=None)


def sparse(path):
    tiles = (None if n % 3 else GREY[:16, :16] for n in range(20))
    tifffile.imwrite(path, tiles, shape=(64, 80), dtype="uint8", tile=(16, 16), extratags=[(42113, "s", 0, "7")])


def tiff(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels, **options)


STACK = np.stack([GREY, HOLES, GREY[::-1]])
TIFFS = {
    "tiles": tiff(GREY, **TILED, predictor=True, resolution=(300, 200)),
    "plain tiles": tiff(FLOATS, tile=(32, 16), bigtiff=True),
    "strips": tiff(RGBA[..., :3], rowsperstrip=7, compression="lzw", iccprofile=b"profile"),
    "one plain strip": tiff(GREY.astype("u2") * 200, byteorder=">"),
    "one compressed strip": tiff(GREY, rowsperstrip=70, compression="zstd"),
    "jpeg": tiff(RGBA[..., :3], tile=(32, 32), compression="jpeg"),
    "planes": tiff(np.moveaxis(RGBA, 2, 0), photometric="minisblack", planarconfig="separate", **TILED),
    "alpha": tiff(RGBA, **TILED),
    "premultiplied": tiff(RGBA, extrasamples=["assocalpha"]),
    "cmyk": tiff(RGBA, photometric="separated", **TILED),
    "palette": tiff(GREY, colormap=RANDOM.integers(0, 65536, (3, 256), np.uint16), **TILED),
    "bilevel": tiff(GREY > 99, rowsperstrip=5),
    "12 bits": tiff(GREY.astype("u2") * 16, bitspersample=12),
    "one channel": tiff(GREY[..., None], **TILED),
    "geotiff": tiff(HOLES.astype("i2"), extratags=GEO, **TILED),
    "mask": masked,
    "sparse": sparse,
    "ome": tiff(STACK, ome=True, metadata={"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}, **TILED),
    "imagej": tiff(STACK, imagej=True, truncate=True, metadata={"axes": "TYX"}),
    "volume": tiff(STACK, photometric="minisblack", volumetric=True, tile=(2, 16, 16)),
    **{f"orientation {n}": tiff(GREY, extratags=[(274, "H", 1, n)], **TILED) for n in range(2, 9)},
}


@pytest.mark.parametrize("kind", TIFFS)
def test_every_kind_of_tiff_keeps_its_pixels_and_its_facts(compare, kind):
    TIFFS[kind]("a.tif")
    rounding = {"alpha": 1, "premultiplied": 1, "plain tiles": 1e-6}.get(kind, 0)
    compare(f"filter a.tif {SMOOTH}", tolerance=rounding)
    with tifffile.TiffFile("pieces.tif") as written:
        assert written.is_bigtiff
        assert all(page.is_tiled for page in written.pages)
    compare(f"filter a.tif {SIGNED} --stride 2,1 --padding 3,0,9,2 --fill 4", tolerance=1e-5 * (kind == "plain tiles"))


@pytest.mark.parametrize("border", ["constant", "edge", "symmetric", "reflect", "wrap"])
@pytest.mark.parametrize(
    "sliding",
    ["", "--padding 150,0,40,120 --flip", "--stride 3,40 --dilation 2", "--dilation 50,45", "--padding valid"],
)
def test_every_way_to_slide(compare, border, sliding):
    tifffile.imwrite("a.tif", RGBA, **TILED)
    compare(f"filter a.tif {SIGNED} --border {border} {sliding}")


@pytest.mark.parametrize("suffix", [".tif", ".zarr", ".npy"])
@pytest.mark.parametrize(
    ("kind", "line", "tolerance"),
    [
        ("geotiff", "filter -k box --nan interpolate --dtype float32 --stride 2", 1e-3),
        ("tiles", "filter -k sobel --nodata 9", 1e-4),
        ("alpha", "filter -k box --fill 0 --dtype float64", 1e-9),
        ("ome", f"filter {SMOOTH}", 0),
        ("alpha", "maps", 1e-5),
        ("geotiff", "maps -k sobel -k gaussian:sigma=3 --padding same --stride 2 --border wrap", 1e-7),
        ("mask", "maps -k box --fill 0.5 --padding full", 1e-6),
        ("ome", "maps --page 1 --channel 0 --nodata 0", 1e-5),
    ],
)
def test_every_output(compare, kind, line, tolerance, suffix):
    TIFFS[kind]("a.tif")
    compare(f"{line} a.tif", suffix, tolerance)


@pytest.mark.parametrize(
    "write",
    [
        lambda: np.save("a", np.asfortranarray(RGBA[..., :3].astype(">i2"))),
        lambda: np.save("a", STACK[..., None] > 99),
        lambda: zarr.create_array("a.zarr", data=RGBA, chunks=(9, 20, 1)),
        lambda: zarr.create_array("a.zarr", data=GREY.astype(">u2"), chunks=(70, 8), zarr_format=2),
        lambda: zarr.create_array("a.zarr", data=GREY, chunks=(8, 8), shards=(32, 64)),
    ],
)
def test_arrays_as_input(compare, write):
    write()
    compare(f"filter {os.listdir()[0]} {SMOOTH} --border wrap")


def test_a_small_result_may_take_any_format(compare, in_pieces, shell, monkeypatch):
    TIFFS["tiles"]("a.tif")
    compare(f"filter a.tif {SMOOTH} --stride 2", ".png")
    monkeypatch.setattr(limits, "MAX_PIXELS", 2000)
    in_pieces("filter a.tif -k box --stride 2 -o b.png")
    assert "write .tif instead" in in_pieces("filter a.tif -k box -o b.png", shell.refused)


@pytest.mark.parametrize("options", ["", "-k box:size=41 -k laplacian --stride 2,3"])
def test_the_figure_is_the_one_drawn_from_whole_maps(shell, in_pieces, options):
    tifffile.imwrite("a.tif", np.tile(FLOATS[:3], (20, 40)), tile=(16, 512))
    shell.ok(f"maps a.tif {options} -o whole.png")
    in_pieces(f"maps a.tif {options} -o pieces.png")
    assert np.abs(imread("whole.png").astype(int) - imread("pieces.png")).max() <= 3  # a step of a colour scale


@pytest.mark.parametrize("stride", ["1,20", "30,1", "70,101"])
@pytest.mark.parametrize("kind", ["tiles", "planes", "alpha", "12 bits", "one channel", "mask", "ome", "imagej"])
def test_a_tiff_that_is_thinner_than_a_tile(compare, kind, stride):
    TIFFS[kind]("a.tif")
    compare(f"filter a.tif {SIGNED} --stride {stride}")


@pytest.mark.parametrize("border", ["constant", "edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("shape", [(700, 1), (2, 700)])
def test_a_kernel_may_span_more_than_a_thin_image(compare, shape, border):
    np.save("a.npy", np.resize(GREY, shape))
    compare(f"filter a.npy {SIGNED} --dilation 2 --padding full --border {border}", ".npy")


@pytest.mark.parametrize("most", [0, choice.MOST_PIXELS_WHOLE], ids=["in pieces", "whole"])
@pytest.mark.parametrize("shape", [(2_000_000, 1), (1, 2_000_000), (100_000, 20), (20, 100_000)], ids=str)
def test_a_thin_image_takes_few_chunks_and_little_padding(shell, monkeypatch, shape, most):
    monkeypatch.setattr(choice, "MOST_PIXELS_WHOLE", most)
    np.save("a.npy", pixels := np.resize(GREY, shape))
    for name in ("b.zarr", "b.tif"):
        shell.ok(f"filter a.npy -k identity -o {name}")
        assert_array_equal(imread(name), pixels)
    assert zarr.open_array("b.zarr").nchunks <= 16
    assert os.path.getsize("b.tif") < 2 * pixels.nbytes


@pytest.fixture
def decoded(monkeypatch):
    """How often tifffile has decoded each tile or strip."""
    counts, decoder_of = Counter(), tifffile.TiffPage.decode.func

    def counting(page):
        decode = decoder_of(page)
        return lambda data, index, **options: counts.update([index]) or decode(data, index, **options)

    monkeypatch.setattr(tifffile.TiffPage, "decode", property(counting))
    return counts


def test_a_corner_of_a_tiled_tiff_decodes_one_tile(shell, decoded):
    TIFFS["tiles"]("a.tif")
    with open_pages("a.tif") as pages:
        assert_array_equal(pages.raster(0).read(slice(0, 8), slice(0, 8)).pixels, GREY[:8, :8])
    assert decoded == {0: 1}


@pytest.mark.parametrize(("storage", "mean"), [({"tile": (256, 256)}, 1.2), ({"rowsperstrip": 64}, 1.1)])
def test_each_tile_is_decoded_about_once(shell, decoded, monkeypatch, storage, mean):
    monkeypatch.setattr(choice, "MOST_PIXELS_WHOLE", 0)
    tifffile.imwrite("a.tif", np.zeros((4400, 4400), np.uint8), compression="zstd", **storage)
    shell.ok("maps a.tif -k box:size=7 -k sharpen --padding same --stride 4 -o b.npy")
    assert max(decoded.values()) <= 4
    assert decoded.total() <= mean * 1.05 * len(decoded)


@pytest.mark.parametrize("line", ["filter -k sharpen -o b.zarr", "maps -k sobel --stride 8 -o b.png"])
def test_an_image_over_the_threshold_takes_a_fraction_of_its_size(shell, line, monkeypatch):
    monkeypatch.setenv("DASK_NUM_WORKERS", "1")
    size = np.lib.format.open_memmap("a.npy", "w+", np.float32, (8200, 8200)).nbytes
    tracemalloc.start()
    try:
        shell.ok(f"{line} a.npy")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (size / 5 if line.startswith("filter") else size * 3 / 4)  # a figure has its panels to hold


@pytest.mark.parametrize(
    ("kind", "line", "message"),
    [
        ("plain tiles", "-k box --dtype uint8 -o b.tif", "a.tif: the result has missing pixels"),
        ("mask", "-k box -o b.zarr", "b.zarr: Zarr cannot hold a mask of missing pixels; write .tif instead"),
        ("geotiff", "-k box --dtype uint8 -o b.png", "PNG cannot hold a no-data value"),
        ("tiles", "-k box:size=99 --padding valid -o b.zarr", "a.tif: the kernel spans"),
        ("tiles", "-k box -o none/b.zarr", f"none{os.sep}b.zarr: cannot be written: its folder does not exist"),
    ],
)
def test_a_refusal_is_the_same_line_and_leaves_nothing(shell, in_pieces, kind, line, message):
    TIFFS[kind]("a.tif")
    said = in_pieces(f"filter a.tif {line}", shell.refused)
    assert message in said
    assert said == shell.refused(f"filter a.tif {line}")
    assert os.listdir() == ["a.tif"]


@pytest.mark.parametrize("command", ["filter", "maps"])
@pytest.mark.parametrize("suffix", [".png", ".tif", ".npy", ".zarr"])
def test_an_unwritable_output_is_refused_before_any_tile_is_decoded(shell, in_pieces, decoded, command, suffix):
    TIFFS["tiles"]("a.tif")
    assert "its folder does not exist" in in_pieces(f"{command} a.tif -k box -o none/b{suffix}", shell.refused)
    assert not decoded


def test_a_long_stride_skips_the_rows_between_its_windows(shell, in_pieces, decoded):
    tifffile.imwrite("a.tif", np.tile(GREY[:64, :16], (10, 1)), rowsperstrip=8, compression="zlib")
    in_pieces("filter a.tif -k 1 --stride 320,1 -o b.npy")
    assert_array_equal(np.load("b.npy"), GREY[[0, 0], :16])
    assert decoded == {0: 1, 40: 1}


@pytest.mark.parametrize("count", ["many", -1, 2.5])
def test_a_wrong_number_of_threads_is_named(shell, in_pieces, count, monkeypatch):
    TIFFS["tiles"]("a.tif")
    monkeypatch.setenv("DASK_NUM_WORKERS", str(count))
    assert "DASK_NUM_WORKERS" in in_pieces("filter a.tif -k box -o b.tif", shell.refused)


@pytest.mark.parametrize("kind", ["tiles", "plain tiles", "one plain strip"])
def test_a_truncated_input_is_reported(shell, in_pieces, kind):
    TIFFS[kind]("a.tif")
    os.truncate("a.tif", os.path.getsize("a.tif") * 2 // 3)
    assert "a.tif: the TIFF file is truncated" in in_pieces("filter a.tif -k box -o b.zarr", shell.refused)
    assert os.listdir() == ["a.tif"]


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
@pytest.mark.parametrize("suffix", [".tif", ".npy", ".zarr"])
def test_a_full_disk_leaves_the_older_output(shell, in_pieces, suffix):
    import resource

    np.save("a.npy", RANDOM.random(GREY.shape))
    shell.ok(f"filter a.npy -k 2 -o b{suffix}")
    before, limit = imread(f"b{suffix}"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1500, limit[1]))
    try:
        message = in_pieces(f"filter a.npy -k box -o b{suffix}", shell.refused)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert message == f"convlens: b{suffix}: cannot be written: File too large"
    assert_array_equal(imread(f"b{suffix}"), before)
    assert sorted(os.listdir()) == ["a.npy", f"b{suffix}"]


def test_progress_and_time_left_reach_a_log(shell, in_pieces, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    TIFFS["tiles"]("a.tif")
    status, _, log = in_pieces("filter a.tif -k box -o b.tif", shell.run)
    assert (status, log.splitlines()[-1]) == (0, "b.tif: 100%, 0:00:00 left")
    assert len(log.splitlines()) > 5


def test_only_zarr_and_clusters_need_the_extra(shell, in_pieces, monkeypatch):
    TIFFS["tiles"]("a.tif")
    monkeypatch.setitem(sys.modules, "dask", None)
    monkeypatch.setattr(limits, "MAX_PIXELS", 2000)
    for line in ("filter a.tif -k box -o b.tif", "filter b.tif -k box -o c.npy", "maps c.npy -o d.png"):
        in_pieces(line)
    for line in ("maps a.tif -o e.zarr", "maps a.tif --scheduler 127.0.0.1:1"):
        assert install_command("dask") in in_pieces(line, shell.refused)
    assert sorted(os.listdir()) == ["a.tif", "b.tif", "c.npy", "d.png"]


@pytest.mark.parametrize("shape", [(70_000_000, 1), (1, 70_000_000), (8400, 8400)])
def test_the_number_of_parts_follows_the_area(shape):
    raster = Raster(Picture(np.zeros((1, 1), np.uint8)).header(*shape), None)
    part = partition.partition_for(raster, [Sliding().grid(shape, (3, 3))], 1).part
    assert np.prod(np.ceil(np.divide(shape, part))) < 120


@pytest.mark.parametrize("shape", [(3, 4, 5), (2, 1, 40), (4, 30, 2)])
def test_tifffile_reads_a_stack_of_tiny_pages(in_pieces, shape):
    tifffile.imwrite("a.tif", stack := np.resize(GREY, shape), photometric="minisblack", metadata={"axes": "ZYX"})
    in_pieces("filter a.tif -k identity -o b.tif")
    assert_array_equal(tifffile.imread("b.tif"), stack)
