"""`convlens serve`: the explorer page."""

from pathlib import Path
from typing import Annotated

import typer

from convlens.cli import options
from convlens.extras import require_extra


def serve(
    image: Annotated[
        Path | None,
        typer.Argument(metavar="IMAGE", help="The picture to start with.", readable=False, show_default=False),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option("--port", metavar="N", min=0, max=65535, help="0 takes any free port.  [default: 8642, if free]"),
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the page's address.")] = False,
) -> None:
    """Explore kernels on your own photo, in the browser.

    The page is served to this computer alone, and needs no network.
    """
    require_extra("web", "convlens serve")
    import webbrowser

    from convlens.web.server import serve_page

    def announce(address: str) -> None:
        print(f"The explorer is at {address} (Ctrl-C stops it)", flush=True)
        if not no_browser:
            webbrowser.open(address)

    serve_page(image, port, options.sliding, announce)
