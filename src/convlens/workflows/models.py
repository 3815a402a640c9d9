"""`open_model`: one interface to trained convlens models, ONNX models and files of bare weights."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from convlens.errors import Argument, InputError, InputTypeError, about
from convlens.images.picture import Pixels
from convlens.kernels.learned import banks_in, learned_kernel
from convlens.networks import Shape
from convlens.networks.notation import read_shape
from convlens.networks.shipped import model_path
from convlens.networks.weight_files import format_of, open_tensors
from convlens.ops.tables import ShownAsTable, Table
from convlens.workflows.model_inputs import MEAN, STD, ModelInput, standardised
from convlens.workflows.network_sizes import InputSize, NetworkSizes, NoLayerError, size_text
from convlens.workflows.paths import PathLike, as_path

PerChannel: TypeAlias = float | str | ArrayLike

_INPUT_SIZE = Argument("input_size")
_PREPARATIONS = {
    "mark": "the picture's mark, cut out and centred in {} x {}",
    "picture": "the picture resized to {} x {}",
    "face": "the picture resized to {} x {}, with a mean of 0 and a variance of 1",
}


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


class LayerRequest(NamedTuple):
    layer: str | None
    mean: PerChannel | None = None
    std: PerChannel | None = None
    input_size: InputSize | None = None


def open_model(path: PathLike, *, external_data: bool = True) -> ModelFile:
    """Open an `.onnx` model, a model that `convlens train` wrote, or the weights in a `.safetensors` or `.npz` file.

    "lenet5" is the shipped LeNet-5, which reads digits. Nothing is ever unpickled. ONNX needs the `onnx` extra.
    With `external_data=False`, an ONNX model's weights are not read from other files in its folder.

    Returns
    -------
    ModelFile
        With `layers`, `kernels`, `kernel(name)` and `maps(image, layer)`.
    """
    path = as_path(path, "path")
    if model_path(path) != path:
        return TrainedFile(path)
    if format_of(path) in ("onnx", None):
        return OnnxFile(path, external_data=external_data)
    with about(path), open_tensors(path, external_data=False) as tensors:
        is_trained = tensors.description is not None
    return TrainedFile(path) if is_trained else ModelFile(path)


class ModelFile(ShownAsTable):
    """A file of weights. Its subclasses also know the layers that use them."""

    def __init__(self, path: Path, *, external_data: bool = True) -> None:
        self.path, self._external_data = path, external_data
        self._file = model_path(path)  # a shipped model goes by its name

    def table(self) -> Table:
        """What the model shows of itself at the prompt and in a notebook."""
        with about(self.path), open_tensors(self._file, external_data=False) as tensors:
            rows = [(info.name, "x".join(map(str, info.shape))) for info in tensors.infos.values()]
        return Table(rows, "<>", ("tensor", "shape"), str(self.path), ["It holds weights, but no layers to run."])

    @property
    def layers(self) -> tuple[str, ...]:
        """The names that `maps` takes, from first to last. Bare weights have none."""
        return ()

    @cached_property
    def kernels(self) -> dict[str, tuple[int, ...]]:
        """The stored shape of each bank of kernels, by the name that `kernel` takes."""
        with about(self.path), open_tensors(self._file, external_data=False) as tensors:
            banks = [info for info in tensors.infos.values() if len(info.shape) == 4]
        return {info.name: info.shape for info in banks or banks_in(self._file)}

    def kernel(self, name: str, order: str | None = None) -> NDArray[np.float64]:
        """One bank as `conv` takes it. `order` names its stored axes, as in `convlens.kernel`."""
        return learned_kernel(self._file, name, order, external_data=self._external_data).weights

    def maps(
        self,
        image: PathLike | ArrayLike,
        layer: str,
        *,
        mean: PerChannel | None = None,
        std: PerChannel | None = None,
        input_size: InputSize | None = None,
        channel: int | None = None,
        page: int | None = None,
        nodata: float | None = None,
        axes: str | None = None,
    ) -> Pixels:
        """Run the model on a picture as far as `layer`.

        Parameters
        ----------
        image : str, path, or array (H, W) or (H, W, C)
            Integers are scaled by their type's maximum, and floats have white at 1. It is brought to the model's size.
        layer : str
            One of `layers`.
        mean, std : a number, one a channel, or "imagenet", optional
            An ONNX model gets (pixel - mean) / std.
        input_size : int, (H, W) or "HxW", optional
            For an ONNX model of any size. By default the picture's own.
        channel, page, nodata, axes
            As in `maps_file`.

        Returns
        -------
        ndarray of floats, (H', W', F)
        """
        source = ModelInput.read(image, page, channel, nodata, axes, self.channels)
        return self.layer_maps(source, LayerRequest(layer, mean, std, input_size)).maps

    @property
    def channels(self) -> int:
        """Of the model's input."""
        raise self._no_layers()

    def sizes(self, input_size: InputSize | None = None) -> NetworkSizes:
        raise self._no_layers()

    def layer_maps(self, source: ModelInput, request: LayerRequest) -> LayerMaps:
        raise self._no_layers()

    def _no_layers(self) -> InputError:
        example = Argument("kernel", f"{self.path}:TENSOR")
        return InputError(
            f"{self.path}: holds weights but no layers; use ",
            Argument("maps_file"),
            " with ",
            example,
            ", or an .onnx model",
        )


class TrainedFile(ModelFile):
    def __init__(self, path: Path) -> None:
        from convlens.learn import load_model

        super().__init__(path)
        self.model = load_model(path)

    def table(self) -> Table:
        return self.model.table()._replace(title=str(self.path))

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(sized.layer.name for sized in self.model.layers)

    @property
    def channels(self) -> int:
        return self.model.preparation.channels

    def sizes(self, input_size: InputSize | None = None) -> NetworkSizes:
        if input_size is not None:
            raise InputError(f"{self.path}: was trained at one size; leave out ", _INPUT_SIZE)
        return NetworkSizes(self.path.name, self.model.layers[0].input, self.model.layers)

    def layer_maps(self, source: ModelInput, request: LayerRequest) -> LayerMaps:
        from convlens.learn.data.pictures import planes_of

        if any(each is not None for each in (request.mean, request.std, request.input_size)):
            raise InputError(f"{self.path}: prepares its own input; leave out ", MEAN, ", ", STD, " and ", _INPUT_SIZE)
        if request.layer is None:
            raise NoLayerError.listing(self.sizes())
        model, picture, name = self.model, source.picture, self._layer_named(_layer_name(request.layer))
        planes = source.planes(len(picture.pixels), picture.pixels.shape[1], self.channels)
        is_layered = picture.alpha and source.channel is None
        maps = model.maps(planes_of(picture, self.channels) if is_layered else planes)  # as in predicting
        seen, form, last = maps["input"] - maps["input"].min(), model.preparation, model.layers[-1].layer
        preparation = _PREPARATIONS[form.form].format(form.height, form.width)
        if form.margin:
            preparation += ", and framed to {} x {}".format(*seen.shape)
        found = LayerMaps(seen / (seen.max() or 1), maps[name], model.kernels(name), name, preparation)
        if name == last.name:
            return found._replace(classes=model.classes, are_distances=last.kind == "distance")
        if name == list(maps)[-2] and last.kind == "distance" and found.kernels is None:
            return found._replace(bitmaps=self._bitmaps(name, maps))
        return found

    def _layer_named(self, given: str) -> str:
        names = ("input", *self.layers)
        name = given if given in names else {each.lower(): each for each in names}.get(given.lower())
        if name is None:
            raise ValueError(f"{self.path}: has no layer {given!r}; its layers are {', '.join(names)}")
        return name

    def _bitmaps(self, name: str, maps: dict[str, Pixels]) -> dict[str, Pixels] | None:
        """The layer before the distances as a picture, beside the nearest class's target."""
        from convlens.learn.targets import BITMAP

        if maps[name].shape != (1, 1, math.prod(BITMAP)):
            return None
        nearest = int(maps[self.layers[-1]].argmin())
        target = self.model.tensors[f"{self.layers[-1]}.targets"][:, nearest]
        return {
            f"{name}, as a picture": maps[name].reshape(BITMAP),
            f"nearest target: {self.model.classes[nearest]}": target.reshape(BITMAP),
        }


class OnnxFile(ModelFile):
    def __init__(self, path: Path, *, external_data: bool = True) -> None:
        from convlens.networks.onnx.model import OnnxModel

        super().__init__(path, external_data=external_data)
        with about(path):
            self._model = OnnxModel(path, external_data=external_data)

    def table(self) -> Table:
        """Without sizes, which may need an input size or a run of the model."""
        model, rows = self._model, []
        for name, node in model.steps:
            weights = model.constants.get(node.input[1]) if node.op_type == "Conv" and node.input[1:] else None
            rows.append((name, node.op_type, "" if weights is None else "x".join(map(str, weights.dims))))
        shape = "x".join(str(model.input.side(letter) or letter) for letter in "HWC")
        notes = [f"The input is {shape}. sizes() gives each layer's output size, receptive field and cost."]
        return Table(rows, "<<>", ("layer", "operation", "kernels"), str(self.path), notes)

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(step.name for step in self._model.steps)

    @property
    def channels(self) -> int:
        return self._model.channels

    def sizes(self, input_size: InputSize | None = None) -> NetworkSizes:
        return self.sizes_at(self.input_shape(input_size, None))

    @property
    def has_fixed_size(self) -> bool:
        return all(map(self._model.input.side, "HW"))

    def check_fits(self, size: Shape, limit: int | None = None) -> None:
        """Refuse a size at which a layer gives over `limit` values, or would fill the memory."""
        with about(self.path):
            self._model.check_fits(size, limit=limit)

    def weights(self, layer: str) -> Pixels | None:
        """A convolution's weights as (F, kh, kw, C); None for another kind of layer."""
        with about(self.path):
            return self._model.weights(self._model.step(layer)[0])

    def input_shape(self, input_size: InputSize | None, picture: tuple[int, ...] | None) -> Shape:
        """The model's own as far as that is fixed, then `input_size`, then the picture's."""
        with about(self.path):
            wanted = None if input_size is None else read_shape(size_text(input_size), self.channels)
            return Shape(*self._model.size(wanted, picture))

    def sizes_at(self, shape: Shape) -> NetworkSizes:
        from convlens.networks.onnx.sizes import measure_model

        with about(self.path):
            return NetworkSizes(self.path.name, shape, measure_model(self._model, shape))

    def layer_maps(self, source: ModelInput, request: LayerRequest) -> LayerMaps:
        model, size = self._model, self.input_shape(request.input_size, source.picture.pixels.shape)
        if request.layer is None:
            raise NoLayerError.listing(self.sizes_at(size))
        with about(self.path):
            model.step(_layer_name(request.layer))  # a wrong name is refused before the picture is resized
            model.check_fits(size)
        found = self.maps_of_planes(source.planes(*size), request)
        is_resized = size[:2] != source.picture.pixels.shape[:2]
        return found._replace(preparation=_PREPARATIONS["picture"].format(*size)) if is_resized else found

    def maps_of_planes(self, seen: Pixels, request: LayerRequest) -> LayerMaps:
        """For a picture (H, W, C) that has the model's size already, with white at 1."""
        maps, name = self.mapper(Shape(*seen.shape), request)(seen), _layer_name(request.layer)
        with about(self.path):
            return LayerMaps(seen, maps, self._model.kernels(self._model.step(name)[0]), name, "")

    def mapper(self, size: Shape, request: LayerRequest) -> Callable[[Pixels], Pixels]:
        """Gives the layer's maps for pictures of that size, with white at 1. The model is loaded once."""
        model, takes_bytes = self._model, self._model.input.dtype == "uint8"
        if takes_bytes and (request.mean is not None or request.std is not None):
            raise InputError(f"{self.path}: takes 8-bit pixels and scales them itself; leave out ", MEAN, " and ", STD)
        with about(self.path):
            run = model.mapper(size, model.step(_layer_name(request.layer))[1])

        def maps(seen: Pixels) -> Pixels:
            pixels = (255 * seen).round().clip(0, 255) if takes_bytes else standardised(seen, request.mean, request.std)
            with about(self.path):
                return run(pixels)

        return maps

    @property
    def metadata(self) -> dict[str, str]:
        return {each.key: each.value for each in self._model.proto.metadata_props}

    def embedding_layer(self, size: Shape) -> str | None:
        """The output that holds features, if exactly one does."""
        with about(self.path):
            outputs = self._model.feature_outputs(size)
        return outputs[0] if len(outputs) == 1 else None


def _layer_name(layer: object) -> str:
    if not isinstance(layer, str):
        raise InputTypeError(Argument("layer"), f" must be a layer's name, not {layer!r}")
    return layer
