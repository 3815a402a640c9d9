"""The disk cache: one file an entry, in a folder that no other user can write to.

A file holds a checksum, the whole key and the value. Any trouble with the folder or a file is a miss.
"""

from __future__ import annotations

import contextlib
import os
import re
import stat
import sys
from importlib.util import source_hash

from convlens.cpu.compiler import guard

MOST_BYTES = 64 * 2**20
MOST_ENTRIES = 1024
CHECKSUM_BYTES = 8
# The folder may hold the user's own files too; only names of this form are ever deleted.
OWN_NAMES = r"[0-9a-f]{16}\.convlens(\.[0-9a-f]{16})?"
# A link is not followed, and a pipe is not waited for.
_READ = os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


def folder() -> str | None:
    """Where entries are to be kept, or None for nowhere."""
    chosen = os.environ.get("CONVLENS_CACHE", "")
    if chosen.strip().lower() == "off" or sys.is_finalizing():  # by then `open` and imports may be gone
        return None
    if chosen:
        return os.path.expanduser(chosen)
    if sys.platform == "linux":  # the answer of platformdirs, whose import takes longer than loading every module
        base = os.environ.get("XDG_CACHE_HOME", "").strip()
        path = os.path.join(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "convlens")
    else:
        with guard.importing():
            import platformdirs

        path = platformdirs.user_cache_dir("convlens", appauthor=False)
    return path if os.path.isabs(path) and not _in_home_of_another(path) else None


def _in_home_of_another(path: str) -> bool:
    """As under sudo, where a folder that root made would lock the home's owner out of the cache."""
    home = os.path.expanduser("~")
    with contextlib.suppress(OSError):
        return sys.platform != "win32" and path.startswith(home + os.sep) and os.stat(home).st_uid != os.geteuid()
    return False


def _private(path: str, status: os.stat_result) -> bool:
    if sys.platform == "win32":  # a mode says nothing there, but the user's profile is closed to others
        profile = os.path.normcase(os.path.realpath(os.path.expanduser("~")))
        return os.path.normcase(os.path.realpath(path)).startswith(profile + os.sep)
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _path(home: str, key: bytes) -> str:
    return os.path.join(home, f"{source_hash(key).hex()}.convlens")


def _header(key: bytes) -> bytes:
    return len(key).to_bytes(4, "little") + key


def read(key: bytes) -> bytes | None:
    with contextlib.suppress(OSError):
        if (home := folder()) and _private(home, os.stat(home)):
            path, header = _path(home, key), _header(key)
            with open(path, "rb", buffering=0, opener=lambda name, _: os.open(name, _READ)) as file:
                # The open file is checked too, since the folder may have been swapped in a parent that is shared.
                status = os.fstat(file.fileno())
                if stat.S_ISREG(status.st_mode) and _private(path, status) and status.st_size <= MOST_BYTES:
                    checksum, body = file.read(CHECKSUM_BYTES), file.read()
                    if checksum == source_hash(body) and body.startswith(header):
                        return body[len(header) :]
    return None


def write(key: bytes, value: bytes) -> None:
    """A reader sees all of an entry or none. There is no sync: the checksum finds what a power cut leaves."""
    if not (home := folder()):
        return
    path, body = _path(home, key), _header(key) + value
    temporary = f"{path}.{os.urandom(8).hex()}"
    with contextlib.suppress(OSError):
        os.makedirs(home, 0o700, exist_ok=True)
        if not _private(home, os.stat(home)):
            return
        try:
            with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(source_hash(body) + body)
            os.replace(temporary, path)
        except OSError:
            os.unlink(temporary)
        _trim(home)


def _trim(home: str) -> None:
    """Delete the entries that were used longest ago, as far as the file system records it, down to the limits."""
    entries = []
    for name in filter(re.compile(OWN_NAMES).fullmatch, os.listdir(home)):
        with contextlib.suppress(OSError):  # another process was first
            status = os.lstat(path := os.path.join(home, name))
            entries.append((max(status.st_atime_ns, status.st_mtime_ns), status.st_size, path))
    total = 0
    for count, (_, size, path) in enumerate(sorted(entries, reverse=True), 1):
        total += size
        if count > MOST_ENTRIES or total > MOST_BYTES:
            with contextlib.suppress(OSError):
                os.unlink(path)
