"""Picture in, picture out: what `convlens filter` does around `filter2d` for alpha, no-data and sign."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from convlens.errors import Argument, InputError
from convlens.geometry import Axis, border_index
from convlens.images.limits import check_size
from convlens.images.metadata.calibration import Calibration
from convlens.images.metadata.nodata import fits, stored, with_nans
from convlens.images.picture import Picture, Pixels, full_scale, rounded
from convlens.kernels import NamedKernel
from convlens.kernels.analysis import is_zero_sum, output_range
from convlens.ops.arguments import has_positive_sum
from convlens.workflows.sliding import Sliding

_BLOCK_PIXELS = 1 << 16


@dataclass(frozen=True)
class Filter:
    """A kernel or gradient pair, and how to apply it.

    Without a `dtype` or a `nodata`, each picture's own is used.
    """

    kernel: NamedKernel
    sliding: Sliding = field(default_factory=Sliding)
    dtype: np.dtype[Any] | None = None
    nan: str = "propagate"
    nodata: float | None = None

    def __post_init__(self) -> None:
        name, bank = self.kernel.name, self.kernel.bank
        if self.kernel.channels > 1:
            raise InputError(
                f"{name} sums {self.kernel.channels} channels into one, but filtering keeps each channel apart; ",
                Argument("maps_file"),
                " applies it",
            )
        if len(bank) > 1 and not self.kernel.is_gradient_pair:
            raise InputError(
                f"{name} is a bank of {len(bank)} kernels, and a picture holds the result of one; ",
                Argument("maps_file"),
                " shows them all",
            )
        if self.nan != "propagate" and not all(has_positive_sum(each.sum(), np.abs(each).sum()) for each in bank):
            raise InputError(
                Argument("nan", self.nan),
                f" needs weights with a positive sum, unlike {name}; "
                "first fill the gaps under a smoothing kernel, and then apply this one",
            )

    def grid(self, picture: Picture) -> tuple[Axis, Axis]:
        return self.sliding.grid(picture.pixels.shape, self.kernel.bank.shape[1:])

    def header(self, picture: Picture, *, numbers: bool = False) -> Picture:
        """The result's shape, type and metadata. No pixel of the input is read."""
        (rows, columns), dtype = self.grid(picture), self._dtype(picture, numbers)
        nodata, calibration = self._marker(picture, dtype, numbers), picture.calibration
        return replace(
            picture.on_grid(rows, columns),
            pixels=np.empty((0, 0, *picture.pixels.shape[2:]), dtype),
            bits=picture.bits if self.dtype is None and dtype == picture.pixels.dtype else None,
            calibration=calibration and calibration.for_result(self._of_sums(calibration), dtype),
            nodata=nodata if nodata is not None and fits(nodata, dtype) else None,
        ).header(rows.out, columns.out)

    def viewing_scale(self, picture: Picture, *, numbers: bool = False) -> tuple[float, int] | None:
        """The divisor and the offset that bring a plain picture's zero-sum result into its unsigned type."""
        dtype, bank = self._dtype(picture, numbers), self.kernel.bank
        if dtype.kind != "u" or numbers or picture.measured or not is_zero_sum(bank[0]):
            return None
        if len(bank) > 1:
            return math.hypot(*(np.abs(output_range(weights, 1)).max() for weights in bank)), 0
        bits = (picture.bits if self.dtype is None else None) or 8 * dtype.itemsize
        return float(np.abs(bank).sum()) or 1, 2 ** (bits - 1)

    @np.errstate(invalid="ignore", over="ignore")  # infinite pixels are allowed
    def __call__(self, picture: Picture, *, numbers: bool = False) -> Picture:
        """The filtered picture; with `numbers`, in floats that are not rounded or scaled, and NaN where missing."""
        if picture.calibration and picture.calibration.stored_zero and self.sliding.border == "constant":
            self = replace(
                self, sliding=replace(self.sliding, fill=self.sliding.fill + picture.calibration.stored_zero)
            )
        planes, (rows, columns) = picture.planes, self.grid(picture)
        check_size(rows.out, columns.out, planes.shape[2], "the result")
        header = self.header(picture, numbers=numbers)
        dtype, bits, nodata = header.pixels.dtype, header.bits, self._nodata(picture)
        marker = self._marker(picture, dtype, numbers)
        rescaling = self.viewing_scale(picture, numbers=numbers) or self._recalibration(picture, header)
        transparent = picture.missing_by_alpha
        hidden = self._missing_outputs(transparent)
        alpha, unknown = planes[..., -1], picture.missing
        if transparent is not None and hidden is not None:
            alpha = alpha.copy()
            alpha[transparent] = full_scale(alpha.dtype)  # a gap that is filled in becomes opaque
            unknown = transparent if unknown is None else transparent | unknown
        weighs = picture.alpha and self._averages and not self._is_opaque(alpha)

        may_hold_nan = planes.dtype.kind == "f" or math.isnan(self.sliding.fill)
        may_be_missing = nodata is not None or (may_hold_nan and dtype.kind != "f")  # a float stores NaN as it is
        missing = None if picture.missing is None else np.zeros((rows.out, columns.out), bool)
        marks = [each for each in (missing, hidden) if each is not None]
        if weighs or rescaling or may_be_missing or marks or bits or len(self.kernel.bank) > 1:
            result = np.empty((rows.out, columns.out, planes.shape[2]), dtype)
            opacity = self._opacity(alpha, transparent, dtype) if weighs else None
            # An offset such as ImageJ's 32768 would take most of float32's digits.
            sums = np.dtype(float) if rescaling and picture.calibration else dtype
            for band in range(picture.bands):
                values = self._band(with_nans(planes[..., band], nodata, unknown), opacity, sums)
                if rescaling:
                    values /= rescaling[0]
                    values += rescaling[1]
                if bits:
                    values.clip(0, 2**bits - 1, out=values)
                if missing is not None:
                    missing |= np.isnan(values)
                if header.nodata is None and dtype.kind != "f" and not numbers:
                    for mark in marks:
                        values[mark] = 0  # the mask or alpha alone marks them
                result[..., band] = stored(values, dtype, marker)
                del values  # before the next band takes as much again
        else:
            opacity = None
            result = self._slide(planes, self.kernel.bank[0], dtype)

        if picture.alpha:
            white = full_scale(planes.dtype)
            share = opacity.after if opacity else self._centres(alpha, rows, columns) / white
            if hidden is not None:
                share = np.where(hidden, 0, np.nan_to_num(share, nan=1))
            result[..., -1] = rounded(np.nan_to_num(share) * (white if numbers else full_scale(dtype)), dtype)
        return replace(header, pixels=result if picture.pixels.ndim == 3 else result[..., 0], missing=missing)

    def _nodata(self, picture: Picture) -> float | None:
        return picture.nodata if self.nodata is None else self.nodata

    def _marker(self, picture: Picture, dtype: np.dtype[Any], numbers: bool) -> float | None:
        """The result's no-data value. A `.npy` cannot declare one, so its floats keep NaN."""
        if numbers:
            return None if dtype.kind == "f" else self.nodata
        return self._nodata(picture)

    def _dtype(self, picture: Picture, numbers: bool) -> np.dtype[Any]:
        own = picture.pixels.dtype
        if self.dtype is not None or numbers:
            return self.dtype or np.result_type(own, np.float32)
        needs_floats = picture.measured and own != np.float64 and is_zero_sum(self.kernel.bank[0])
        return np.dtype(np.float32) if needs_floats else own

    def _of_sums(self, calibration: Calibration) -> Calibration:
        if not calibration.is_linear:
            raise ValueError(
                "its calibration is a curve, which does not hold for sums of pixels; "
                "in ImageJ, apply it first with Image > Type > 32-bit"
            )
        if len(self.kernel.bank) > 1:
            return calibration.of_magnitudes()
        return calibration.after(math.fsum(self.kernel.bank[0].flat))

    def _recalibration(self, picture: Picture, result: Picture) -> tuple[float, float] | None:
        """The divisor and the offset that turn sums of stored pixels into the result's stored pixels."""
        if picture.calibration is None or result.calibration is None:
            return None
        (scale, offset), (new_scale, new_offset) = (
            self._of_sums(picture.calibration).line(0),
            result.calibration.line(0),
        )
        return (
            None
            if (scale, offset) == (new_scale, new_offset)
            else (new_scale / scale, (offset - new_offset) / new_scale)
        )

    @property
    def _averages(self) -> bool:
        return bool(self.kernel.weights.min() >= 0 and self.kernel.weights.any())

    def _slide(self, image: Pixels, weights: Pixels, dtype: np.dtype[Any], **changes: Any) -> Pixels:
        from convlens.ops.convolution import filter2d  # only now, so that a file can be decoded while the engine loads

        return filter2d(image, weights, dtype=dtype, nan=self.nan, channel_axis=-1, **self.sliding.arguments | changes)

    def _missing_outputs(self, missing: Pixels | None) -> Pixels | None:
        """The outputs that those pixels, and a border of NaN, leave missing; None if there is neither."""
        if missing is None or not (missing.any() or math.isnan(self.sliding.fill)):
            return None
        gaps, weights = np.where(missing, np.float32(np.nan), np.float32(0)), self.kernel.bank[0]
        fill = math.nan if math.isnan(self.sliding.fill) else 0
        return np.asarray(np.isnan(self._slide(gaps, weights, gaps.dtype, fill=fill)))

    def _band(self, band: Pixels, opacity: _Opacity | None, dtype: np.dtype[Any]) -> Pixels:
        """One channel, filtered, in floats."""
        floats = np.result_type(band.dtype, dtype, np.float32)
        first, *others = self.kernel.bank
        values = self._slide(band, first, floats)
        if others:
            return _magnitude(values, self._slide(band, others[0], floats))
        if opacity is None:
            return values
        cover = opacity.after
        if band.dtype.kind == "f" and self.nan != "propagate":
            # A missing pixel is left out of the weights too.
            known = np.where(np.isnan(band), np.nan, opacity.before)
            cover = self._slide(known, first / first.sum(), floats, fill=opacity.outside)
        seen = self._slide(band * opacity.before, first, floats, fill=self.sliding.fill * opacity.outside)
        # Where nothing is visible, the plain result stays.
        return np.divide(seen, cover, out=values, where=cover > 0)

    def _is_opaque(self, alpha: Pixels) -> bool:
        return self.sliding.border != "constant" and bool(alpha.min() >= full_scale(alpha.dtype))

    def _opacity(self, alpha: Pixels, missing: Pixels | None, dtype: np.dtype[Any]) -> _Opacity:
        floats, white = np.result_type(alpha.dtype, dtype, np.float32), full_scale(alpha.dtype)
        before = with_nans(alpha / floats.type(white), None, missing)
        outside = float(np.clip(self.sliding.fill / white, 0, 1))
        weights = self.kernel.bank[0]
        # A kernel's gain brightens the colours. It does not make them more opaque.
        return _Opacity(before, self._slide(before, weights / weights.sum(), floats, fill=outside), outside)

    def _centres(self, plane: Pixels, rows: Axis, columns: Axis) -> Pixels:
        """The pixel at the centre of each output's window."""
        down, across = (_centre_pixels(axis, self.sliding.border) for axis in (rows, columns))
        centres: Pixels = plane[down][:, across].astype(np.result_type(plane.dtype, np.float32))
        centres[down < 0] = centres[:, across < 0] = np.clip(self.sliding.fill, 0, full_scale(plane.dtype))
        return centres


def _magnitude(x: Pixels, y: Pixels) -> Pixels:
    """Written over `x`. A complex `abs` is as safe from overflow as `numpy.hypot`, and is vectorised."""
    step = max(1, _BLOCK_PIXELS // x.shape[1])
    for top in range(0, len(x), step):
        pair = x[top : top + step].astype(np.result_type(x.dtype, np.complex64))
        pair.imag = y[top : top + step]
        np.abs(pair, out=x[top : top + step])
    return x


def _centre_pixels(axis: Axis, border: str) -> Pixels:
    """The index of the pixel at each window's centre, or -1 where that lies in a constant border."""
    return border_index(np.arange(axis.out) * axis.stride + (axis.span - 1) // 2 - axis.before, axis.size, border)


@dataclass(frozen=True)
class _Opacity:
    """Alpha from 0 to 1: of the input, of the output, and of a constant border."""

    before: Pixels
    after: Pixels
    outside: float
