"""The `convlens` command. Commands import what they need when they run, so that help is quick."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from convlens import __version__
from convlens.cli.demo import demo
from convlens.cli.errors import MISTAKES, report
from convlens.cli.filter import filter_pictures
from convlens.cli.kernels import kernels
from convlens.cli.maps import maps
from convlens.cli.net import net
from convlens.cli.predict import embed, predict
from convlens.cli.serve import serve
from convlens.cli.signals import stop_by_exception
from convlens.cli.train import train

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo)
app.command()(maps)
app.command("filter")(filter_pictures)
app.command(context_settings={"ignore_unknown_options": True})(kernels)  # a matrix may begin with a minus
app.command()(net)
app.command()(serve)
app.command()(train)
app.command()(predict)
app.command()(embed)


@app.callback(invoke_without_command=True)
def convlens(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Fast, exact 2-D image convolution, and a lens on what it does."""
    if version:
        print(f"convlens {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def _run(arguments: Sequence[str] | None) -> int:
    try:
        with warnings.catch_warnings():
            # Such as a glyph that a figure's font lacks: Python would print it with a line of source code.
            warnings.simplefilter("ignore", UserWarning)
            status = app(arguments, "convlens", standalone_mode=False)
    except MISTAKES as error:
        report(error)
        return error.exit_code if isinstance(error, typer.TyperException) else 1
    return int(status or 0)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit status. Without `arguments` it is the process's own."""
    if arguments is not None:
        return _run(arguments)
    stop_by_exception()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports are most of a short run, and the collector would search their objects again and again.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if sys.argv[1:2] == ["filter"]:  # it multiplies no matrices, and BLAS's idle threads spin as they start
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    return _run(None)
