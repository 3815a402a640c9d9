"""The last few uploads, under keys that reveal no path."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from convlens.errors import parts_of, reworded
from convlens.web.fields import FieldError, field_errors

Item = TypeVar("Item")


class Upload(NamedTuple):
    """An uploaded file in a temporary folder of its own, or the command line's file. `name` is for display only."""

    path: Path
    name: str
    key: str  # from the name and the content, so an address works again once its file is dropped in again

    @contextmanager
    def field_errors(self, field: str) -> Iterator[None]:
        """As `field_errors`, with the user's name for the file in place of its temporary path."""
        with field_errors(field):
            try:
                yield
            except (ValueError, MemoryError) as error:
                path, parts = str(self.path), parts_of(error)
                renamed = (part.replace(path, self.name) if isinstance(part, str) else part for part in parts)
                raise reworded(error, *renamed) from error


class LruCache(Generic[Item]):
    """Holds `capacity` items, and evicts the least recently used."""

    def __init__(self, field: str, capacity: int, discard: Callable[[Item], object] = lambda item: None) -> None:
        self._field, self._capacity, self._discard = field, capacity, discard
        self._items: dict[str, Item] = {}

    def __getitem__(self, key: str) -> Item:
        if key not in self._items:
            raise FieldError(
                self._field, f"the server no longer holds this {self._field}; choose it again, or remove it"
            )
        self._items[key] = item = self._items.pop(key)
        return item

    def put(self, key: str, item: Item) -> None:
        if key in self._items:
            self._discard(self._items.pop(key))
        self._items[key] = item
        if len(self._items) > self._capacity:
            self._discard(self._items.pop(next(iter(self._items))))
