import numpy as np
import pytest
from reference import assert_accurate, reference

import convlens as cl
from convlens.ops.nd import interpolate


@np.errstate(invalid="ignore")
def check(image, kernel, method, **options):
    x, w = (np.atleast_3d(image)[None].astype(float), kernel[..., None, None].repeat(np.atleast_3d(image).shape[2], 3))
    fill = options.get("fill", 0)
    sums, scale = reference(np.where(np.isnan(x), 0, x), w, **options | {"fill": np.nan_to_num(fill)})
    known, _ = reference(~np.isnan(x), w, **options | {"fill": float(not np.isnan(fill))})
    result = cl.filter2d(image, kernel, nan="interpolate", method=method, **options)
    assert_accurate(np.atleast_3d(result)[None], sums / known * kernel.sum(), scale, result.dtype)


@pytest.mark.parametrize("method", ["auto", "direct", "lowrank", "fft", "layer"])
@pytest.mark.parametrize("seed", range(6))
def test_known_pixels_share_out_the_whole_weight(monkeypatch, method, seed):
    monkeypatch.setattr(interpolate, "BLOCK_VALUES", [1 << 20, 1200, 170][seed % 3])
    rng = np.random.default_rng(seed)
    image = rng.uniform(1, 2, [(40, 90), (25, 70, 3)][seed % 2]).astype(["f4", "f8"][seed // 4])
    image[rng.random(image.shape) < 0.05] = image[5:24, 20:45] = np.nan
    line = np.exp(-(np.arange(-4.0, 5) ** 2))  # where only its corner meets a pixel, 1e-14 of the weight is left
    kernel = np.outer(line, line) if seed < 3 else rng.random((4, 5)) * (rng.random((4, 5)) < 0.7)
    border = ["reflect", "constant", "wrap", "constant", "edge", "symmetric"][seed]
    options = {"strides": (1 + seed // 3, 1), "dilations": (1, 1 + seed % 2), "fill": [1.5, np.nan][seed // 3]}
    check(image, kernel, method, padding=["same", "full", "valid"][seed % 3], border=border, **options)


def test_integers_in_and_out():
    image = np.uint8([[10, 20, 40]])
    result = cl.filter2d(image, [1 / 3] * 3, border="constant", fill=np.nan, nan="interpolate", dtype="uint8")
    assert result.tolist() == [[15, 23, 30]]
    with pytest.raises(ValueError, match="holds NaN"):
        cl.filter2d([[np.nan]], [1], nan="interpolate", dtype="uint8")


def test_infinity_is_not_missing():
    assert cl.filter2d([[np.inf, np.nan, 1, 1]], [1, 1], padding="valid", nan="interpolate").tolist() == [
        [np.inf, 2, 2]
    ]


@pytest.mark.parametrize("method", ["auto", "direct", "fft"])
@pytest.mark.parametrize(("sigma", "pixel"), [(1, 0.3), (2, 1e-22)])
def test_the_faintest_weight_still_gives_the_pixel(method, sigma, pixel):
    image = np.full((61, 61), np.nan, np.float32)
    image[30, 30] = pixel
    kernel = cl.kernels.gaussian(sigma=sigma, size=31)
    result = cl.filter2d(image, kernel, border="constant", fill=np.nan, nan="interpolate", method=method)
    np.testing.assert_allclose(result[15:46, 15:46], pixel, rtol=1e-5)
    assert np.isfinite(result).sum() == 31 * 31
