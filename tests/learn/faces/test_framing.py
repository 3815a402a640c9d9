import numpy as np
import pytest
from portraits import head, photo

from convlens.images.resampling import Region, cut, resized
from convlens.learn.data.pictures import as_planes
from convlens.learn.faces.framing import Cropper, FaceCountError, Framing, framing_of

CROP, PHOTO, EMPTY = map(as_planes, (head(), photo("brick", (head(), 200, 90, 190)), photo("brick")))


def test_a_region_is_cut_upright_and_the_edge_is_repeated():
    y, x = np.mgrid[:400, :600].astype(np.float32) + 0.5
    down, across = (np.mgrid[:10, :8] + 0.5 - [[[5]], [[4]]]) * [[[12]], [[10]]]
    found = cut(np.dstack([x, y]), Region(300.3, 180.6, 80, 120, 0.4), 10, 8)
    expected = complex(300.3, 180.6) + (across + 1j * down) * np.exp(0.4j)
    np.testing.assert_allclose(found, np.dstack([expected.real, expected.imag]), atol=0.25)  # half a pixel would show
    assert (cut(x, Region(-100, 0, 50, 50), 5, 5) == 0.5).all()


def test_a_photo_is_cropped_as_the_training_pictures_were():
    framing, must_crop = framing_of([CROP], 40, 36)
    assert not must_crop
    cropper = Cropper(framing, 40, 36)
    assert np.corrcoef(cropper.crop(PHOTO).ravel(), resized(CROP, 40, 36).ravel())[0, 1] > 0.9
    bordered = np.pad(CROP, [(12, 12), (12, 12), (0, 0)], constant_values=1)
    errors = [
        np.abs(each - resized(CROP, 40, 36)).mean() for each in (cropper.crop(bordered), resized(bordered, 40, 36))
    ]
    assert errors[0] < errors[1] / 2
    with pytest.raises(FaceCountError, match=r"no face found.*cropped=True"):
        cropper.crop(EMPTY)


def test_without_a_framing_only_a_photo_of_a_face_is_changed():
    cropper, passport = Cropper(None, 40, 36), np.pad(CROP, [(20, 20), (20, 20), (0, 0)], "edge")
    assert (cropper.crop(CROP) is CROP, cropper.crop(passport).shape) == (True, (40, 36, 1))
    with pytest.warns(UserWarning, match="no face, so it was taken whole"):
        assert cropper.crop(EMPTY) is EMPTY


def test_a_training_set_is_of_crops_of_photos_or_of_no_faces():
    assert framing_of([PHOTO, PHOTO, CROP], 40, 36) == (Framing.usual(40, 36), True)
    assert framing_of([PHOTO, CROP, CROP], 40, 36) == (framing_of([CROP], 40, 36)[0], True)
    assert framing_of([EMPTY[:60, :60]] * 9 + [CROP], 40, 36) == (None, False)
