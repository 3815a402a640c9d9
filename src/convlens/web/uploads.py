"""The last few uploads, under keys that reveal no path."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from convlens.web.fields import FieldError, field_errors

Item = TypeVar("Item")


class Upload(NamedTuple):
    """An uploaded file in a temporary folder of its own, or the command line's file. `name` is for display only."""

    path: Path
    name: str
    key: str  # from the name and the content, so an address works again once its file is dropped in again

    def field_errors(self, field: str) -> AbstractContextManager[None]:
        return field_errors(field, {self.path: self.name})


class KeyDigest:
    """Makes an upload's key from its name, and from its content as that arrives."""

    def __init__(self, name: str) -> None:
        self._digest = hashlib.sha256(name.encode(errors="surrogateescape") + b"\0")
        self.update = self._digest.update

    @property
    def key(self) -> str:
        return self._digest.hexdigest()[:16]


def file_key(path: Path) -> str:
    """The key that the file would have as an upload."""
    digest = KeyDigest(path.name)
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.key


class LruCache(Generic[Item]):
    """Holds `capacity` items, and evicts the least recently used."""

    def __init__(self, field: str, capacity: int, discard: Callable[[Item], object] = lambda item: None) -> None:
        self._field, self._capacity, self._discard = field, capacity, discard
        self._items: dict[str, Item] = {}

    def __getitem__(self, key: str) -> Item:
        if key not in self._items:
            message = f"the server no longer holds this {self._field}; choose it again, or remove it"
            raise FieldError(self._field, message, lost=True)
        self._items[key] = item = self._items.pop(key)
        return item

    def put(self, key: str, item: Item) -> None:
        if key in self._items:
            self._discard(self._items.pop(key))
        self._items[key] = item
        if len(self._items) > self._capacity:
            self._discard(self._items.pop(next(iter(self._items))))
