import math

import numpy as np
import pytest
from PIL import Image
from portraits import FACE_SIDE, FACE_X, FACE_Y, grey, head, photo

from convlens.learn.faces.detection import find_faces


def faces(picture):
    return find_faces(np.asarray(picture, np.float32) / 255)


@pytest.mark.parametrize(("zoom", "degrees"), [(1, 0), (0.5, 0), (5, 0), (1, 12), (1, -12), (1, -25)])
def test_a_face_is_found_at_its_place_size_and_angle(zoom, degrees):
    turned = grey("astronaut").rotate(-degrees, Image.Resampling.BICUBIC, center=(FACE_X, FACE_Y))
    (face,), (upright,) = faces(turned.resize((int(512 * zoom),) * 2)), faces(grey("astronaut"))
    assert math.dist((face.x / zoom, face.y / zoom), (FACE_X, FACE_Y)) < 0.08 * FACE_SIDE
    assert face.side / zoom == pytest.approx(FACE_SIDE, rel=0.1)
    assert math.degrees(face.angle - upright.angle) == pytest.approx(degrees, abs=5)


def test_a_face_that_fills_its_picture_is_found():
    assert len(faces(head().crop((12, 20, 108, 135)))) == 1


@pytest.mark.parametrize("name", ["brick", "chelsea", "coffee", "coins", "gravel", "page", "rocket"])
def test_other_things_are_no_faces(name):
    assert faces(grey(name)) == []


@pytest.mark.parametrize("name", ["chelsea", "coffee", "moon"])
@pytest.mark.parametrize("size", [(480, 360), (450, 600)])
def test_nor_are_they_when_stretched(name, size):
    assert faces(grey(name).resize(size, Image.Resampling.BILINEAR)) == []


@pytest.mark.parametrize("shape", [(1, 1), (5, 900), (20, 20), (21, 3000), (200, 200)])
def test_blank_and_noisy_pictures_of_any_shape_have_none(shape):
    assert faces(np.zeros(shape)) == faces(np.random.default_rng(0).integers(0, 256, shape)) == []


def test_two_faces_count_but_a_distant_one_does_not():
    left, right = faces(photo("brick", (head(), 20, 30, 200), (head(), 280, 150, 120)))
    assert (left.x, right.x) == pytest.approx((100, 328), abs=8)
    assert len(faces(photo("brick", (head(), 380, 150, 70)))) == 1
    (near,) = faces(photo("brick", (head(), 20, 30, 300), (head(), 380, 150, 70)))
    assert near.x == pytest.approx(140, abs=15)
