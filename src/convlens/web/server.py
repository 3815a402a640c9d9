"""Runs the explorer on a loopback port until it is interrupted."""

from __future__ import annotations

import errno
import html
import socket
import tempfile
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import uvicorn

from convlens.errors import Argument, InputError
from convlens.images.sample import sample_photo
from convlens.web.app import make_app
from convlens.web.fields import FieldError
from convlens.web.models import UploadedModel
from convlens.web.photos import Photo
from convlens.web.secret import user_secret
from convlens.web.store import Store
from convlens.web.worker import Worker

_HOST, _USUAL_PORT = "127.0.0.1", 8642


class PageLinks(NamedTuple):
    address: str  # with the secret
    redirect_file: Path  # for starting a browser, whose arguments every account can read
    is_lasting: bool  # whether the next run has the same secret


def serve_page(image: Path | None, model: Path | None, port: int | None, announce: Callable[[PageLinks], None]) -> None:
    """`announce` gets the links to the page once the server listens. Without a `port`, any free one will do."""
    path = image or sample_photo()
    photo = Photo.read(path, path.name, str(path.absolute()))
    first_model, settings = (None, {}) if model is None else _opened(model, on_photo=image is not None)
    with _listening(port) as listener, tempfile.TemporaryDirectory(prefix="convlens-") as folder:
        store, secret = Store(photo, Path(folder), first_model), user_secret()
        with closing(Worker()) as worker:
            config = uvicorn.Config(
                make_app(store, worker, secret),
                interface="asgi3",
                lifespan="off",
                ws="none",
                proxy_headers=False,
                log_level="error",
                timeout_keep_alive=600,
                timeout_graceful_shutdown=2,
            )
            address = f"http://{_HOST}:{listener.getsockname()[1]}/?token={secret.token}"
            if settings:
                address += f"#{urlencode(settings, errors='replace')}"
            links = PageLinks(address, _redirect_file(address, Path(folder)), secret.is_kept)
            # Opening a browser may last until that browser is closed.
            threading.Thread(target=announce, args=[links], daemon=True).start()
            with suppress(KeyboardInterrupt):
                uvicorn.Server(config).run([listener])


def _redirect_file(address: str, folder: Path) -> Path:
    path, target = folder / "open.html", html.escape(address)
    path.touch(0o600)
    path.write_text(
        f'<!doctype html><meta charset="utf-8"><meta http-equiv="refresh" content="0; url={target}">'
        f'<title>convlens explorer</title><a href="{target}">Open the explorer</a>',
        encoding="utf-8",
    )
    return path


def _opened(path: Path, *, on_photo: bool) -> tuple[UploadedModel, dict[str, str]]:
    """The command line's model, and the settings that show it."""
    try:
        model = UploadedModel.named(path)
        settings = model.first_settings()
        if model.kind == "trained" and model.network:
            settings |= {"view": "network", "source": "photo" if on_photo else ""}
    except FieldError as error:
        raise ValueError(str(error)) from None
    return model, {name: value for name, value in settings.items() if value}


def _listening(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server((_HOST, _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listening(0)
        cause = str(error.strerror).partition(" (")[0].lower()
        if error.errno == errno.EADDRINUSE:  # Windows has a long sentence for it
            cause = "address already in use"
        raise InputError(f"port {port}: {cause}; choose another, or leave ", Argument("port"), " out") from None
    # Connections inherit this. Without it, a short answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
