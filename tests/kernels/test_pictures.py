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


@pytest.mark.parametrize(
    "line",
    [
        "filter {} --flip",
        "filter {}",
        "filter {} --padding valid --dilation 2",
        "filter {} -k box:3 {} --flip --padding full",
        "filter {} --flip --stride 2",
        "maps {} --flip --padding same",
    ],
)
@pytest.mark.parametrize("profile", [[0, 0, 3, 9, 3, 0], [0, 1, 8, 8, 1, 0], [0, 3, 9, 3, 0]])
def test_a_star_keeps_its_coordinates_wherever_the_psf_is_centred(line, profile, shell):
    fits = pytest.importorskip("astropy.io.fits")
    star = np.zeros((25, 30, 31), np.float32)
    star[11:13, 14:16, 15:17] = 1
    cards = {f"CRPIX{axis}": centre for axis, centre in enumerate((16.5, 15.5, 12.5), 1)}
    psf = np.outer(profile, [0, 2, 9, 2]).astype(np.float32)
    if line.startswith("maps"):
        star = star[11]
        del cards["CRPIX3"]
    else:
        psf = np.multiply.outer(profile, psf)
    fits.writeto("star.fits", star, fits.Header(cards))
    fits.writeto("psf.fits", psf)
    if "stride" in line:
        line += " -k box:2x2x2"  # so that every second sample still has the centroid of all
    shell.ok(line.format(*["-k psf.fits"] * 2) + " star.fits --border constant -o seen.fits")
    seen, header = fits.getdata("seen.fits", header=True)
    centroid = np.array(ndimage.center_of_mass(seen.astype(float)))[::-1] + 1
    assert_allclose(centroid[: star.ndim], [header[key] for key in cards], atol=1e-4)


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
