"""Output files and folders that appear whole or not at all."""

from __future__ import annotations

import errno
import os
import shutil
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # from Linux's headers


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty temporary file, which takes the place of `path` if the block ends without an error.

    It lies beside `path` and has the same suffix. A link is written through, an old file's permissions
    are kept, and a failure to write is reported under the name `path`.
    """
    target = Path(os.path.realpath(path))
    temporary = _hidden_beside(target, Path(path).suffix)
    try:
        with _reported_as(path, target, temporary):
            old_mode = _mode_of_replaceable(target)
            # A private file stays private while its successor is being written.
            temporary.touch(0o666 if old_mode is None else 0o600, exist_ok=False)
            with _locked(temporary):
                yield temporary
                if old_mode is not None:
                    temporary.chmod(old_mode)
                temporary.replace(target)
    finally:
        with suppress(OSError):
            temporary.unlink()


def check_writable(path: str | os.PathLike[str]) -> None:
    """Fail now as `replacing` would, before hours go into what is to be written."""
    target = Path(os.path.realpath(path))
    temporary = _hidden_beside(target, "")
    with _reported_as(path, target, temporary):
        _mode_of_replaceable(target)
        temporary.touch(exist_ok=False)
        temporary.unlink()


@contextmanager
def replacing_folder(path: str | os.PathLike[str], check_old: Callable[[Path], None]) -> Iterator[Path]:
    """`replacing` for a folder. `check_old` raises an `OSError` if what stands at `path` must not be deleted."""
    target = Path(os.path.realpath(path))
    temporary = _hidden_beside(target, ".unfinished")

    def old_mode() -> int | None:
        if not os.path.lexists(target):
            return None
        check_old(target)
        if not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, "it is read-only")
        return stat.S_IMODE(target.stat().st_mode)

    try:
        with _reported_as(path, target, temporary):
            mode = old_mode()
            temporary.mkdir(0o777 if mode is None else mode)
            with _locked(temporary):
                yield temporary
                if (mode := old_mode()) is None:  # asked again, since the block may have taken hours
                    temporary.rename(target)
                else:
                    temporary.chmod(mode)
                    _exchange(temporary, target)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def _exchange(new: Path, old: Path) -> None:
    """Make two folders trade names: in one step where the system can, and else with `old` put back on failure."""
    import ctypes

    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if swap and swap(_AT_FDCWD, bytes(new), _AT_FDCWD, bytes(old), _RENAME_EXCHANGE) == 0:
        return
    aside = _hidden_beside(old, ".old")
    try:
        old.rename(aside)
        new.rename(old)
    finally:
        if aside.exists():
            aside.rename(new if old.exists() else old)


def remove_abandoned(path: str | os.PathLike[str]) -> None:
    """Delete the unfinished outputs for `path` that killed processes of this machine have left."""
    target = Path(os.path.realpath(path))
    for temporary in target.parent.glob(f"{_prefix(target)}*"):
        with suppress(OSError):
            # The owner of an empty one may be about to lock it.
            has_begun = any(temporary.iterdir()) if temporary.is_dir() else temporary.stat().st_size > 0
            if has_begun and temporary.suffix != ".old":
                with _locked(temporary) as is_free:
                    if is_free:
                        (shutil.rmtree if temporary.is_dir() else os.unlink)(temporary)


@contextmanager
def _locked(temporary: Path) -> Iterator[bool]:
    """Whether this process got the lock, which the system lifts when its holder dies. Some disks have no locks."""
    with ExitStack() as stack:
        held = False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                stack.callback(os.close, descriptor := os.open(temporary, os.O_RDONLY | os.O_NOFOLLOW))
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                held = True
        yield held


def _prefix(target: Path) -> str:
    """It stands for the machine too, since a lock may not show on another."""
    machine = "" if sys.platform == "win32" else os.uname().nodename
    return f".convlens-{zlib.crc32(os.fsencode(f'{machine}/{target.name}')):08x}-"


def _hidden_beside(target: Path, suffix: str) -> Path:
    return target.parent / f"{_prefix(target)}{os.urandom(6).hex()}{suffix}"


@contextmanager
def _reported_as(path: str | os.PathLike[str], *own: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.filename is not None and not any(map(Path(error.filename).is_relative_to, own)):
            raise  # about another file, such as an input that is read inside the block
        cause = "its folder does not exist" if error.errno == errno.ENOENT else error.strerror or str(error)
        raise OSError(error.errno, f"cannot be written: {cause}", os.fspath(path)) from error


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
