"""FITS, against astropy's own reading of the pixels and of the world coordinates."""

import gzip
import io
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convlens as cl
from convlens import extras
from convlens.images.metadata.axes import AxesRequest
from convlens.images.reading import open_pages

fits = pytest.importorskip("astropy.io.fits")
wcs = pytest.importorskip("astropy.wcs")
pytestmark = pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")

SKY = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 30, "CRVAL2": 40, "CRPIX1": 9.5, "CRPIX2": 4}
CD = {"CD1_1": -2e-3, "CD1_2": 1e-3, "CD2_1": 1.5e-3, "CD2_2": 3e-3}
STEPS = {"CDELT1": -2e-3, "CDELT2": 3e-3}
SIP = {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 3, "B_ORDER": 2, "A_2_1": 1e-4, "B_0_2": 1e-2}
SIP |= {"AP_ORDER": 2, "BP_ORDER": 2, "AP_2_0": 1e-3, "BP_1_1": 1e-3}


@pytest.mark.parametrize("suffix", ["fits", "fits.gz", "fits.fz"])
@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_each_type_is_exact(dtype, suffix, noise):
    cl.imwrite(name := f"a.{suffix}", cube := noise(3, 5, 6, dtype=dtype), axes="zyx")
    for read in (
        fits.getdata(name),
        cl.imread(name, page="all"),
        cl.imread(io.BytesIO(Path(name).read_bytes()), page="all"),
    ):
        assert_array_equal(read, cube)
        assert read.dtype.name == cube.dtype.name
    assert_array_equal(cl.imread(name, page=1), cube[1])


@pytest.mark.parametrize("options", [{}, {"dtype": "float32"}, {"kernel": "laplacian"}, {"kernel": "1 1 1"}])
def test_scaled_values_and_blanks(options, either_way):
    stored = np.arange(72, dtype=np.int16).reshape(8, 9) ** 2
    stored[3, 4] = -99
    unit = fits.PrimaryHDU(stored)
    unit.header.update(BSCALE=0.5, BZERO=100, BLANK=-99, BUNIT="Jy", OBJECT="M 13", DATAMAX=1, HISTORY="flat-fielded")
    unit.writeto("a.fits", checksum=True)
    assert_array_equal(cl.imread("a.fits"), physical := fits.getdata("a.fits"))
    options = {"kernel": "box"} | options
    cl.filter_file("a.fits", "b.fits", **options)
    assert_allclose(fits.getdata("b.fits"), cl.filter2d(physical, cl.kernel(options["kernel"])), atol=0.26)
    header = fits.getheader("b.fits")
    assert [header["OBJECT"], header["BUNIT"], *header["HISTORY"]] == ["M 13", "Jy", "flat-fielded"]
    assert not {"CHECKSUM", "DATASUM", "DATAMAX"} & set(header)


@pytest.mark.parametrize("strides", [(1, 1), (2, 2), (2, 3)])
@pytest.mark.parametrize(
    "cards",
    [
        CD,
        STEPS,
        STEPS | {"CROTA2": 25},
        STEPS | {"PC1_2": 0.3, "PC2_1": -0.2},
        STEPS | {"PC001002": 0.3},
        CD | SIP,
        CD | {"CTYPE1A": "X", "CTYPE2A": "Y", "PC1_2A": 2, "CRVAL1A": 5},
    ],
)
def test_each_output_lies_at_its_windows_centre(cards, strides):
    fits.PrimaryHDU(np.ones((20, 30), "f4"), fits.Header(SKY | cards)).writeto("a.fits")
    cl.filter_file("a.fits", "b.fits", np.ones((4, 3)), strides=strides, padding="full")
    outputs = np.array([[0, 0], [7, 2], [3, 9]])
    centres = outputs * strides[::-1] - (1, 1.5)
    for key in " A" if "CTYPE1A" in cards else " ":
        old, new = (wcs.WCS(fits.getheader(name), key=key) for name in ("a.fits", "b.fits"))
        assert_allclose(new.all_pix2world(outputs, 0), old.all_pix2world(centres, 0), rtol=1e-12)
    if old.sip:
        assert_allclose(
            new.sip_foc2pix(outputs, 1) * strides[::-1] - new.wcs.crpix * strides[::-1],
            old.sip_foc2pix(outputs * strides[::-1], 1) - old.wcs.crpix,
        )


def test_a_table_of_distortions_moves_too(noise):
    system = wcs.WCS(fits.Header(SKY | CD))
    system.cpdis1, system.cpdis2 = (
        wcs.DistortionLookupTable(noise(5, 5, dtype="f4"), (1, 1), (0, 0), (8, 6)) for _ in "xy"
    )
    units = system.to_fits()
    units[0].data = np.ones((20, 30), "f4")
    units.writeto("a.fits")
    cl.filter_file("a.fits", "b.fits", "box", strides=(2, 3), padding="valid")
    with fits.open("b.fits") as units:
        assert_allclose(
            wcs.WCS(units[0].header, units).all_pix2world(4, 5, 0), system.all_pix2world(13, 11, 0), rtol=1e-9
        )


def test_a_radio_cube_is_a_volume_along_its_frequencies(noise, either_way):
    cards = SKY | CD | {"CTYPE3": "STOKES", "CD3_3": 1, "CTYPE4": "FREQ", "CRVAL4": 1e9, "CD4_4": 1e6}
    fits.PrimaryHDU(cube := noise(7, 2, 8, 9, dtype="f4"), fits.Header(cards)).writeto("a.fits")
    cl.filter_file("a.fits", "b.fits", np.ones((3, 1, 1)), strides=(2, 1, 1), padding="valid")
    assert_allclose(fits.getdata("b.fits"), cube[:5:2] + cube[1:6:2] + cube[2::2], atol=1e-5)
    old, new = (wcs.WCS(fits.getheader(name)) for name in ("a.fits", "b.fits"))
    assert_allclose(new.all_pix2world([[1, 1, 0, 2]], 0), old.all_pix2world([[1, 1, 0, 5]], 0), rtol=1e-12)


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
def test_a_page_picks_one_of_several_images(kind, noise, either_way):
    science, cube = noise(6, 7, dtype="i2"), noise(2, 6, 7, dtype="u2")
    table = fits.BinTableHDU.from_columns([fits.Column("a", "J", array=[1])])
    primary = fits.PrimaryHDU(header=fits.Header({"TELESCOP": "HST"}))
    fits.HDUList([primary, table, kind(science, name="SCI"), kind(cube, name="DQ")]).writeto("a.fits")
    assert_array_equal(cl.imread("a.fits"), science)
    assert_array_equal(cl.imread("a.fits", page=1), cube)
    with open_pages("a.fits", AxesRequest(page=1, alone=True)) as pages:
        assert pages.total == 2
    with pytest.raises(ValueError, match=r"^a\.fits: has no page 2; its images are 0 to 1"):
        cl.imread("a.fits", page=2)
    cl.filter_file("a.fits", "b.fits", "identity")
    with fits.open("b.fits") as units:
        assert (len(units), units[0].header["TELESCOP"]) == (2, "HST")
        assert_array_equal(units["SCI"].data, science)


def test_arrays_keep_their_rows_and_pictures_are_turned_for_viewing(noise):
    fits.writeto("a.fits", image := noise(6, 7))
    for name in ("b.npy", "b.tif", "b.png"):
        cl.filter_file("a.fits", name, "identity")
        assert_array_equal(cl.imread(name), image[::-1] if name == "b.png" else image)
    cl.imwrite("c.png", colours := noise(6, 7, 3))
    cl.filter_file("c.png", "c.fits", "identity")
    assert_array_equal(fits.getdata("c.fits"), np.moveaxis(colours, 2, 0))
    cl.filter_file("c.fits", "d.png", "identity")
    assert_array_equal(cl.imread("d.png"), colours)


@pytest.mark.parametrize("suffix", ["fits", "fits.gz", "fits.fz"])
def test_a_cut_file_is_refused(suffix, noise):
    cl.imwrite(name := f"a.{suffix}", noise(60, 70, dtype="i2"))
    data = Path(name).read_bytes()
    for length in (len(data) // 5, len(data) - 3000):
        with pytest.raises(ValueError, match=r"^the file object: [^\n]*(truncated|no image)[^\n]*\Z"):
            cl.imread(io.BytesIO(data[:length]))


def test_a_card_against_the_standard_and_no_last_padding(noise):
    fits.writeto(buffer := io.BytesIO(), image := noise(6, 7), fits.Header({"SKEW": 1}))
    data = buffer.getvalue().replace(b"SKEW    =                    1", b"SKEW    = 1.5, 2.5 \xb0".ljust(30))
    Path("a.fits.gz").write_bytes(gzip.compress(data[: 2880 + image.size]))
    cl.filter_file("a.fits.gz", "out/", "identity")
    assert_array_equal(fits.getdata("out/a.fits.gz"), image)


def test_without_astropy_the_extra_is_named(monkeypatch):
    fits.writeto("a.fits", np.ones((2, 2)))
    monkeypatch.setattr(extras, "has_extra", lambda extra: False)
    with pytest.raises(ValueError, match="FITS needs the fits extra; install it with"):
        cl.imread("a.fits")


@pytest.mark.parametrize(
    ("cards", "moved"),
    [
        ([("CRPIX1", "9")], {"CRPIX1": 5}),
        ([("CDELT1", "N/A"), ("CD1_1", None), ("LTV1", "none"), ("A_2_0", "")], {"CDELT1": 2}),
        ([("A_2_0", 1.0), ("A_2_0", 3.0), ("CDELT1", 4.0), ("CDELT1", 5.0)], {"A_2_0": 6, "CDELT1": 10}),
    ],
)
def test_cards_that_are_text_or_repeated(cards, moved, noise):
    fits.writeto("a.fits", noise(9, 9), fits.Header([("CTYPE1", "RA---TAN"), *cards]))
    cl.filter_file("a.fits", "b.fits", "identity", strides=2)
    header = fits.getheader("b.fits")
    assert {key: header[key] for key in moved} == moved
    assert all(header.count(key) == 1 for key in moved)


@pytest.mark.parametrize("blocks", [2.2, 3.01])
def test_a_lost_image_does_not_turn_its_number_into_a_planes(blocks, noise):
    fits.HDUList([fits.PrimaryHDU(noise(3, 9, 9)), fits.ImageHDU(noise(9, 9))]).writeto("a.fits")
    Path("a.fits").write_bytes(Path("a.fits").read_bytes()[: round(blocks * 2880)])
    with pytest.raises(ValueError, match="truncated or damaged"):
        cl.imread("a.fits", page=1)
