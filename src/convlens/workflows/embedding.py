"""The vectors that a trained or an ONNX model gives for files of pictures, and the similarity of two."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from convlens.errors import Argument, InputError, Message, about
from convlens.extras import has_extra
from convlens.images.resampling import resized
from convlens.learn.data.pictures import as_planes
from convlens.learn.faces.framing import CROPPED, Cropper, Framing, faces_in, is_photo
from convlens.learn.faces.threshold import Threshold
from convlens.learn.model import Model, unit_rows
from convlens.learn.storage import FACE_KEY, read_face
from convlens.outputs import check_writable, replacing
from convlens.plan.problem import Array
from convlens.workflows.model_inputs import MEAN, STD
from convlens.workflows.models import LayerRequest, OnnxFile, TrainedFile, open_model
from convlens.workflows.network_sizes import NoLayerError
from convlens.workflows.options import Progress
from convlens.workflows.paths import as_path, refuse_overwriting
from convlens.workflows.samples import Origin, Reader, Samples, read_samples
from convlens.workflows.sources import find_pictures
from convlens.workflows.streams import FileLike, Streams, is_stream

__all__ = ["Embeddings", "LayerRequest", "NoLayerError", "embed_files"]

FACE = Argument("face", True)


class Embeddings(NamedTuple):
    origins: list[Origin]
    vectors: Array  # (pictures, features), of length 1; NaN for a picture without exactly one face
    errors: list[Exception]  # one for each such picture
    threshold: Threshold | None
    is_of_faces: bool
    notes: list[Message]


class _Embedder(NamedTuple):
    reader: Reader
    vectors: Callable[[Samples], Array]
    threshold: Threshold | None
    is_of_faces: bool
    notes: Sequence[Message] = ()  # it may add to them as it reads


def embed_files(
    model_file: Path,
    inputs: Sequence[FileLike],
    target: FileLike | None,
    progress: Progress,
    request: LayerRequest,
    *,
    cropped: bool = False,
    face: bool = False,
    recursive: bool = False,
) -> Embeddings:
    """Write the vectors to the `.npy` file `target`. Without one, there must be two pictures.

    With `face`, any model counts as one for faces. `cropped` pictures are taken whole, whatever the model.
    """
    with Streams() as streams:
        path = None if target is None else _checked_target(target, streams)
        files = find_pictures(list(map(streams.source, inputs)), recursive=recursive, outputs=path).files
        if path:
            refuse_overwriting([model_file, *files], [path])
            check_writable(path)
        else:
            _check_pair(len(files), fewest=1)  # one IDX file may hold both
        embedder = _embedder(model_file, request, cropped, face)
        samples = read_samples(files, embedder.reader, streams, progress)
        if not path:
            _check_pair(len(samples.origins), fewest=2)
            if samples.refused:
                raise samples.errors()[0]
        vectors = samples.with_gaps(embedder.vectors(samples))
        if path and target:
            with replacing(path) as temporary, temporary.open("wb") as file:
                np.save(file, vectors)
            if is_stream(target):
                streams.send(path, target)
    notes = [*embedder.notes, *samples.notes]
    return Embeddings(samples.origins, vectors, samples.errors(), embedder.threshold, embedder.is_of_faces, notes)


def _checked_target(target: FileLike, streams: Streams) -> Path:
    path = streams.target(target, ".npy") if is_stream(target) else as_path(target, "target")
    if path.suffix.lower() != ".npy":
        raise ValueError(f"{path}: the name must end in .npy")
    return path


def _check_pair(count: int, fewest: int) -> None:
    if not fewest <= count <= 2:
        target = Argument("target", "vectors.npy")
        raise InputError("give ", target, " for the vectors, or exactly two pictures for their similarity")


def _embedder(model_file: Path, request: LayerRequest, cropped: bool, face: bool) -> _Embedder:
    file = open_model(model_file)
    if isinstance(file, OnnxFile):
        return _onnx_embedder(file, request, cropped, face)
    if not isinstance(file, TrainedFile):
        raise ValueError(f"{model_file}: holds weights but no layers; give a trained model or an .onnx model")
    if any(each is not None for each in request):
        options = (Argument("layer"), ", ", MEAN, ", ", STD, " and ", Argument("input_size"))
        raise InputError(f"{model_file}: has its own input and embedding; leave out ", *options)
    return _trained_embedder(file.model, cropped, face)


def _cropper(own: Cropper | None, height: int, width: int, face: bool) -> Cropper | None:
    """With `face`, a model that has no framing of its own gets the usual one."""
    return Cropper(Framing.usual(height, width), height, width) if face and not (own and own.framing) else own


def _trained_embedder(model: Model, cropped: bool, face: bool) -> _Embedder:
    form = model.preparation

    def vectors(samples: Samples) -> Array:
        if (blanks := form.blanks(samples.values)).any():
            raise ValueError(f"{samples.origins[blanks.argmax()]}: no mark found, so it has no vector")
        return model.vectors(samples.values)

    cropper = _cropper(form.cropper, form.height, form.width, face)
    # A stack of one's own may have been trained on faces. Its first two pictures are looked at, if that is possible.
    may_be_of_faces = (
        form.form == "picture" and form.channels in (1, 3) and not (face or cropped) and has_extra("faces")
    )
    looks, notes = iter(range(2 if may_be_of_faces else 0)), list[Message]()

    def sample(picture: Array) -> Array:
        if next(looks, None) is not None and not notes and is_photo(planes := as_planes(picture), faces_in(planes)):
            notes.append(
                Message("The pictures are taken whole, with their backgrounds; ", FACE, " compares their faces")
            )
        return form.sample(picture)

    reader = Reader(form.channels, None if cropped else cropper, sample)
    return _Embedder(reader, vectors, model.threshold, cropper is not None, notes)


def _onnx_embedder(file: OnnxFile, request: LayerRequest, cropped: bool, face: bool) -> _Embedder:
    file.check_fits(size := file.input_shape(request.input_size, None))
    own_layer = file.embedding_layer(size)
    if request.layer is None and own_layer is None:
        raise NoLayerError.listing(file.sizes_at(size), of_features=True)
    run = file.mapper(size, request._replace(layer=request.layer or own_layer))
    own, threshold = None, None
    if FACE_KEY in file.metadata and "network" in file.metadata:  # as `export` writes them
        with about(file.path):
            framing, threshold = read_face(file.metadata[FACE_KEY])
        own = Cropper(framing, size.height, size.width)
    cropper = _cropper(own, size.height, size.width, face)
    # Nothing in another model says whether it is one for faces.
    is_unknown = not (cropper or cropped) and size.channels in (1, 3)

    def vector(picture: Array) -> Array:
        planes = as_planes(picture, size.channels)
        if is_unknown and is_photo(planes, faces_in(planes)):
            advice = (FACE, " to crop to it for a face network, or ", CROPPED, " to take it whole")
            raise InputError("shows a face among other things; give ", *advice)
        values = run(resized(planes, *size[:2])).ravel()
        if not (np.isfinite(values).all() and values.any() and values.size > 1):
            raise ValueError("that layer gives one number, NaN, infinity or only zeros for it, so it has no vector")
        return unit_rows(values[None].astype(np.float64))[0].astype(np.float32)  # type: ignore[no-any-return]

    reader = Reader(size.channels, None if cropped else cropper, vector)
    is_as_trained = request.layer in (None, own_layer) and request.mean is None and request.std is None
    return _Embedder(reader, lambda samples: samples.values, threshold if is_as_trained else None, cropper is not None)
