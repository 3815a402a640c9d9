"""The routes: the page's files, the views' queries, uploads and downloads."""

from __future__ import annotations

import os
import secrets
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from convlens.web.downloads import write_download
from convlens.web.fields import FieldError, Fields
from convlens.web.guard import API, guarded
from convlens.web.limits import MAX_MODEL_BYTES, MAX_PICTURE_BYTES, MAX_QUERY_BYTES
from convlens.web.request import ViewRequest
from convlens.web.secret import Secret
from convlens.web.store import Store
from convlens.web.uploads import KeyDigest, Upload
from convlens.web.views import QUERIES
from convlens.web.wire import packed
from convlens.web.worker import AbandonedError, Worker

_STATIC = Path(__file__).with_name("static")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_BYTES = "application/octet-stream"
_LONGEST_NAME = 255


def make_app(store: Store, worker: Worker, secret: Secret) -> ASGIApp:
    # Read once, so that a request only ever picks from this table.
    files = {
        path.relative_to(_STATIC).as_posix(): (path.read_bytes(), _MEDIA_TYPES[path.suffix])
        for path in _STATIC.rglob("*")
        if path.suffix in _MEDIA_TYPES
    }
    uploaders = {"picture": (store.add_picture, MAX_PICTURE_BYTES), "model": (store.add_model, MAX_MODEL_BYTES)}

    # By this an open page sees a restart, after which the same settings may stand for other files.
    run = {"Convlens-Run": secrets.token_hex(8)}

    def answered(answer: bytes, status: int = 200) -> Response:
        return Response(answer, status, run, _BYTES)

    async def refusal(request: Request, error: FieldError) -> Response:
        return answered(packed({"field": error.field, "message": str(error), **error.details}), 422)

    async def file(request: Request) -> Response:
        content, media_type = _picked(files, request.path_params["name"] or "index.html")
        # Browsers fetch the icon again whenever the address changes. Scripts must match the server that runs.
        caching = "max-age=3600" if media_type == _MEDIA_TYPES[".svg"] else "no-store"
        return Response(content, media_type=media_type, headers={"Cache-Control": caching})

    async def view_request(request: Request) -> ViewRequest:
        chunks = [chunk async for chunk in _body(request, "kernel", MAX_QUERY_BYTES)]
        return ViewRequest(store, Fields(b"".join(chunks)))

    async def ask(request: Request) -> Response:
        answer, parsed = _picked(QUERIES, request.path_params["query"]), await view_request(request)
        return answered(await worker.run(lambda: packed(answer(parsed)), request.is_disconnected))

    async def upload(request: Request) -> Response:
        field = request.path_params["field"]
        add, most = _picked(uploaders, field)
        folder = Path(tempfile.mkdtemp(dir=store.folder))
        try:
            received = await _received(request, field, most, folder / "upload")
            answer = await worker.run(lambda: add(received), request.is_disconnected)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return answered(packed(answer))

    async def download(request: Request) -> Response:
        parsed, folder = await view_request(request), tempfile.TemporaryDirectory(dir=store.folder)
        try:
            path, name = await worker.run(lambda: write_download(parsed, Path(folder.name)), request.is_disconnected)
        except BaseException:
            folder.cleanup()
            raise
        return FileResponse(
            path, headers=run, media_type=_BYTES, filename=name, background=BackgroundTask(folder.cleanup)
        )

    routes = [
        Route(API + "ask/{query}", ask, methods=["POST"]),
        Route(API + "upload/{field}", upload, methods=["POST"]),
        Route(API + "download", download, methods=["POST"]),
        Route("/{name:path}", file),
    ]
    handlers: dict[Any, Callable[..., Any]] = {
        FieldError: refusal,
        AbandonedError: _nothing,
        ClientDisconnect: _nothing,
    }
    return guarded(Starlette(routes=routes, exception_handlers=handlers), secret)


def _picked(table: dict[str, Any], name: str) -> Any:
    if name not in table:
        raise HTTPException(404)
    return table[name]


async def _body(request: Request, field: str, most: int) -> AsyncIterator[bytes]:
    refusal = FieldError(field, f"the {field} is over the limit of {most // 10**6} MB; `convlens maps` takes more")
    if int(request.headers.get("content-length", 0)) > most:
        raise refusal
    size = 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > most:
            raise refusal
        yield chunk


async def _received(request: Request, field: str, most: int, path: Path) -> Upload:
    given = os.path.basename(request.query_params.get("name", ""))[-_LONGEST_NAME:]
    name = given.replace("\0", "") or field
    digest = KeyDigest(name)
    try:
        with path.open("wb") as file:
            async for chunk in _body(request, field, most):
                file.write(chunk)
                digest.update(chunk)
    except OSError as error:
        raise FieldError(field, f"{name}: could not be stored ({error.strerror})") from error
    return Upload(path, name, digest.key)


async def _nothing(request: Request, error: Exception) -> Response:
    return Response(status_code=204)
