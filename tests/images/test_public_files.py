"""Every image of the public format collection, against OpenCV wherever that can read it."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from convlens.images import imread
from convlens.images.reading import open_pages

FOLDER = Path(__file__).parents[3] / "shared" / "data" / "formats"
SUFFIXES = {".png", ".jpg", ".tif", ".tiff", ".webp", ".gif", ".bmp"}
FILES = sorted(path for path in FOLDER.rglob("*") if path.suffix in SUFFIXES)

BY_PILLOW = {
    "exif2c08.png": "OpenCV does not turn it",
    "multipage.tiff": "OpenCV makes a 1-bit palette grey",
    "tiff_tiled_cmyk_jpeg.tif": "OpenCV keeps four channels",
    "dispose_bgnd.gif": "decoders disagree on the colour of an area that a frame clears",
}

pytestmark = pytest.mark.skipif(not FILES, reason="the public format collection is absent")


def visible(pixels):
    """RGBA, with no colour where it is fully transparent."""
    planes = np.atleast_3d(pixels).astype(float)
    has_alpha = planes.shape[2] in (2, 4)
    opaque = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    alpha = planes[..., -1] if has_alpha else np.full(planes.shape[:2], opaque)
    colours = np.broadcast_to(planes[..., : planes.shape[2] - has_alpha], (*planes.shape[:2], 3))
    return np.dstack([colours * (alpha[..., None] > 0), alpha])


def by_opencv(path):
    if path.suffix == ".jpg":
        pages = [cv2.imread(str(path), cv2.IMREAD_COLOR)]  # this mode applies the orientation
    elif path.suffix in (".gif", ".webp"):
        pages = cv2.imreadanimation(str(path))[1].frames
    else:
        pages = cv2.imreadmulti(str(path), flags=cv2.IMREAD_UNCHANGED)[1]
    return [page if page.ndim == 2 else page[..., [2, 1, 0, 3][: page.shape[2]]] for page in pages]


def by_pillow(path):
    with Image.open(path) as image:
        pages = []
        for index in range(getattr(image, "n_frames", 1)):
            image.seek(index)
            pages.append(np.array(ImageOps.exif_transpose(image).convert("RGBA")))
        return pages


def expected_pages(path):
    if path.name in ("tbbn0g04.png", "tbwn0g16.png"):
        # Neither decoder applies the transparent grey of these two, which is that of the corner.
        (grey,) = by_opencv(path)
        white = np.iinfo(grey.dtype).max
        key = grey[0, 0]
        return [np.dstack([grey, np.where(grey == key, 0, white).astype(grey.dtype)])]
    if path.name == "10ct_32bit_128.tiff":  # OpenCV refuses it for a missing tag
        return [np.array(Image.open(path))]
    if path.name in BY_PILLOW:
        return by_pillow(path)
    return by_opencv(path)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_reads_as_another_decoder_does(path):
    expected = expected_pages(path)
    # Decoders round differently when they widen 5-bit colour and when they mix inks.
    tolerance = {"rgb16-565.bmp": 7, "pil_sample_cmyk.jpg": 2}.get(path.name, 0)
    with open_pages(path) as pages:
        assert pages.total == len(expected)
        for index, reference in enumerate(expected):
            pixels = pages.read(index).pixels
            assert pixels.dtype == reference.dtype
            if not np.array_equal(pixels, reference):
                np.testing.assert_allclose(visible(pixels), visible(reference), rtol=0, atol=tolerance)
    if len(expected) > 1:
        with pytest.raises(ValueError, match=f"holds {len(expected)} pages"):
            imread(path)
