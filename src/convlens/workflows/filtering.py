"""Picture in, picture out: what `convlens filter` does around the convolutions for alpha, no-data, sign and light."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from convlens.errors import Argument, InputError
from convlens.geometry import Axis
from convlens.images.limits import check_size
from convlens.images.metadata.calibration import Calibration
from convlens.images.metadata.nodata import fits, stored, with_nans
from convlens.images.picture import Picture, Pixels, full_scale, rounded
from convlens.kernels import NamedKernel
from convlens.kernels.named import SingleKernel
from convlens.workflows.chain import Link, floats_for, overall, slidings
from convlens.workflows.passes import Opacity, Pass
from convlens.workflows.sliding import Sliding, check_fits

if TYPE_CHECKING:
    from convlens.images.metadata.transfer import Curve
    from convlens.workflows.cuts import Cut

MOST_PIXELS_AT_ONCE = 1 << 20  # of a picture that takes several steps in floats


class Block(NamedTuple):
    """Pixels as (H, W, C), or (Z, H, W, C) in a volume, and their mask, which has no C."""

    planes: Pixels
    missing: Pixels | None

    def as_page(self, header: Picture) -> Picture:
        pixels = self.planes if header.pixels.ndim == 3 else self.planes[..., 0]
        return replace(header, pixels=pixels, missing=self.missing)

    def at(self, index: Any) -> Block:
        return Block(self.planes[index], None if self.missing is None else self.missing[index])


class Filter:
    """A kernel or gradient pair, or several in turn, and how to apply them.

    Without a `dtype` or a `nodata`, each picture's own is used. With a 3-D kernel, `sliding` has three axes.
    """

    def __init__(
        self,
        kernel: NamedKernel | SingleKernel | Sequence[NamedKernel | SingleKernel],
        sliding: Sliding | None = None,
        dtype: np.dtype[Any] | None = None,
        nan: str = "propagate",
        nodata: float | None = None,
        linear: bool = False,
    ) -> None:
        self.chain = kernel if isinstance(kernel, Sequence) else [kernel]
        self.sliding, self.dtype, self.nan, self.nodata, self.linear = sliding or Sliding(), dtype, nan, nodata, linear
        self.is_3d = len(self.sliding.strides) == 3
        self.links = [link.in_volume() if self.is_3d else link for link in map(Link.of, self.chain)]
        if nan != "propagate" and not any(link.has_positive_sum for link in self.links):
            raise InputError(
                Argument("nan", nan),
                f" needs weights with a positive sum, unlike {self.links[0].name}; "
                "put a smoothing kernel before it, which fills the gaps",
            )

    def windows(self, axis: int, size: int) -> list[Axis]:
        """Each link's window along the rows (-2), the columns (-1) or z (-3) of that `size`."""
        windows = []
        for link, sliding in zip(self.links, slidings(self.sliding, len(self.links)), strict=True):
            windows.append(sliding.window(axis, size, link.weights.shape[axis]))
            size = windows[-1].out
        return windows

    def grid(self, picture: Picture) -> tuple[Axis, Axis]:
        """The rows and columns of the whole chain, if it fits."""
        height, width = picture.pixels.shape[:2]
        rows, columns = overall(self.windows(-2, height)), overall(self.windows(-1, width))
        check_fits(rows, columns)
        return rows, columns

    def placing(self, axis: int, size: int) -> Axis:
        """The window at whose centre each output lies, for a map position or a WCS."""
        pairs = zip(self.links, self.windows(axis, size), strict=True)
        return overall([self.sliding.about_peak(each) if axis in link.late_axes else each for link, each in pairs])

    def header(self, picture: Picture, *, numbers: bool = False) -> Picture:
        """The result's rows, columns, type and metadata. No pixel of the input is read."""
        rows, columns = self.grid(picture)
        placed = picture.on_grid(self.placing(-2, rows.size), self.placing(-1, columns.size))
        return self.meaning(placed, numbers).header(rows.out, columns.out)

    def viewing_scale(self, picture: Picture, *, numbers: bool = False) -> tuple[float, int] | None:
        """The divisor and the offset that bring a plain picture's zero-sum result into its unsigned type."""
        dtype, signed = self._dtype(picture, numbers), self._zero_sum_links
        if dtype.kind != "u" or numbers or picture.measured or not signed:
            return None
        bits = (picture.bits if self.dtype is None else None) or 8 * dtype.itemsize
        return math.prod([link.viewing_divisor for link in signed]), 2 ** (bits - 1) * (signed[-1].partner is None)

    def __call__(self, picture: Picture, *, numbers: bool = False, threads: int | None = None) -> Picture:
        """The filtered picture; with `numbers`, in floats that are not rounded or scaled, and NaN where missing."""
        header = self.header(picture, numbers=numbers)
        check_result_size(header)
        has_steps = len(self.links) > 1 or self.linear or self._zero_sum_links or picture.alpha
        if has_steps and math.prod(picture.pixels.shape[:2]) > MOST_PIXELS_AT_ONCE:
            from convlens.workflows.strips import in_strips

            return in_strips(self, [picture], partial(self.page, numbers), threads)[0].as_page(header)
        return self.page(numbers, [picture], ())[0].as_page(header)

    def page(self, numbers: bool, pieces: Sequence[Picture], cuts: Sequence[Cut]) -> list[Block]:
        """`block` for one page, in the form that a slab of a volume has too."""
        return [self.block(Block(each.planes, each.missing), each, cuts, numbers=numbers) for each in pieces]

    @np.errstate(invalid="ignore", over="ignore")  # infinite pixels are allowed
    def block(self, block: Block, like: Picture, cuts: Sequence[Cut] = (), *, numbers: bool = False) -> Block:
        """The result for pixels that mean what those of `like` do. A piece has `cuts` for its first axes."""
        (planes, unknown), header, curve = block, self.meaning(like, numbers), self._curve(like)
        dtype, bits, nodata = header.pixels.dtype, header.bits, self._nodata(like)
        marker, passes = self._marker(like, dtype, numbers), self._passes(like, curve, cuts)
        rescaling = self.viewing_scale(like, numbers=numbers) or self._recalibration(like, header)
        transparent = np.equal(planes[..., -1], 0) if like.measured and like.alpha else None
        hidden = self._missing_outputs(passes, transparent)
        if transparent is not None and hidden is not None:
            unknown = transparent if unknown is None else transparent | unknown
        opacities: list[Opacity | None] = [None] * len(passes)
        if like.alpha:
            opacities, share = self._alpha(passes, planes[..., -1], transparent, dtype)

        may_hold_nan = planes.dtype.kind == "f" or math.isnan(self.sliding.fill)
        may_be_missing = nodata is not None or (may_hold_nan and dtype.kind != "f")  # a float stores NaN as it is
        has_marks = block.missing is not None or hidden is not None
        has_pair = any(link.partner is not None for link in self.links)
        missing = None
        if any(opacities) or rescaling or may_be_missing or has_marks or bits or has_pair or curve:
            # An offset such as ImageJ's 32768 would take most of float32's digits.
            floats = floats_for(planes.dtype, np.dtype(float) if rescaling and like.calibration else dtype)
            for band in range(planes.shape[-1] - like.alpha):
                values = with_nans(planes[..., band], nodata, unknown)
                values = curve.to_linear(values, _white(like)) if curve else values
                for each, opacity in zip(passes, opacities, strict=True):
                    values = each.band(values, opacity, floats)
                if curve and self._zero_sum_links:
                    values *= _white(like)  # differences of light have no tone curve
                elif curve:
                    values = curve.from_linear(values, _white(like))
                if rescaling:
                    values /= rescaling[0]
                    values += rescaling[1]
                if bits:
                    values.clip(0, 2**bits - 1, out=values)
                if block.missing is not None:
                    missing = np.isnan(values) if missing is None else missing | np.isnan(values)
                if header.nodata is None and dtype.kind != "f" and not numbers:
                    for mark in (missing, hidden):
                        if mark is not None:
                            values[mark] = 0  # the mask or alpha alone marks them
                if band == 0:
                    result = np.empty((*values.shape, planes.shape[-1]), dtype)
                result[..., band] = stored(values, dtype, marker)
                del values  # before the next band takes as much again
        else:
            result, floats = planes, floats_for(planes.dtype, dtype)
            for each in passes:
                result = each.slide(result, each.link.weights, dtype if each is passes[-1] else floats)

        if like.alpha:
            if hidden is not None:
                share = np.where(hidden, 0, np.nan_to_num(share, nan=1))
            result[..., -1] = rounded(np.nan_to_num(share) * full_scale(planes.dtype if numbers else dtype), dtype)
        return Block(result, missing).at(tuple(slice(cut.outputs) for cut in cuts))

    @property
    def _zero_sum_links(self) -> list[Link]:
        return [link for link in self.links if link.is_zero_sum]

    def meaning(self, picture: Picture, numbers: bool) -> Picture:
        """`picture` with the result's type and what its values mean, and with no pixel."""
        dtype, calibration = self._dtype(picture, numbers), picture.calibration
        nodata = self._marker(picture, dtype, numbers)
        return replace(
            picture,
            pixels=np.empty((0, 0, *picture.pixels.shape[2:]), dtype),
            bits=picture.bits if self.dtype is None and dtype == picture.pixels.dtype else None,
            calibration=calibration and calibration.for_result(self._of_sums(calibration), dtype),
            nodata=nodata if nodata is not None and fits(nodata, dtype) else None,
        )

    def _passes(self, like: Picture, curve: Curve | None, cuts: Sequence[Cut]) -> list[Pass]:
        fill, zero = self.sliding.fill, float(like.calibration.stored_zero if like.calibration else 0)
        if curve:
            fill = curve.to_linear(np.array([fill], float), _white(like)).item()
        passes = []
        for number, (link, sliding) in enumerate(zip(self.links, slidings(self.sliding, len(self.links)), strict=True)):
            if sliding.border == "constant":
                sliding = replace(sliding, fill=fill + zero)
            if zero:  # what a pixel of 0 is stored as after this link
                zero *= link.gain
            gathers = [cut.gathers[number] for cut in cuts]
            if gathers:
                sliding = replace(
                    sliding, padding=(*(each.padding for each in gathers), *sliding.paddings[len(cuts) :])
                )
            nan = self.nan if link.has_positive_sum else "propagate"
            passes.append(Pass(link, sliding, nan, tuple(gather.picker for gather in gathers)))
        return passes

    def _curve(self, picture: Picture) -> Curve | None:
        if not self.linear:
            return None
        from convlens.images.metadata.transfer import curve_of

        return curve_of(picture)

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
            return self.dtype or floats_for(own)
        needs_floats = picture.measured and own != np.float64 and self._zero_sum_links
        return np.dtype(np.float32) if needs_floats else own

    def _of_sums(self, calibration: Calibration) -> Calibration:
        if not calibration.is_linear:
            raise ValueError(
                "its calibration is a curve, which does not hold for sums of pixels; "
                "in ImageJ, apply it first with Image > Type > 32-bit"
            )
        for link in self.links:
            calibration = calibration.after(link.gain) if link.partner is None else calibration.of_magnitudes()
        return calibration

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

    def _missing_outputs(self, passes: list[Pass], missing: Pixels | None) -> Pixels | None:
        """The outputs that those pixels, and a border of NaN, leave missing; None if there is neither."""
        if missing is None or not (missing.any() or math.isnan(self.sliding.fill)):
            return None
        gaps = np.where(missing, np.float32(np.nan), np.float32(0))
        for each in passes:
            gaps = each.slide(
                gaps, each.link.weights, gaps.dtype, fill=math.nan if math.isnan(self.sliding.fill) else 0
            )
        return np.asarray(np.isnan(gaps))

    def _alpha(
        self, passes: list[Pass], alpha: Pixels, transparent: Pixels | None, dtype: np.dtype[Any]
    ) -> tuple[list[Opacity | None], Pixels]:
        """For each pass the opacity that weighs its colours, if any does, and the result's alpha from 0 to 1."""
        white = full_scale(alpha.dtype)
        share, outside = (
            alpha / floats_for(alpha.dtype, dtype).type(white),
            float(np.clip(self.sliding.fill / white, 0, 1)),
        )
        if transparent is not None:
            share[transparent] = 1  # a gap that is filled in becomes opaque
        opacities: list[Opacity | None] = []
        for each in passes:
            is_opaque = self.sliding.border != "constant" and share.min() >= 1
            if each.link.averages and not is_opaque:
                opacity = each.opacity(with_nans(share, None, None if opacities else transparent), outside)
                opacities.append(opacity)
                share = opacity.after
            else:
                opacities.append(None)
                share = each.centres(share, outside)
        return opacities, share


def check_result_size(header: Picture) -> None:
    height, width, channels = header.planes.shape
    check_size(height, width, channels, "the result")


def _white(picture: Picture) -> float:
    return 2**picture.bits - 1 if picture.bits else full_scale(picture.pixels.dtype)
