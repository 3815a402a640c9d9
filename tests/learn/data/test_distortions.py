from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from convlens.learn.data.distortions import Distortion

NONE = Distortion(shift=0, scale=0, aspect=0, shear=0, rotation=0)
Y, X = np.mgrid[:40, :60] - np.array([19.5, 29.5])[:, None, None]
BLOB = np.exp(-(X**2 / 32 + Y**2 / 8)).astype(np.float32)  # of standard deviations 4 across and 2 down


def distorted(frame, **changes):
    return replace(NONE, **changes).apply(np.tile(frame[..., None], (300, 1, 1, 1)), np.random.default_rng(0))[..., 0]


def mean_of(values, frames):
    return (values * frames).sum(axis=(1, 2)) / frames.sum(axis=(1, 2))


def assert_spans(values, most):
    """They reach most of the way to `most` in both directions, and no further."""
    assert 0.75 * most < values.max() < 1.05 * most
    assert 0.75 * most < -values.min() < 1.05 * most


def test_no_distortion_changes_nothing_and_a_mirror_only_flips():
    frame = np.random.default_rng(1).random(BLOB.shape, np.float32)
    assert_allclose(distorted(frame)[0], frame, atol=1e-6)
    mirrored = distorted(frame, mirror=True)
    kept, flipped = (np.abs(mirrored - each).max(axis=(1, 2)) < 1e-6 for each in (frame, frame[:, ::-1]))
    assert (kept ^ flipped).all()
    assert flipped.mean() == pytest.approx(0.5, abs=0.1)


def test_colours_are_distorted_alike():
    frames, distortion = (
        np.random.default_rng(1).random((4, 9, 7, 3), np.float32),
        Distortion(*[0.3] * 5, True, 0.5, 0.5),
    )
    alone = [distortion.apply(frames[..., [each]], np.random.default_rng(0)) for each in range(3)]
    assert_allclose(distortion.apply(frames, np.random.default_rng(0)), np.concatenate(alone, axis=3), atol=1e-6)


def test_a_shift_is_a_share_of_each_side():
    frames = distorted(BLOB, shift=0.1)
    assert_spans(mean_of(X, frames), 6)
    assert_spans(mean_of(Y, frames), 4)


@pytest.mark.parametrize(("change", "sign"), [("scale", 1), ("aspect", -1)])
def test_the_sides_change_together_or_oppositely_about_the_centre(change, sign):
    frames = distorted(BLOB, **{change: 0.3})
    across, down = np.log(mean_of(X**2, frames) / 16) / 2, np.log(mean_of(Y**2, frames) / 4) / 2
    assert_spans(across, 0.3)
    assert_allclose(down, sign * across, atol=0.04)
    assert_allclose([mean_of(X, frames), mean_of(Y, frames)], 0, atol=0.02)


def test_a_rotation_is_in_radians_and_a_shear_is_a_slope():
    frames = distorted(BLOB, rotation=0.4)
    assert_spans(np.arctan2(2 * mean_of(X * Y, frames), mean_of(X**2 - Y**2, frames)) / 2, 0.4)
    assert_allclose(frames.sum(axis=(1, 2)), BLOB.sum(), rtol=0.01)
    frames = distorted(BLOB, shear=0.4)
    assert_spans(mean_of(X * Y, frames) / mean_of(Y**2, frames), 0.4)


def test_lighting_changes_the_contrast_and_adds_a_gradient():
    gradients = distorted(0 * BLOB, lighting=0.5)
    assert_spans(gradients[:, 0, -1] - gradients[:, 0, 0], 2)
    assert_spans(gradients[:, -1, 0] - gradients[:, 0, 0], 1)
    assert_spans(np.log((distorted(BLOB, lighting=0.5) - gradients).max(axis=(1, 2)) / BLOB.max()), 0.25)


def test_erasing_blanks_one_rectangle():
    erased = distorted(np.ones_like(BLOB), erasing=0.5) == 0
    heights, widths = erased.any(axis=2).sum(axis=1), erased.any(axis=1).sum(axis=1)
    assert np.array_equal(erased.sum(axis=(1, 2)), heights * widths)
    assert (heights.max(), widths.max()) == pytest.approx((20, 30), abs=1)
