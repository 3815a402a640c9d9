"""Output files that appear whole or not at all."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty temporary file, which takes the place of `path` if the block ends without an error.

    It lies beside `path` and has the same suffix. A link is written through, an old file's permissions
    are kept, and a failure to write is reported under the name `path`.
    """
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".convlens-{os.urandom(8).hex()}{Path(path).suffix}"
    try:
        old_mode = _mode_of_replaceable(target)
        # A private file stays private while its successor is being written.
        temporary.touch(0o666 if old_mode is None else 0o600, exist_ok=False)
        yield temporary
        if old_mode is not None:
            temporary.chmod(old_mode)
        temporary.replace(target)
    except OSError as error:
        if error.filename is not None and os.fspath(error.filename) not in (str(temporary), str(target)):
            raise  # about another file, such as an input that is read inside the block
        cause = "its folder does not exist" if error.errno == errno.ENOENT else error.strerror or str(error)
        raise OSError(error.errno, f"cannot be written: {cause}", os.fspath(path)) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def _mode_of_replaceable(target: Path) -> int | None:
    """The permissions of the file at `target`, if any. A rename would go past all that is refused here."""
    try:
        mode = target.stat().st_mode
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(mode):
        raise OSError(errno.EISDIR, "it is a folder")
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "it is not a regular file")
    if not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")
    return stat.S_IMODE(mode)
