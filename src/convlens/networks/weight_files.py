"""The named tensors in a model's file: `.safetensors`, `.npz` or `.onnx`. Nothing is ever unpickled."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

MODEL_SUFFIXES = (".safetensors", ".npz", ".onnx")
PICKLE_SUFFIXES = (".pt", ".pth", ".bin", ".ckpt", ".pkl", ".pickle")
# A trained model's file has its description under this one key of its metadata. Safetensors would write several
# keys in a random order, and equal models should be equal files.
MODEL_KEY = "convlens"
MAX_ARRAYS = 20_000  # in an .npz, where each costs a read
PICKLED = (
    "a pickle, which can run code when it is read; if you trust it, convert it with "
    "safetensors.torch.save_file(torch.load(FILE), 'model.safetensors'), torch.onnx.export or numpy.savez"
)

_TENSORFLOW_SUFFIXES = (".h5", ".keras", ".tflite")
_START = 32  # bytes that tell the formats apart
_LONGEST_NPY_HEADER = 4096
_SAFETENSORS_TYPES = {"BF": "bfloat", "F": "float", "I": "int", "U": "uint"}
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, OverflowError, SyntaxError, TokenError)


class TensorInfo(NamedTuple):
    """A tensor as it is stored. `dtype` is NumPy's name for its type."""

    name: str
    shape: tuple[int, ...]
    dtype: str


class Tensors(NamedTuple):
    """An open file's tensors, each read when it is asked for."""

    format: str
    infos: dict[str, TensorInfo]
    read: Callable[[str], NDArray[Any]]
    aliases: dict[str, str]  # from an ONNX convolution's name, or its output's, to its weights' name
    description: str | None = None  # of the network, as JSON, in a file that `convlens train` wrote


def format_of(path: Path) -> str | None:
    """One of safetensors, npz, onnx, pickle, tensorflow and pointer, by the content or the name; or None."""
    with path.open("rb") as file:
        start, suffix = file.read(_START), path.suffix.lower()
    if start.startswith(npy.MAGIC_PREFIX):
        return None
    if suffix in PICKLE_SUFFIXES:
        return "pickle"
    if suffix in _TENSORFLOW_SUFFIXES:
        return "tensorflow"
    if _header_length(start) is not None:  # before pickles, since the header's length may begin as they do
        return "safetensors"
    if start.startswith(b"PK") and start[2:4] in (b"\3\4", b"\5\6"):
        return "npz"
    if start[:2] in (b"\x80\2", b"\x80\3", b"\x80\4", b"\x80\5") or _is_early_pickle(start):
        return "pickle"
    if start.startswith(b"\x08"):  # the field that gives its version
        return "onnx"
    if start.startswith(b"version https://git-lfs"):
        return "pointer"
    return suffix[1:] if suffix in MODEL_SUFFIXES else None


def safetensors_header_length(path: Path) -> int | None:
    """The bytes of JSON that the file declares, or None if its content is not safetensors, whatever its name."""
    with path.open("rb") as file:
        return _header_length(file.read(_START))


def _header_length(start: bytes) -> int | None:
    """Safetensors has no signature. It starts with a 64-bit length, far under 2^32, and then a JSON object."""
    return int.from_bytes(start[:8], "little") if start[4:9] == b"\0\0\0\0{" else None


def _is_early_pickle(start: bytes) -> bool:
    """Protocols 0 and 1 have no signature, but begin so for a dict, a list or an array."""
    return start.startswith((b"(dp", b"(lp", b"}q", b"]q", b"cnumpy.", b"ccollections\n", b"ccopy_reg\n"))


@contextmanager
def open_tensors(path: Path, *, external_data: bool) -> Iterator[Tensors]:
    """With `external_data`, an ONNX model's weights may come from other files in its folder."""
    match format_of(path):
        case "safetensors":
            with open_safetensors(path) as tensors:
                yield tensors
        case "npz":
            with _open_npz(path) as tensors:
                yield tensors
        case "onnx":
            yield _open_onnx(path, external_data)
        case "pickle":
            raise ValueError(PICKLED)
        case "tensorflow":
            raise ValueError(
                "Keras and TensorFlow Lite files are not read; convert the model to ONNX, as tf2onnx does, "
                "or save its weights with numpy.savez"
            )
        case "pointer":
            raise ValueError("a Git LFS pointer, not the model; fetch that with `git lfs pull`")
        case _:
            raise ValueError("not a .safetensors, .npz or .onnx file; save the weights as one of those")


@contextmanager
def open_safetensors(path: Path) -> Iterator[Tensors]:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            infos = {}
            for name in file.keys():  # noqa: SIM118
                part = file.get_slice(name)
                kind = part.get_dtype().rstrip("0123456789")
                dtype = part.get_dtype().replace(kind, _SAFETENSORS_TYPES.get(kind, kind)).lower()
                infos[name] = TensorInfo(name, tuple(part.get_shape()), dtype)
            if any(info.dtype == "bfloat16" for info in infos.values()):
                import ml_dtypes  # noqa: F401  (gives NumPy that type)
            yield Tensors("safetensors", infos, file.get_tensor, {}, (file.metadata() or {}).get(MODEL_KEY))
    except SafetensorError as error:
        raise ValueError(f"not a complete .safetensors file: it is damaged or cut short ({error})") from None


@contextmanager
def _open_npz(path: Path) -> Iterator[Tensors]:
    try:
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith(".pkl") for name in archive.namelist()):  # as torch.save writes
                raise ValueError(PICKLED)
            members = {each.filename[:-4]: each for each in archive.infolist() if each.filename.endswith(".npy")}
            if len(members) > MAX_ARRAYS:
                raise ValueError(f"holds {len(members):,} arrays, over the limit of {MAX_ARRAYS:,}")

            def read(name: str) -> NDArray[Any]:
                import ml_dtypes

                with archive.open(members[name]) as file:
                    array = npy.read_array(file, allow_pickle=False)
                return array.view(ml_dtypes.bfloat16) if infos[name].dtype == "bfloat16" else array

            infos = {name: _npy_info(name, archive, member) for name, member in members.items()}
            yield Tensors("npz", infos, read, {})
    except _ZIP_ERRORS as error:
        raise ValueError(f"not a complete .npz file ({error})") from None


def npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any], int]:
    """A `.npy` array's shape and type, and where its values start."""
    header = io.BytesIO(file.read(_LONGEST_NPY_HEADER))
    read_header = npy.read_array_header_1_0 if npy.read_magic(header) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(header)
    return shape, dtype, header.tell()


def _npy_info(name: str, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> TensorInfo:
    """Reads only the header, so that the size can be checked before the array is decompressed."""
    # Python expands the other methods a whole block at a time, however large that turns out.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("compressed in a way that NumPy does not use; save it with numpy.savez_compressed")
    with archive.open(member) as file:
        shape, dtype, _ = npy_header(file)
    if dtype == "V2":  # NumPy saves bfloat16 as two bytes of no type
        return TensorInfo(name, shape, "bfloat16")
    return TensorInfo(name, shape, "object" if dtype.hasobject else dtype.name)


def _open_onnx(path: Path, external_data: bool) -> Tensors:
    from convlens.networks.onnx import loading

    graph = loading.load(path).graph
    stored, folder = loading.constants(graph), path.parent if external_data else None
    infos = {name: TensorInfo(name, tuple(t.dims), loading.type_name(t.data_type)) for name, t in stored.items()}
    layers = loading.convolution_weights(graph)
    return Tensors("onnx", infos, lambda name: loading.values_of(stored[name], folder), layers)
