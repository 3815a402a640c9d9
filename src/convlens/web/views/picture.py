"""The photo before and after `convlens filter`: whole, or a part of it pixel for pixel."""

from __future__ import annotations

from typing import Any

from convlens.images.picture import Picture
from convlens.web.filtered import FilteredPhoto
from convlens.web.request import ViewRequest
from convlens.web.tones import Tones, colours, tones_of

_LONGEST_FRAME = 4096
_USUAL_FRAME = 960


def before(request: ViewRequest) -> dict[str, Any]:
    return _framed(request, request.photo.picture, request.photo.tones)


def after(request: ViewRequest) -> dict[str, Any]:
    filtered, photo = FilteredPhoto(request), request.photo
    result, kernel, scale = filtered.picture(), filtered.kernel, filtered.filter.viewing_scale(photo.picture)
    is_alike = result.pixels.dtype == photo.picture.pixels.dtype and not filtered.sums_to_zero
    tones = photo.tones if is_alike else tones_of(result)
    notes = []
    if len(kernel.bank) > 1:
        divided = f", divided by {scale[0]:.4g} to fit" if scale else ""
        notes.append(f"A gradient pair gives its magnitude{divided}. To blur or sharpen, pick gaussian or unsharp.")
    elif scale:
        notes.append(f"The weights sum to 0, so mid-grey stands for 0, and the result is divided by {scale[0]:.4g}.")
    if tones.is_stretched:
        notes.append(f"The screen shows {tones.black:.4g} as black and {tones.white:.4g} as white; the file keeps all.")
    if photo.pages > 1:
        notes.append(f"This is the first of {photo.pages} pages, and the download holds them all.")
    label = kernel.name if len(kernel.bank) > 1 else kernel.labels[0]
    return {**_framed(request, result, tones), "label": label, "notes": notes}


def _framed(request: ViewRequest, picture: Picture, tones: Tones) -> dict[str, Any]:
    """What a frame of `height` x `width` shows: all of the picture, or with `zoom` the part around `y` and `x`."""
    fields, size = request.fields, picture.pixels.shape[:2]
    frame = [max(1, fields.place(name, _LONGEST_FRAME + 1, _USUAL_FRAME)) for name in ("height", "width")]
    top, left, step = 0, 0, 1
    if picture.bottom_up:
        picture = picture.through(lambda each: each[::-1])
    if fields.text("zoom") == "1":
        top, left = (
            max(0, min(fields.place(name, side, side // 2) - shown // 2, side - shown))
            for name, side, shown in zip("yx", size, frame, strict=True)
        )
        picture = picture.through(lambda each: each[top : top + frame[0], left : left + frame[1]])
    else:
        step = max(1, round(max(size[0] / frame[0], size[1] / frame[1])))
    return {"colours": colours(picture, tones, step), "size": size, "corner": (top, left), "step": step}
