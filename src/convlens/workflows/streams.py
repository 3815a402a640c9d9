"""Standard input and output, and file objects, in place of files.

They go through temporary files. So a picture of any size is read in pieces, and a failure sends nothing out.
"""

from __future__ import annotations

import io
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import IO, Any, TypeAlias

from convlens.errors import USER_ERRORS, Argument, InputError, InputTypeError, parts_of, reworded
from convlens.images.file_objects import is_on_disk, write_all
from convlens.images.formats import SIGNATURE_BYTES, format_of_content
from convlens.workflows.paths import PathLike, as_path

FileLike: TypeAlias = PathLike | IO[bytes]

DASH = "-"
_CHUNK_BYTES = 1 << 20


def is_stream(value: object) -> bool:
    """Only the text "-" is a stream, so `Path("-")` and "./-" name a file."""
    return value == DASH if isinstance(value, str) else hasattr(value, "read") or hasattr(value, "write")


class Streams(ExitStack):
    """Inside this block the temporary files exist. An error that leaves it names the streams in their place."""

    def __init__(self) -> None:
        super().__init__()
        self._names: dict[str, str] = {}
        self.files: dict[str, int] = {}  # by its temporary file, the descriptor of a stream that is a file on disk

    def source(self, value: Any) -> Path:
        """The file of that name, or a copy of that stream under its format's suffix."""
        if not is_stream(value):
            return as_path(value, "source")
        name = "standard input" if isinstance(value, str) else "the source"
        if isinstance(value, str):
            if name in self._names.values():
                raise InputError("standard input can be read only once; give - once")
            if not hasattr(sys.stdin, "buffer") or sys.stdin.isatty():
                raise InputError("- reads standard input, and nothing is piped in; name a file, or add < FILE")
            value = sys.stdin.buffer
        path = self._folder() / "picture"
        with path.open("w+b") as file:
            while chunk := value.read(_CHUNK_BYTES):
                if isinstance(chunk, str):
                    raise InputTypeError(Argument("source"), " must be open in binary mode")
                file.write(chunk)
            file.seek(0)
            format = format_of_content(file.read(SIGNATURE_BYTES))
        path = path.rename(path.with_suffix(format.suffixes[0])) if format else path
        return self._standing_for(value, name, path)

    def target(self, stream: Any, suffix: str) -> Path:
        """A file to write, which `send` then copies to `stream`."""
        name = "standard output" if isinstance(stream, str) else "the target"
        if isinstance(stream, str):
            if not hasattr(sys.stdout, "buffer"):  # as in a notebook
                raise InputError("standard output takes only text here; give ", Argument("target"), " a name")
            if sys.stdout.isatty():
                raise InputError(
                    "standard output is a terminal; add > FILE or a pipe, or give ", Argument("target"), " a name"
                )
            stream = sys.stdout.buffer
        if isinstance(stream, io.TextIOBase):
            raise InputTypeError(Argument("target"), " must be open in binary mode")
        if suffix.lower().endswith(".zarr"):
            raise InputError(f"{name} cannot take Zarr, which is a folder; use ", Argument("format", "tif"))
        return self._standing_for(stream, name, self._folder() / f"output{suffix}")

    def _standing_for(self, stream: Any, name: str, path: Path) -> Path:
        self._names[str(path)] = name
        if is_on_disk(stream):
            self.files[str(path)] = stream.fileno()
        return path

    def send(self, path: Path, stream: Any) -> None:
        if len(os.listdir(path.parent)) > 1:
            raise InputError(
                f"{path}: cannot take the sidecar files that hold the map position; use ", Argument("format", "tif")
            )
        if isinstance(stream, str):
            sys.stdout.flush()
        output = sys.stdout.buffer if isinstance(stream, str) else stream
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                write_all(output, chunk)
        if hasattr(output, "flush"):
            output.flush()

    def name_of(self, path: Path) -> str | None:
        """What a user calls the stream that `path` stands for, if it does."""
        return self._names.get(str(path))

    def shown(self, path: Path) -> Path:
        """For a record of the work."""
        return Path(DASH) if self.name_of(path) else path

    def _folder(self) -> Path:
        import tempfile

        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="convlens-")))

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        super().__exit__(kind, error, trace)
        if isinstance(error, OSError) and error.filename in self._names:
            error.filename = self._names[error.filename]
        elif isinstance(error, USER_ERRORS):
            parts = list(parts_of(error))
            for path, name in self._names.items():
                parts = [part.replace(path, name) if isinstance(part, str) else part for part in parts]
            if parts != list(parts_of(error)):
                raise reworded(error, *parts) from None
