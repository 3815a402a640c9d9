"""All that the server remembers between requests."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

from convlens.networks.shipped import LENET5
from convlens.web.fields import FieldError
from convlens.web.limits import KEPT_MODELS, KEPT_PICTURES
from convlens.web.models import UploadedModel
from convlens.web.photos import Photo
from convlens.web.uploads import LruCache, Upload

Result = TypeVar("Result")

_FIRST = "first"  # how the addresses of 0.1.0 name the command line's model


def _remove_upload(path: Path) -> None:
    shutil.rmtree(path.parent, ignore_errors=True)


@dataclass
class Store:
    first_photo: Photo
    folder: Path  # temporary, and private
    first_model: UploadedModel | None = None  # the user's own file, so it is not in the cache, which removes files
    photos: LruCache[Photo] = field(
        default_factory=lambda: LruCache("picture", KEPT_PICTURES, lambda photo: _remove_upload(photo.path))
    )
    models: LruCache[UploadedModel] = field(
        default_factory=lambda: LruCache("model", KEPT_MODELS, lambda model: _remove_upload(model.upload.path))
    )
    _results: dict[str, tuple[object, object]] = field(default_factory=dict)

    @cached_property
    def _lenet(self) -> UploadedModel:
        return UploadedModel.shipped(LENET5)

    def model(self, key: str) -> UploadedModel:
        """Without a key, the shipped LeNet-5."""
        if self.first_model and key in (_FIRST, self.first_model.upload.key):
            return self.first_model
        return self._lenet if key in ("", LENET5) else self.models[key]

    def add_picture(self, upload: Upload) -> dict[str, Any]:
        """Returns the page's settings for it."""
        self.photos.put(upload.key, Photo.uploaded(upload))
        return {"picture": upload.key, "picture-name": upload.name}

    def add_model(self, upload: Upload) -> dict[str, Any]:
        """Returns the page's settings for it."""
        model = UploadedModel(upload, upload.name)
        settings = model.first_settings()
        self.models.put(upload.key, model)
        return settings

    def latest(self, kind: str, key: object, compute: Callable[[], Result]) -> Result:
        """Keeps the last result or refusal of each kind, so that the next query about it need not wait again."""
        if kind not in self._results or self._results[kind][0] != key:
            self._results.pop(kind, None)  # before the next takes as much memory again
            try:
                self._results[kind] = key, compute()
            except FieldError as error:  # a copy, since its traceback holds the arrays of the work
                self._results[kind] = key, FieldError(error.field, str(error), **error.details)
        if isinstance(result := self._results[kind][1], FieldError):
            raise result.with_traceback(None)
        return cast(Result, result)
