"""`convlens serve`: the explorer page."""

import sys
from pathlib import Path

import click


@click.command()
@click.argument("image", required=False, type=Path, help="The picture to start with.")
@click.option("--model", type=Path, metavar="FILE", help="A trained or ONNX model, weights, or lenet5, to start with.")
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="0 takes any free port.  [default: 8642, if free]"
)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
def serve(image: Path | None, model: Path | None, port: int | None, no_browser: bool) -> None:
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
