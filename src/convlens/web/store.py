"""All that the server remembers between requests."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from convlens.web.limits import KEPT_MODELS, KEPT_PICTURES
from convlens.web.models import Model
from convlens.web.photos import Photo
from convlens.web.shelf import Shelf, Upload
from convlens.web.warming import compile_transforms
from convlens.workflows.sliding import Sliding

if TYPE_CHECKING:
    from convlens.web.study import Study

# Padding, stride, dilation, border, fill and flip, read by the command line's own rules.
ReadSliding = Callable[[str, str, str, str, float | None, bool], Sliding]


def remove_upload(upload: Upload) -> None:
    shutil.rmtree(upload.path.parent, ignore_errors=True)


@dataclass
class Store:
    first_photo: Photo
    read_sliding: ReadSliding
    folder: Path  # temporary, and private
    first_model: Model | None = None  # the user's own file, so it is never on the shelf, which removes files
    photos: Shelf[Photo] = field(default_factory=lambda: Shelf("picture", KEPT_PICTURES))
    models: Shelf[Model] = field(
        default_factory=lambda: Shelf("model", KEPT_MODELS, lambda model: remove_upload(model.upload))
    )
    on_screen: Study | None = None  # what warming starts from

    def model(self, key: str) -> Model:
        return self.first_model if self.first_model and key == self.first_model.upload.key else self.models[key]

    def add_picture(self, upload: Upload) -> dict[str, Any]:
        self.photos.put(upload.key, photo := Photo.uploaded(upload))
        remove_upload(upload)
        compile_transforms(photo)
        return {"key": upload.key}

    def add_model(self, upload: Upload) -> dict[str, Any]:
        model = Model(upload, upload.name)
        choice = model.first_choice()
        self.models.put(upload.key, model)
        return {"key": upload.key, **choice}
