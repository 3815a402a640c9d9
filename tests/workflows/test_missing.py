"""Missing pixels stay missing, however a file declares them."""

from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from convlens import filter2d, filter_file, imread, kernel
from convlens.images.picture import full_scale
from convlens.images.reading import open_pages, read_picture


def nodata_tag(text):
    return [(42113, "s", 0, text)]


def as_numbers(shell, source):
    shell.ok(f"filter {source} -k 1 -o numbers.npy")
    return np.load("numbers.npy")


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "encoding",
    [
        {"dtype": "int16", "_FillValue": -32768, "scale_factor": 0.01, "add_offset": 273.15},
        {"dtype": "uint8", "_FillValue": 0, "scale_factor": 2.0},
        {"dtype": "float32", "_FillValue": -9999.0},
        {"dtype": "float32", "_FillValue": None, "missing_value": 1e20},
    ],
    ids=str,
)
def test_a_cf_array(shell, version, encoding):
    kelvin = np.full((2, 6, 7), 282.0)
    kelvin[0, 2, 3] = nan
    sea = xr.Dataset({"sst": (("time", "lat", "lon"), kelvin, {"units": "K", "long_name": "sea"})})
    sea.to_zarr("a.zarr", zarr_format=version, encoding={"sst": encoding}, consolidated=False)
    assert_array_equal(np.isnan(as_numbers(shell, "a.zarr/sst")), np.isnan(kelvin))
    zarr.open_group("b.zarr")
    shell.ok("filter a.zarr/sst -k box --nan interpolate -o b.zarr/filled.zarr")
    shell.ok("filter a.zarr/sst -k 0.5 --dtype float32 -o b.zarr/half.zarr")
    results = xr.open_zarr("b.zarr", consolidated=False)
    assert_allclose(results["filled.zarr"], 282, rtol=1e-6)
    assert_allclose(results["half.zarr"], kelvin / 2, rtol=1e-6)
    assert results["filled.zarr"].attrs.items() >= {("units", "K"), ("long_name", "sea")}


@pytest.mark.parametrize(
    ("dtype", "attributes"),
    [
        ("int16", {"missing_value": [-1, 120]}),
        ("int16", {"_FillValue": -1, "missing_value": 120}),
        ("int16", {"valid_range": [0, 100]}),
        ("int16", {"valid_range": [1.0, 50.0], "scale_factor": 0.5}),
        ("int16", {"valid_range": "0, 100"}),
        ("float32", {"valid_min": 0, "valid_max": 100}),
        ("int8", {"_Unsigned": "true", "_FillValue": -1, "valid_max": 100}),
    ],
)
def test_cfs_other_ways(shell, dtype, attributes):
    zarr.create_array("a.zarr", data=np.array([[-1, 5, 120, 100]], dtype), attributes=attributes)
    assert_array_equal(as_numbers(shell, "a.zarr"), [[nan, 5, nan, 100]])


def test_zarrs_default_fill_value_is_a_number(shell):
    zarr.open_group("a.zarr", zarr_format=2).create_array(
        "v", data=np.eye(2), attributes={"_ARRAY_DIMENSIONS": ["y", "x"]}
    )
    assert_array_equal(as_numbers(shell, "a.zarr/v"), np.eye(2))


def test_lerc_with_a_mask_for_each_band(shell):
    bands = np.ones((3, 16, 16), np.float32) * np.float32([1, 2, 3])[:, None, None]
    bands[1, 4, 4] = nan
    tile = imagecodecs.lerc_encode(np.nan_to_num(bands), masks=~np.isnan(bands), planar=True)
    tifffile.imwrite(
        "a.tif", iter([tile]), shape=(16, 16, 3), dtype="f4", photometric="rgb", tile=(16, 16), compression="lerc"
    )
    assert_array_equal(imread("a.tif"), np.moveaxis(bands, 0, 2))


@pytest.mark.parametrize(("dtype", "nodata"), [("float32", "nan"), ("float32", None), ("int16", "-9"), ("int16", None)])
@pytest.mark.parametrize("samples", [1, 3])
def test_lercs_validity_mask(shell, in_pieces, dtype, nodata, samples):
    values, valid = np.full((16, 16, samples), 5, dtype).squeeze(), np.ones((16, 16), bool)
    valid[4, 4] = False
    tiles = [imagecodecs.lerc_encode(values, masks=valid), imagecodecs.lerc_encode(values)]
    options = {"tile": (16, 16), "compression": "lerc", "extratags": nodata_tag(nodata) if nodata else []}
    tifffile.imwrite("a.tif", iter(tiles), shape=(16, 32, *values.shape[2:]), dtype=dtype, **options)
    expected = np.full((16, 32, *values.shape[2:]), 5.0)
    expected[4, 4] = nan
    assert_array_equal(as_numbers(shell, "a.tif"), expected)
    in_pieces("filter a.tif -k 1 -o b.npy")
    assert_array_equal(np.load("b.npy"), expected)


@pytest.mark.parametrize(
    ("dtype", "text"),
    [
        *(("float32", text) for text in ("-3.4028234663852886e+38", "-3.40282e+38", "-1.#INF", "1.#QNAN", "-9999,5")),
        ("float64", "-1.#IND00000e+000"),
        ("int16", "-9999.0"),
    ],
)
def test_a_tile_that_is_left_out_has_no_data(shell, in_pieces, dtype, text):
    tiles = iter([np.ones((16, 16), dtype), None])
    tifffile.imwrite("a.tif", tiles, shape=(16, 32), dtype=dtype, tile=(16, 16), extratags=nodata_tag(text))
    expected = np.tile(np.repeat([1, nan], 16), (16, 1))
    assert_array_equal(as_numbers(shell, "a.tif"), expected)
    in_pieces("filter a.tif -k 1 -o b.npy")
    assert_array_equal(np.load("b.npy"), expected)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_mask_beside_the_file(shell, in_pieces, compression):
    tifffile.imwrite("a.tif", np.uint8([[9, 5]]))
    tifffile.imwrite("a.tif.msk", np.uint8([[0, 255]]), compression=compression)
    assert_array_equal(as_numbers(shell, "a.tif"), [[nan, 5]])
    in_pieces("filter a.tif -k 1 -o b.tif")
    assert imread("b.tif").tolist() == [[None, 5]]


def test_a_no_data_value_beside_the_file(shell):
    tifffile.imwrite("a.tif", np.uint8([[9, 5]]))
    band = '<PAMRasterBand band="1"><NoDataValue>9.00000000000000E+00</NoDataValue><Scale>0.5</Scale></PAMRasterBand>'
    Path("a.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    assert "0.5 * value" in shell.ok("filter a.tif -k 1 -o b.npy")
    assert_array_equal(np.load("b.npy"), [[nan, 5]])


def write_sidecar(values, metadata=""):
    bands = (
        f'<PAMRasterBand band="{band}"><NoDataValue>{value}</NoDataValue></PAMRasterBand>'
        for band, value in values.items()
    )
    Path("a.tif.aux.xml").write_text(f"<PAMDataset>{metadata}{''.join(bands)}</PAMDataset>")


def test_a_no_data_value_beside_the_file_overrides_its_own(shell):
    tifffile.imwrite("a.tif", np.uint8([[9, 5]]), extratags=nodata_tag("9"))
    write_sidecar({1: 5})
    assert_array_equal(as_numbers(shell, "a.tif"), [[9, nan]])


@pytest.mark.parametrize(
    ("values", "metadata", "missing"),
    [
        ({1: 1, 2: 2}, "", [True, True, False]),
        ({2: 2}, "", [False, True, False]),
        ({}, '<Metadata><MDI key="NODATA_VALUES">2 1</MDI></Metadata>', [False, False, True]),
    ],
)
def test_each_band_has_its_own_no_data_value(shell, values, metadata, missing):
    pixels = np.uint8([[[1, 7], [7, 2], [2, 1]]])
    tifffile.imwrite("a.tif", pixels, photometric="minisblack", planarconfig="contig")
    write_sidecar(values, metadata)
    assert_array_equal(as_numbers(shell, "a.tif"), np.where(np.array(missing)[:, None], nan, pixels))
    with open_pages("a.tif") as pages:
        raster = pages.raster(0)
        assert raster.header.missing is not None
        assert raster.whole().missing.tolist() == [missing]


def test_alpha_needs_no_no_data_value_of_its_own(shell):
    tifffile.imwrite("a.tif", np.ones((2, 2, 4), np.uint8), photometric="rgb")
    write_sidecar({1: 0, 2: "0.0", 3: 0})
    assert read_picture("a.tif").nodata == 0


@pytest.mark.parametrize("options", ["", "--channel 0"])
def test_a_transparent_measurement_makes_no_edge(shell, options):
    pixels = np.uint16([[[0, 0], [100, 65535], [120, 65535]]])
    pixel_size = [(33550, "d", 3, (1, 1, 0))]
    tifffile.imwrite("a.tif", pixels, photometric="minisblack", extrasamples=["unassalpha"], extratags=pixel_size)
    shell.ok(f'maps a.tif -k "-1 1" --units stored {options} -o b.npy')
    assert_array_equal(np.load("b.npy").ravel(), [nan, 20])


def write_with_alpha(values, alpha, tags=()):
    extratags = [(33550, "d", 3, (1, 1, 0)), *tags]
    pixels = np.dstack([values, alpha]).astype(values.dtype)
    tifffile.imwrite("a.tif", pixels, photometric="minisblack", extrasamples=["unassalpha"], extratags=extratags)


def write_with_gaps(way, values, gaps):
    if way.startswith("alpha"):
        tags = nodata_tag(way.partition(" and no-data ")[2]) if way != "alpha" else []
        write_with_alpha(values, np.where(gaps, 0, 65535), tags)
    elif way == "no-data":
        tifffile.imwrite("a.tif", np.where(gaps, 7, values), extratags=nodata_tag("7"))
    else:
        with tifffile.TiffWriter("a.tif") as tiff:
            tiff.write(values, metadata=None, extratags=[(33550, "d", 3, (1, 1, 0))])
            tiff.write(~gaps, photometric="mask", subfiletype=4, metadata=None)


@pytest.mark.parametrize("way", ["alpha", "alpha and no-data 7", "alpha and no-data -9999", "no-data", "mask"])
@pytest.mark.parametrize(
    ("weights", "options"),
    [
        ("box", {}),
        ("-1 3 0; 0 0 -1", {}),
        ("-1 1", {}),
        ("box", {"nan": "interpolate"}),
        ("-1 4 -1; 0 1 0", {"nan": "interpolate", "border": "constant", "fill": nan, "padding": "full"}),
        ("1 2; 0 1", {"nan": "preserve", "flip": True}),
        ("sharpen", {"nan": "preserve", "strides": 2, "padding": "full"}),
    ],
    ids=str,
)
def test_every_nan_rule_with_every_kind_of_gap(shell, small_pieces, way, weights, options):
    random = np.random.default_rng(1)
    values, gaps = random.integers(1000, 1100, (40, 70), np.uint16), random.random((40, 70)) < 0.02
    gaps[5:12, 30:36], gaps[20:] = True, False
    write_with_gaps(way, values, gaps)
    expected = filter2d(np.where(gaps, nan, values), kernel(weights), **options)
    filter_file("a.tif", "whole.tif", weights, **options)
    with small_pieces():
        filter_file("a.tif", "pieces.tif", weights, **options)
    for name in ("whole.tif", "pieces.tif"):
        result = read_picture(name)
        is_missing = np.isnan(imread(name, gray=True))
        assert_array_equal(is_missing, np.isnan(expected))
        assert_allclose(result.planes[~is_missing, 0], expected[~is_missing], atol=0.51)
        if result.alpha:
            assert_array_equal(result.planes[..., 1], np.where(is_missing, 0, full_scale(result.pixels.dtype)))


def test_signed_weights_may_preserve_a_gap(shell):
    write_with_alpha(np.uint8([[50, 50, 0, 50, 50]]), [[255, 255, 0, 255, 255]])
    shell.ok('filter a.tif -k "-1 4 -1" --nan preserve -o b.tif')
    assert imread("b.tif").tolist() == [[[100, 255], [100, 255], [0, 0], [100, 255], [100, 255]]]


def test_a_gradient_sees_no_edge_at_a_transparent_measurement(shell):
    write_with_alpha(np.uint16([[0, 100, 100, 100]] * 3), [[0, 65535, 65535, 65535]] * 3)
    shell.ok("filter a.tif -k sobel --padding valid -o b.npy")
    assert_array_equal(np.load("b.npy"), [[[nan, 0], [0, 65535]]])


@pytest.mark.parametrize(("rule", "middle"), [("interpolate", [25, 100]), ("preserve", [0, 0])])
def test_partly_transparent_measurements_are_still_weighted(shell, rule, middle):
    write_with_alpha(np.uint8([[10, 99, 30]]), [[50, 0, 150]])
    shell.ok(f'filter a.tif -k "[1 1 1] / 3" --padding valid --nan {rule} -o b.tif')
    assert imread("b.tif").tolist() == [[middle]]


def test_gdals_colour_of_no_data(shell):
    notes = '<GDALMetadata><Item name="NODATA_VALUES">0 0 9</Item></GDALMetadata>'
    tifffile.imwrite("a.tif", np.uint8([[[0, 0, 9], [0, 1, 9]]]), extratags=[(42112, "s", 0, notes)])
    shell.ok("filter a.tif -k 2 -o b.tif")
    assert imread("b.tif").tolist() == [[[None] * 3, [0, 2, 18]]]


@pytest.mark.parametrize("command", ["maps", "filter --padding valid"])
def test_npy_holds_nan_for_no_data(shell, command):
    tifffile.imwrite("a.tif", np.uint8([[0, 0, 0, 50, 50, 50, 50]] * 3), extratags=nodata_tag("0"))
    shell.ok(f"{command} a.tif -k sobel:x -o b.npy")
    assert_allclose(np.load("b.npy").ravel(), [nan, nan, nan, 0, 0], atol=1e-7)


def test_bare_integers_cannot_hold_what_is_missing(shell):
    tifffile.imwrite("a.tif", np.uint8([[0, 50]]), extratags=nodata_tag("0"))
    assert "has missing pixels" in shell.refused("filter a.tif -k 1 --dtype uint8 -o b.npy")
    assert_allclose(imread("a.tif", gray=True), [[nan, 50 / 255]])
