"""The secret that keeps other accounts out of the explorer, and the file that keeps it between runs."""

from __future__ import annotations

import hashlib
import os
import re
import secrets
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

_BYTES = 24
_WELL_FORMED = re.compile(rb"[0-9a-f]{%d}" % (2 * _BYTES))
_GROUP_AND_OTHERS = 0o077


@dataclass(frozen=True)
class Secret:
    token: str = field(repr=False)
    is_kept: bool

    @property
    def cookie_name(self) -> str:
        """All ports of a host share their cookies, so servers with different secrets need different names."""
        return f"convlens-{hashlib.sha256(self.token.encode()).hexdigest()[:12]}"

    def matches(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self.token.encode())


def user_secret() -> Secret:
    """The user's lasting secret or, where none can be kept in private, one for this run."""
    try:
        return Secret(_kept_in(platformdirs.user_state_path("convlens", appauthor=False)), is_kept=True)
    except (OSError, RuntimeError):  # the second, for an account with no home folder
        return Secret(secrets.token_hex(_BYTES), is_kept=False)


def _kept_in(folder: Path) -> str:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if _is_own(folder) and not _is_private(folder):
        folder.chmod(0o700)
    if not _is_private(folder):
        raise PermissionError(f"{folder} is not private")
    path = folder / "explorer-secret"
    with suppress(FileNotFoundError):
        if token := _read(path):
            return token
        path.unlink()  # it is damaged, or someone may have read it
    _create(path)
    if token := _read(path):
        return token
    raise PermissionError(f"{path} is not private")


def _read(path: Path) -> str | None:
    content = path.read_bytes().strip() if _is_private(path) else b""
    return content.decode() if _WELL_FORMED.fullmatch(content) else None


def _create(path: Path) -> None:
    """A hard link is atomic and never overwrites, so servers that start together all get the first one's secret."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with open(descriptor, "w", encoding="ascii") as file:
            file.write(secrets.token_hex(_BYTES))
        with suppress(FileExistsError):
            os.link(draft, path)
    finally:
        os.unlink(draft)


def _is_own(path: Path) -> bool:
    return sys.platform == "win32" or path.stat().st_uid == os.geteuid()


def _is_private(path: Path) -> bool:
    # Windows has no such bits. There the user's profile is closed to other accounts.
    return sys.platform == "win32" or (_is_own(path) and not path.stat().st_mode & _GROUP_AND_OTHERS)
