"""A picture as a kernel."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import convlens as cl

pytestmark = pytest.mark.usefixtures("shell")

RANDOM = np.random.default_rng(9)
PSF = RANDOM.integers(1, 250, (5, 7), np.uint8)


@pytest.mark.parametrize("name", ["psf.png", "psf.tif", "psf.pgm", "psf.zarr"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_the_values_are_as_stored(name, dtype):
    cl.imwrite(name, PSF.astype(dtype))
    assert_array_equal(cl.kernel(name), PSF.astype(float), strict=True)


def test_grey_that_was_saved_as_opaque_colours():
    cl.imwrite("psf.png", np.dstack([PSF] * 3 + [np.full_like(PSF, 255)]))
    assert_array_equal(cl.kernel("psf.png"), PSF)


def test_fits_gives_its_physical_values_in_the_order_of_its_rows():
    fits = pytest.importorskip("astropy.io.fits")
    unit = fits.PrimaryHDU(PSF / 4 + 10)
    unit.scale("int16", bscale=0.25, bzero=10)
    unit.writeto("psf.fits.gz")
    assert_array_equal(cl.kernel("psf.fits.gz"), PSF / 4 + 10)


def test_a_calibration_is_applied():
    tifffile.imwrite("psf.tif", PSF + np.uint16(32760), imagej=True, metadata={"cf": 0, "c0": -32768.0, "c1": 1.0})
    assert_array_equal(cl.kernel("psf.tif"), PSF - 8.0)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("shape", [(3, 3, 3), (4, 6, 6), (5, 3, 3), (3, 9, 9), (2, 3, 5), (7, 5, 5)])
def test_a_stack_is_one_3d_kernel_however_tifffile_tags_it(shape, shell):
    psf, point = RANDOM.random(shape, np.float32), np.zeros((15, 20, 21), np.float32)
    point[7, 9, 9] = 1
    tifffile.imwrite("psf.tif", psf)
    tifffile.imwrite("point.tif", point)
    assert_array_equal(cl.kernel("psf.tif"), psf)
    shell.ok("filter point.tif -k psf.tif --flip --normalize -o seen.tif")
    assert_allclose(tifffile.imread("seen.tif"), ndimage.convolve(point, psf / psf.sum()), atol=1e-6)
    assert "x".join(map(str, shape)) + " along z, y and x" in shell.ok("kernels psf.tif")
    assert "`convlens filter` runs it" in shell.refused("maps point.tif --page 0 -k psf.tif")


def test_what_a_point_spread_function_needs_is_said(shell):
    cl.imwrite("psf.png", PSF)
    np.save("a.npy", np.ones((9, 9)))
    said = shell.ok("filter a.npy -k psf.png -o b.npy")
    assert f"sums to {PSF.sum()}" in said
    assert "--normalize keeps it" in said
    assert said.endswith("pass --flip\n")
    for line, is_off_centre in (([0, 2, 9, 2], True), ([1, 8, 9, 1], False), ([1, 2, 9, 2, 1], False)):
        cl.imwrite("psf.png", np.outer(line, line).astype(np.uint8))
        assert ("half a pixel" in shell.ok("filter a.npy -k psf.png --normalize --flip -o b.npy")) == is_off_centre


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (RANDOM.integers(0, 255, (5, 7, 3), np.uint8), {}, "has 3 channels"),
        (RANDOM.integers(0, 255, (5, 7, 2), np.uint8), {}, "transparent pixels"),
        (np.array([[1, np.nan]]), {}, "must be finite"),
        (np.ones((2, 5, 6, 6)), {"axes": "tzyx"}, "its axes are t, z, y, x"),
    ],
)
def test_what_is_no_kernel(array, options, message):
    cl.imwrite("psf.tif", array, **options)
    with pytest.raises(ValueError, match=f"^psf.tif: .*{message}"):
        cl.kernel("psf.tif")
