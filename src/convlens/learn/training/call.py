"""`train`: from labelled pictures to a model, in one call."""

from __future__ import annotations

import numbers
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from convlens.errors import Argument, InputError, InputTypeError
from convlens.learn.data.datasets import Source, prepared, source_in, source_of
from convlens.learn.model import Model
from convlens.learn.training.loop import Epoch, Training
from convlens.learn.training.setup import Request
from convlens.networks.notation import InputSize, size_text


def train(
    network: str | os.PathLike[str],
    data: str | os.PathLike[str] | tuple[ArrayLike | Sequence[ArrayLike], ArrayLike],
    *,
    input_size: InputSize | None = None,
    epochs: int | None = None,
    rate: float | None = None,
    batch: int | None = None,
    distort: bool = False,
    cropped: bool = False,
    seed: int = 0,
    on_epoch: Callable[[Epoch], object] | None = None,
) -> Model:
    """Train a network on labelled pictures, as `convlens train` does, and return its best epoch's model.

    Parameters
    ----------
    network : str or path
        A built-in network's name, a typed stack of layers, or a file of them. The classes size its last layer.
    data : path, or (pictures, labels)
        A folder of IDX files, or one with a folder for each class. Or else an array (N, H, W) or (N, H, W, C), or a
        list of pictures of any sizes, with a number or a name for each. Floats have white at 1.
    input_size : int, (H, W), (H, W, C) or "HxWxC", optional
        What the pictures are brought to. By default the network's own, or else that of the pictures.
    epochs, rate, batch : optional
        The passes over the data, the peak learning rate, and the pictures in each step.
    distort : bool
        Shift, scale, squeeze, shear and rotate each picture at random, each time it is used.
    cropped : bool
        For a network for faces: take each picture whole, with no search for its face.
    seed : int
        The same seed, data and machine give the same model.
    on_epoch : function, optional
        Gets each epoch's `number`, and its `training` and `validation` scores, each with a `loss` and an `error`.
    """
    if not isinstance(network, str | os.PathLike):
        raise InputTypeError(
            Argument("network"), f" must be a name, a stack of layers as text, or a path, not {network!r}"
        )
    for name, value, least in (("epochs", epochs, 1), ("batch", batch, 1), ("seed", seed, 0)):
        if value is not None and not (isinstance(value, numbers.Integral) and value >= least):
            raise InputError(Argument(name), f" must be a whole number from {least}, not {value!r}")
    size = None if input_size is None else size_text(input_size)
    request, source = Request.read(os.fspath(network), size, rate, batch and int(batch)), _source(data)
    setup = request.setup(source)
    training = Training(setup, prepared(source, setup.preparation, cropped), seed, epochs, distort)
    for epoch in training.run():
        if on_epoch:
            on_epoch(epoch)
    assert training.best
    return training.finished(training.best[1])


def _source(data: Any) -> Source:
    if isinstance(data, str | os.PathLike):
        return source_in(Path(data))
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputTypeError(Argument("data"), " must be a folder, or a pair (pictures, labels)")
    return source_of(*data)
