"""Access control: other accounts can reach a loopback port, and so can other sites through the user's browser."""

from __future__ import annotations

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from convlens.web.secret import Secret

# Every route that shows or takes the user's data lies here. The page's own files are the same for everyone.
API = "/api/"
_COOKIE_SECONDS = 365 * 24 * 3600
# Any port, so that the page works through an SSH tunnel. A site that rebinds its own name fails here.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def guarded(app: ASGIApp, secret: Secret) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (_intercepted(Request(scope), secret) or app)(scope, receive, send_with_headers)

    return guard


def _intercepted(request: Request, secret: Secret) -> Response | None:
    if not _is_own(request.scope):
        return PlainTextResponse("convlens answers only its own page, at 127.0.0.1 or localhost.", 403)
    if request.scope["path"].startswith(API):
        if not secret.matches(request.cookies.get(secret.cookie_name, "")):
            return PlainTextResponse("Open the address that convlens serve printed first.", 403)
    elif "token" in request.query_params:
        return _signed_in(request.query_params["token"], secret)
    return None


def _signed_in(token: str, secret: Secret) -> Response:
    """Trade the token for a cookie, so that no copied link holds it. Browsers carry the settings after the # over."""
    response = RedirectResponse("/", 303, {"Cache-Control": "no-store"})
    if secret.matches(token):
        lifetime = _COOKIE_SECONDS if secret.is_kept else None
        response.set_cookie(secret.cookie_name, token, lifetime, path=API, httponly=True, samesite="strict")
    return response


def _is_own(scope: Scope) -> bool:
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    if not _OWN_HOST.fullmatch(host) or headers.get("origin", f"http://{host}") != f"http://{host}":
        return False
    # A link on another site may open the page, which holds nothing of the user's until it asks.
    return scope["method"] in ("GET", "HEAD") or headers.get("sec-fetch-site", "same-origin") == "same-origin"
