"""All that the server remembers between requests."""

from __future__ import annotations

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from convlens.web.limits import KEPT_MODELS, KEPT_PICTURES
from convlens.web.models import UploadedModel
from convlens.web.photos import Photo
from convlens.web.uploads import LruCache, Upload


def remove_upload(upload: Upload) -> None:
    shutil.rmtree(upload.path.parent, ignore_errors=True)


@dataclass
class Store:
    first_photo: Photo
    folder: Path  # temporary, and private
    first_model: UploadedModel | None = None  # the user's own file, so it is not in the cache, which removes files
    photos: LruCache[Photo] = field(default_factory=lambda: LruCache("picture", KEPT_PICTURES))
    models: LruCache[UploadedModel] = field(
        default_factory=lambda: LruCache("model", KEPT_MODELS, lambda model: remove_upload(model.upload))
    )

    def model(self, key: str) -> UploadedModel:
        return self.first_model if self.first_model and key == self.first_model.upload.key else self.models[key]

    def add_picture(self, upload: Upload) -> dict[str, Any]:
        self.photos.put(upload.key, Photo.uploaded(upload))
        remove_upload(upload)
        return {"key": upload.key}

    def add_model(self, upload: Upload) -> dict[str, Any]:
        model = UploadedModel(upload, upload.name)
        choice = model.first_choice()
        self.models.put(upload.key, model)
        return {"key": upload.key, **choice}
