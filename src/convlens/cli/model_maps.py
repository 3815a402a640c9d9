"""`convlens maps --model`: a picture and a layer's name in, that layer's maps out."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from convlens.cli.errors import about
from convlens.unicode import plain_signs

if TYPE_CHECKING:
    from convlens.images.picture import Picture, Pixels

_IMAGENET = {"--mean": (0.485, 0.456, 0.406), "--std": (0.229, 0.224, 0.225)}
_PREPARATIONS = {
    "mark": "the picture's mark, cut out and centred in {} x {}",
    "picture": "the picture resized to {} x {}",
    "face": "the picture resized to {} x {}, with a mean of 0 and a variance of 1",
}


class Request(NamedTuple):
    """The options as typed."""

    model: Path
    image: Path
    layer: str | None
    mean: str | None
    std: str | None
    size: str | None
    channel: int | None
    nodata: float | None


class LayerMaps(NamedTuple):
    """All that drawing and saving need of a model."""

    seen: Pixels  # the picture at the model's size, (H, W, C) with white at 1
    maps: Pixels  # (H', W', F)
    kernels: Pixels | None  # (F, kh, kw, C), to draw beside the maps
    name: str  # the layer's, as the model spells it
    preparation: str  # what was done to the picture, if anything
    classes: tuple[str, ...] = ()  # if the maps are those of a trained model's last layer
    are_distances: bool = False
    bitmaps: dict[str, Pixels] | None = None  # by their labels, where the layer's values make a picture


def layer_maps(request: Request, picture: Picture) -> LayerMaps:
    return _trained_maps(request, picture) if is_trained(request.model) else _onnx_maps(request, picture)


def is_trained(path: Path) -> bool:
    """Whether `convlens train` wrote the model, which is else an ONNX one. Bare weights are refused."""
    from convlens.networks.weight_files import format_of, open_tensors

    if format_of(path) in ("onnx", None):
        return False
    with about(path), open_tensors(path, external_data=False) as tensors:  # it refuses what holds no plain weights
        if tensors.description is not None:
            return True
        raise ValueError(f"holds weights but no layers; use `convlens maps IMAGE -k {path}:TENSOR`, or an .onnx model")


def _trained_maps(request: Request, picture: Picture) -> LayerMaps:
    from convlens.cli.net import table
    from convlens.learn import load_model
    from convlens.learn.data.pictures import plane_of
    from convlens.learn.targets import BITMAP

    if request.mean or request.std or request.size:
        raise ValueError(f"{request.model}: prepares its own input; leave out --mean, --std and --input")
    model = load_model(request.model)
    if request.layer is None:
        print(table(model.layers[0].input, model.layers), flush=True)
        raise ValueError(f"{request.model}: name one of these layers with --layer")
    height, width = picture.pixels.shape[:2]
    grey = seen_by_model(request, picture, height, width, 1)[..., 0]
    maps = model.maps(plane_of(picture) if picture.alpha and request.channel is None else grey)  # as `predict` does
    name = request.layer if request.layer in maps else {each.lower(): each for each in maps}.get(request.layer.lower())
    if name is None:
        raise ValueError(f"{request.model}: has no layer {request.layer!r}; its layers are {', '.join(maps)}")
    seen = maps["input"] - maps["input"].min()
    form, last = model.preparation, model.layers[-1].layer
    done = _PREPARATIONS[form.form].format(form.height, form.width)
    done += ", and framed to {} x {}".format(*seen.shape) * bool(form.margin)
    found = LayerMaps(seen / (seen.max() or 1), maps[name], model.kernels(name), name, done)
    if name == last.name:
        return found._replace(classes=model.classes, are_distances=last.kind == "distance")
    is_bitmap = maps[name].shape == (1, 1, math.prod(BITMAP)) and found.kernels is None
    if name == list(maps)[-2] and last.kind == "distance" and is_bitmap:
        nearest = int(maps[last.name].argmin())
        target = model.tensors[f"{last.name}.targets"][:, nearest]
        bitmaps = {f"{name}, as a picture": maps[name], f"nearest target: {model.classes[nearest]}": target}
        return found._replace(bitmaps={label: values.reshape(BITMAP) for label, values in bitmaps.items()})
    return found


def _onnx_maps(request: Request, picture: Picture) -> LayerMaps:
    from convlens.networks.notation import read_shape
    from convlens.networks.onnx.model import OnnxModel

    with about(request.model):
        model = OnnxModel(request.model)
        wanted = None if request.size is None else read_shape(request.size, model.channels)
        size = model.size(wanted, picture.pixels.shape)
        if request.layer is None:
            from convlens.cli.net import table
            from convlens.networks import Shape
            from convlens.networks.onnx.sizes import measure_model

            print(table(Shape(*size), measure_model(model, Shape(*size))), flush=True)
            raise ValueError("name one of these layers with --layer")
        step, tensor = model.step(request.layer)
        model.check_fits(size)
    seen = seen_by_model(request, picture, *size)
    pixels = normalised(request, seen)
    with about(request.model):
        if model.input.dtype == "uint8":
            if request.mean or request.std:
                raise ValueError("takes 8-bit pixels and scales them itself; leave out --mean and --std")
            pixels = (255 * seen).round().clip(0, 255)
        done = _PREPARATIONS["picture"].format(*size) * (seen.shape[:2] != picture.pixels.shape[:2])
        return LayerMaps(seen, model.maps(pixels, tensor), model.kernels(step), request.layer, done)


def seen_by_model(request: Request, picture: Picture, height: int, width: int, channels: int) -> Pixels:
    """The whole picture as (height, width, channels), with white at 1."""
    import numpy as np

    from convlens.images.resampling import resized
    from convlens.workflows.mapping import input_of

    with about(request.image):
        if channels not in (1, 3) and (channels != picture.bands or request.channel is not None):
            raise ValueError(f"does not give the {channels} channels that the model reads")
        planes = input_of(picture, channels, request.channel, request.nodata, "scaled").planes
        if not np.isfinite(planes).all():  # a ReLU or a pooling may turn NaN into a number that looks sound
            raise ValueError("has missing or infinite pixels, which a model cannot take; fill them first")
    return planes if planes.shape[:2] == (height, width) else resized(planes, height, width)


def normalised(request: Request, seen: Pixels) -> Pixels:
    import numpy as np

    mean, std = (
        _per_channel(*each, seen.shape[2]) for each in (("--mean", request.mean or "0"), ("--std", request.std or "1"))
    )
    if min(std) <= 0:
        raise ValueError(f"--std must be over 0, not {request.std!r}")
    if max(mean) > 1 >= seen.max():
        raise ValueError("--mean is for pixels from 0 to 1; divide it and --std by 255")
    pixels: Pixels = (seen - np.array(mean, np.float32)) / np.array(std, np.float32)
    return pixels


def _per_channel(option: str, text: str, channels: int) -> tuple[float, ...]:
    try:
        words = plain_signs(text).strip("[]() ").replace(",", " ").split()
        numbers = _IMAGENET[option] if text.lower() == "imagenet" else tuple(map(float, words))
    except ValueError:
        numbers = ()
    if len(numbers) not in (1, channels) or not all(map(math.isfinite, numbers)):
        more = {1: ", as the model reads one channel", 3: ", R,G,B or imagenet"}.get(channels, f" or {channels}")
        raise ValueError(f"{option} must be one number{more}, not {text!r}")
    return numbers
