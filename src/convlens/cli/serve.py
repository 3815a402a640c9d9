"""`convlens serve`: the explorer page."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def serve(
    image: Annotated[
        Path | None,
        typer.Argument(metavar="IMAGE", help="The picture to start with.", readable=False, show_default=False),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="FILE", readable=False, help="A trained model, or weights, to start with."),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option("--port", metavar="N", min=0, max=65535, help="0 takes any free port.  [default: 8642, if free]"),
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the page's address.")] = False,
) -> None:
    """Explore kernels on your own photo, or draw for a trained model, in the browser.

    The page is served to your account on this computer alone, and needs no network.
    """
    import webbrowser

    from convlens.web.server import PageLinks, serve_page

    def announce(links: PageLinks) -> None:
        print(f"The explorer is at {links.address} (Ctrl-C stops it)", flush=True)
        if not links.is_lasting:
            print("convlens: no private folder can keep this address's secret, so it lasts one run", file=sys.stderr)
        if not no_browser:
            webbrowser.open(links.redirect_file.as_uri())

    serve_page(image, model, port, announce)
