import json
import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import convlens as cl

BOX = np.full((3, 3), 1 / 9)
PAIR = [[0.5, 0.5]]


@pytest.fixture(params=[False, True], ids=["in memory", "lazy"])
def filtered(request):
    """`filter2d`, which for a Dask-backed array must compute nothing."""

    def call(array, kernel, **options):
        if not request.param:
            return cl.filter2d(array, kernel, **options)
        lazy = array.chunk(3)
        with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
            result = cl.filter2d(lazy, kernel, **options)
        assert isinstance(result.data, da.Array)
        return result.compute()

    return call


def scene():
    pixels = np.random.default_rng(0).random((2, 9, 11), np.float32)
    coords = {"band": ["red", "nir"], "y": 90 - 10.0 * np.arange(9), "x": ("x", np.arange(11) * 2, {"units": "m"})}
    return xr.DataArray(pixels, coords, ("band", "y", "x"), "light", {"units": "W"}).assign_coords(run=7)


def row(values, **attributes):
    return xr.DataArray(np.asarray(values)[np.newaxis], dims=("y", "x"), attrs=attributes)


def along_x(labels, **attributes):
    return row(np.zeros(len(labels))).assign_coords(label=("x", labels, attributes))


def test_labels_are_kept(filtered):
    array = scene()
    xr.testing.assert_allclose(
        result := filtered(array, BOX), array.copy(data=cl.filter2d(array.data, BOX, channel_axis=0))
    )
    xr.testing.assert_identical(result, array.copy(data=result.data))
    assert filtered(array.rename(None), BOX).name is None


def test_the_input_is_left_alone():
    array = scene().assign_coords(spatial_ref=((), 0, {"GeoTransform": "0 2 0 95 0 -10"}))
    array.attrs["_FillValue"] = array.data[0, 0, 0]
    array.x.attrs["bounds"] = "x_bounds"
    before = array.copy(deep=True)
    for strides in (1, 2):
        result = cl.filter2d(array, BOX, strides=strides)
        result.attrs["new"] = result.x.attrs["new"] = result.band.attrs["new"] = 1
    xr.testing.assert_identical(array, before)


def test_channel_axis_by_name(filtered):
    array = scene().rename(band="a", y="b", x="c")
    result = filtered(array, [[1, 2, 3]], channel_axis="b", padding="valid")
    assert_allclose(result, cl.filter2d(array.data, [[1, 2, 3]], channel_axis=1, padding="valid"), rtol=1e-6)
    assert_array_equal(result.c, array.c[1:-1])
    with pytest.raises(ValueError, match="no dimension 'band'; it has 'a', 'b', 'c'"):
        filtered(array, BOX, channel_axis="band")
    with pytest.raises(ValueError, match="filternd"):
        filtered(array[0], BOX, channel_axis="b")


def test_a_coordinate_is_the_mean_of_its_window():
    rng = np.random.default_rng(1)
    y, x = np.indices((13, 14)) * 1.0
    array = xr.DataArray(y, {"y": y[:, 0], "x": x[0], "slant": (("x", "y"), (2 * y - 3 * x).T)}, ("y", "x"))
    for _ in range(40):
        taps, strides, dilations = rng.integers(1, 4, (3, 2))
        padding = [*("valid", "same", "full"), rng.integers(0, 5, (2, 2))][rng.integers(4)]
        kernel, options = np.ones(taps) / taps.prod(), {"strides": strides, "dilations": dilations}
        result = cl.filter2d(array, kernel, padding=padding, **options)
        pads = cl.explain(cl.filter2d, array, kernel, padding=padding, **options).padding
        extended = (np.pad(each, pads, "reflect", reflect_type="odd") for each in (y, x))
        down, across = (cl.filter2d(each, kernel, padding="valid", **options) for each in extended)
        assert_allclose(result.y, down[:, 0], atol=1e-12)
        assert_allclose(result.x, across[0], atol=1e-12)
        assert_allclose(result.slant.T, 2 * down - 3 * across, atol=1e-12)
        assert set(result.indexes) == {"y", "x"}


@pytest.mark.parametrize(
    "labels",
    [np.array(list("abcde")), np.int8([1, 2, 4, 8, 16]), 2**62 + np.arange(5), np.array([0.1, np.nan, 3, 4, 9])],
)
def test_whole_positions_keep_their_labels(filtered, labels):
    found = filtered(along_x(labels), [[1, 1, 1]], padding="valid", strides=2).label
    assert found.dtype == labels.dtype
    assert_array_equal(found, labels[1::2])


def days(*texts, unit="s"):
    return np.array([f"2024-{text}" if text else "NaT" for text in texts], f"M8[{unit}]")


@pytest.mark.parametrize(
    ("labels", "between", "extended"),
    [
        (np.float32([1, 2, 6]), np.float32([1.5, 4]), np.float32([0, 1, 2, 6, 10])),
        (np.array([1, np.nan, 6]), np.full(2, np.nan), np.array([np.nan, 1, np.nan, 6, np.nan])),
        (np.int16([10, 20, 40]), np.int16([15, 30]), np.int16([0, 10, 20, 40, 60])),
        (np.uint8([3, 2, 0]), np.array([2.5, 1]), np.array([4.0, 3, 2, 0, -2])),
        (2**62 + np.array([1, 3, 5]), 2**62 + np.array([2, 4]), 2**62 + np.array([-1, 1, 3, 5, 7])),
        (days("02-28", "02-29"), days("02-28T12"), days("02-27", "02-28", "02-29", "03-01")),
        (days("01-02", "", unit="ns"), days("", unit="ns"), days("", "01-02", "", "", unit="ns")),
        (np.array([0, 1], "m8[s]"), np.array([500], "m8[ms]"), np.array([-1, 0, 1, 2], "m8[s]")),
    ],
)
def test_other_positions_lie_on_a_line(labels, between, extended):
    array = along_x(labels, note="kept")
    for kernel, padding, expected in ((PAIR, "valid", between), ([[1, 1, 1]], "full", extended)):
        found = cl.filter2d(array, kernel, padding=padding).label
        assert (found.dtype, found.attrs) == (expected.dtype, {"note": "kept"})
        assert_array_equal(found, expected)
        lazy = cl.filter2d(array.chunk(2), kernel, padding=padding).label
        assert isinstance(lazy.data, da.Array)
        assert_array_equal(lazy, expected.astype(lazy.dtype))


def test_a_time_zone_is_kept():
    times = pd.date_range("2024-03-31", periods=2, freq="4h", tz="Europe/Paris")
    found = cl.filter2d(row([1, 2]).assign_coords(x=times), PAIR, padding="valid").indexes["x"]
    assert (found[0], found.tz) == (times[0] + pd.Timedelta("2h"), times.tz)


@pytest.mark.parametrize(
    ("name", "attributes", "labels", "expected"),
    [
        ("lon", {}, [176, 179, -178, -175], [177.5, -179.5, -176.5]),
        ("XLONG", {}, [-176.0, -179, 178, 175], [-177.5, 179.5, 176.5]),
        ("xc", {"units": "degrees_east"}, [356.0, 359, 2, 5], [357.5, 0.5, 3.5]),
        ("xc", {"standard_name": "longitude"}, [359.0, 1], [0]),
        ("lon", {"units": "m"}, [0.0, 1000], [500]),
        ("along", {}, [0.0, 1000], [500]),
    ],
)
def test_longitudes_go_the_short_way_round(filtered, name, attributes, labels, expected):
    grid = np.array([labels, labels])
    array = xr.DataArray(grid * 0.0, {name: (("y", "x"), grid, attributes)}, ("y", "x"))
    assert_allclose(filtered(array, np.ones((2, 2)), padding="valid")[name], [expected])


def test_the_longitudes_of_a_globe_stay_in_order():
    globe = row(np.zeros(4)).rename(x="lon").assign_coords(lon=[0, 90, 180, 270])
    assert_array_equal(cl.filter2d(globe, [1, 1, 1], padding="full", border="wrap").lon, np.arange(-90, 361, 90))


def test_a_missing_label_is_no_number(filtered):
    found = filtered(along_x([1.0, 2, -999], _FillValue=-999), PAIR, padding="valid").label
    assert_array_equal(found, [1.5, np.nan])


def test_labels_that_cannot_be_placed_are_dropped():
    array = row([1, 2]).assign_coords(x=["a", "b"], good=("x", [True, False]), y=[5], run=3)
    array = array.assign_coords(late=("x", np.array(["2000", "2200"], "M8[ns]")), kind=("x", pd.Categorical([1, 2])))
    assert set(cl.filter2d(array, BOX, padding="full").coords) == {"run"}


def test_a_multi_index_is_sliced_or_dropped():
    array = xr.DataArray(np.ones((1, 2, 3)), {"a": [1, 2], "b": [3, 4, 5]}, ("y", "a", "b")).stack(x=("a", "b"))
    assert cl.filter2d(array, [1, 1, 1], padding="valid").indexes["x"].equals(array.indexes["x"][1:-1])
    assert not cl.filter2d(array, PAIR).coords


@pytest.mark.parametrize(
    ("dtype", "bad", "attributes"),
    [
        ("int16", -9999, {"_FillValue": -9999}),
        ("float32", 1e20, {"missing_value": 1e20}),
        ("float64", -2, {"_FillValue": np.nan, "missing_value": np.array([-1, -2])}),
        ("uint8", 0, {"nodata": 0, "_FillValue": -9999, "missing_value": "n/a"}),
        ("int16", 101, {"valid_range": "0, 100"}),
        ("float32", -1, {"valid_min": 0.0, "valid_max": 1e300}),
        ("complex64", 0, {"_FillValue": 0.0}),
        ("int8", -1, {"_Unsigned": "true", "_FillValue": np.int8(-1)}),
    ],
)
def test_missing_stays_missing(filtered, dtype, bad, attributes):
    array = row(np.array([2, 4, bad, 8, 10], dtype), units="K", **attributes)
    result = filtered(array, PAIR, padding="valid")
    assert type(result.data) is np.ndarray
    assert_array_equal(result, [[3, np.nan, np.nan, 9]])
    assert result.attrs == {"units": "K"}
    assert_array_equal(filtered(array, PAIR, padding="valid", nan="interpolate"), [[3, 4, 8, 9]])


def test_an_integer_result_has_the_marker_where_it_is_missing_and_nowhere_else(filtered):
    result = filtered(row(np.uint8([5, 5, 9, 0]), _FillValue=0), [-1, 1], padding="valid", dtype="int16")
    assert_array_equal(result, [[1, 4, 0]])
    assert result.attrs["_FillValue"].dtype == result.dtype == np.int16
    assert_array_equal(filtered(row([2, 4], _FillValue=-9), PAIR, padding="valid", dtype="uint8"), [[3]])
    with pytest.raises(ValueError, match="missing pixels, and uint8"):
        filtered(row([2, -9], _FillValue=-9), PAIR, dtype="uint8")


def test_out_receives_the_result():
    out = np.empty((1, 2), np.int16)
    result = cl.filter2d(row([2, 4, -9], _FillValue=-9), PAIR, padding="valid", out=out)
    assert_array_equal(out, [[3, -9]])
    assert np.shares_memory(result.data, out)


def packed():
    pixels = np.random.default_rng(2).integers(-3000, 3001, (8, 8), np.int16)
    pixels[0, :4] = -32768, 3001, 3000, -3000
    attributes = {"scale_factor": np.float32(0.01), "add_offset": np.float32(273.15), "_FillValue": np.int16(-32768)}
    attributes |= {"valid_range": np.int16([-3000, 3000]), "actual_range": [243, 303], "STATISTICS_MEAN": 3}
    return xr.DataArray(pixels, dims=("y", "x"), name="t", attrs=attributes)


def decoded(array):
    return xr.decode_cf(array.to_dataset()).t


@pytest.mark.parametrize("kernel", [BOX, 900 * BOX, cl.kernel("sobel:x"), cl.kernels.Separable([1, 2], [3, 1])])
def test_packed_pixels_give_the_sums_of_their_measurements(filtered, kernel, tmp_path):
    array = packed()
    expected = cl.filter2d(np.where(abs(array.data * 1.0) > 3000, np.nan, array.data * 0.01 + 273.15), kernel)
    for number, given in enumerate((array, decoded(array))):
        filtered(given, kernel).to_zarr(tmp_path / f"{number}.zarr", consolidated=False)
        saved = xr.open_zarr(tmp_path / f"{number}.zarr", consolidated=False).t
        assert_allclose(saved, expected, atol=1e-3 * np.abs(kernel).sum())
        assert not saved.attrs


def test_a_blur_leaves_the_packing_as_it_is():
    array = packed()
    assert cl.filter2d(array, cl.kernel("gaussian:1.3")).add_offset is array.add_offset


def test_limits_in_floats_are_measurements():
    array = packed()
    array.attrs["valid_range"] = np.float32([243.15, 303.15])
    for given in (array, decoded(array)):
        assert np.isnan(cl.filter2d(given, [1])).sum() == 2


def test_limits_of_a_packing_that_is_lost_hide_nothing():
    array = row([280.0, 290], valid_range=np.uint16([7500, 65535]))
    assert_array_equal(cl.filter2d(array, PAIR, padding="valid"), [[285]])


@pytest.mark.parametrize("dims", [("y", "x"), ("x", "y")])
@pytest.mark.parametrize("options", [{}, {"strides": (2, 3)}, {"padding": "valid"}, {"padding": "full", "strides": 2}])
def test_a_transform_agrees_with_the_coordinates(dims, options):
    def on_map(transform, row, column):
        return np.tensordot(np.reshape(transform[:6], (2, 3)), [column, row, np.ones_like(row)], 1)

    transform = (10, 1, 500, 2, -20, 900, 0, 0, 1)
    east, north = on_map(transform, *np.indices((9, 11)) + 0.5)
    points = json.dumps({"features": [{"properties": {"row": 3, "col": 4}}]})
    coords = {"east": (("y", "x"), east), "north": (("y", "x"), north)}
    coords["crs"] = ((), 0, {"GeoTransform": "500 10 1 900 2 -20", "gcps": points})
    array = xr.DataArray(east, coords, ("y", "x"), attrs={"transform": transform}).transpose(*dims)
    array.encoding["grid_mapping"] = "crs"

    result = cl.filter2d(array, np.ones((3, 4)), **options).transpose("y", "x")
    c, a, b, f, d, e = map(float, result.crs.GeoTransform.split())
    assert result.attrs["transform"] == (a, b, c, d, e, f, 0, 0, 1)
    assert_allclose(on_map((a, b, c, d, e, f), *np.indices(result.shape) + 0.5), [result.east, result.north])
    point = json.loads(result.crs.gcps)["features"][0]["properties"]
    assert_allclose(on_map((a, b, c, d, e, f), point["row"], point["col"]), on_map(transform, 3, 4))
    assert result.encoding == {"grid_mapping": "crs"}


def test_what_cannot_follow_a_stride_is_dropped():
    array = row([1, 2, 3], GeoTransform="unknown", gcps="{}", rpcs="{}", res=(10, 10), transform="log")
    assert cl.filter2d(array, [1]).attrs == array.attrs
    assert cl.filter2d(array, [1], strides=2).attrs == {"transform": "log"}


@pytest.mark.parametrize("chunks", [None, 3])
@pytest.mark.parametrize(
    "axes", [("x", "time", "z"), [3, "time", -3], np.array([3, 0, 1]), np.array(["x", "time", "z"])]
)
def test_filternd_takes_axes_by_name_or_number(chunks, axes):
    pixels = np.random.default_rng(3).integers(0, 50, (6, 5, 2, 7))
    times = pd.date_range("2024", periods=6)
    coords = {"time": times, "z": [0, 1, 2, 4, 8], "y": ["a", "b"], "x": np.arange(7)}
    array = xr.DataArray(pixels, coords, tuple(coords), "cells", {"_FillValue": 0})
    array = array.chunk(chunks) if chunks else array
    kernel = cl.kernels.box((3, 2, 3))
    options = {"padding": ("full", "valid", (1, 0)), "strides": (2, 1, 1), "nan": "interpolate"}
    expected = xr.DataArray(
        cl.filternd(np.where(pixels, pixels, np.nan), kernel, axes=(3, 0, 1), **options),
        {"time": times[:-1] + pd.Timedelta("12h"), "z": [0, 1, 2, 4], "y": ["a", "b"], "x": [-1, 1, 3, 5, 7]},
        tuple(coords),
    )
    result = cl.filternd(array, kernel, axes=axes, **options)
    assert (result.name, result.chunks is None) == ("cells", chunks is None)
    xr.testing.assert_allclose(result, expected)
    assert cl.explain(cl.filternd, array, kernel, axes=axes, **options).output_shape == expected.shape


def test_filternd_along_one_axis_or_the_last_ones():
    array = scene()
    for axes in ("y", ["y"], 1):
        xr.testing.assert_identical(cl.filternd(array, [0, 1, 0], axes=axes, padding="valid"), array[:, 1:-1])
    xr.testing.assert_identical(cl.filternd(array, [[1]], strides=2), array[:, ::2, ::2])
    xr.testing.assert_identical(
        cl.filternd(array[0, 0], [1j], strides=2), (array[0, 0, ::2] * 1j).assign_attrs(units="W")
    )


@pytest.mark.parametrize(
    ("axes", "message"), [(("y", "z"), "no dimension 'z'"), (("y", 1), "axes"), ("y", "kernel"), ((0, 3), "axes")]
)
def test_bad_axes(axes, message):
    with pytest.raises(ValueError, match=message):
        cl.filternd(scene(), BOX, axes=axes)


@pytest.mark.parametrize("chunks", [None, 4])
def test_explain(chunks):
    array = scene().chunk(chunks) if chunks else scene()
    for options in ({}, {"channel_axis": "band"}):
        assert cl.explain(cl.filter2d, array, BOX, padding="valid", **options).output_shape == (2, 7, 9)


def test_a_dataset_is_refused():
    with pytest.raises(TypeError, match=r"a Dataset holds several arrays; .*dataset\['light'\]"):
        cl.filter2d(scene().to_dataset(), BOX)


def test_xarray_is_never_imported():
    script = "import sys, convlens; convlens.filter2d([[1]], [1]); assert 'xarray' not in sys.modules"
    subprocess.check_call([sys.executable, "-c", script])


@pytest.mark.parametrize("function", [cl.filter2d, cl.filternd])
def test_a_kernel_with_named_dimensions_never_slides_along_others(function):
    array = xr.DataArray(np.ones((6, 8)), dims=("y", "x"))
    kernel = xr.DataArray(np.ones((1, 3)), dims=("x", "y"))
    for misplaced in (kernel, kernel[0]):
        with pytest.raises(ValueError, match="kernel's dimensions"):
            function(array, misplaced)
    assert function(array, kernel.T, padding="valid").shape == (4, 8)
    assert cl.filternd(array, kernel, axes=kernel.dims, padding="valid").shape == (4, 8)
    assert function(xr.DataArray(array.values), xr.DataArray(np.ones(3)), padding="valid").shape == (6, 6)
