"""The last few uploads, under keys that say nothing about any path."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from convlens.web.fields import FieldError, blaming

Item = TypeVar("Item")


class Upload(NamedTuple):
    """A received file, alone in a folder of the server's, or the command line's. `name` is only ever shown."""

    path: Path
    name: str
    key: str  # from the name and the content, so an address works again once its file is dropped in again

    @contextmanager
    def blaming(self, field: str) -> Iterator[None]:
        """Refusals speak of the file by the user's name for it."""
        with blaming(field):
            try:
                yield
            except (ValueError, MemoryError) as error:
                raise ValueError(str(error).replace(str(self.path), self.name)) from error


class Shelf(Generic[Item]):
    """Holds `room` items, and lets go of the one that was used longest ago."""

    def __init__(self, field: str, room: int, discard: Callable[[Item], object] = lambda item: None) -> None:
        self._field, self._room, self._discard = field, room, discard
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
        if len(self._items) > self._room:
            self._discard(self._items.pop(next(iter(self._items))))
