"""The `convlens` command. Commands import what they need when they run, so that help is quick."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Annotated

import typer

from convlens import __version__
from convlens.cli.errors import MISTAKES, report
from convlens.cli.signals import stop_by_exception

# Each command's module and function, in the order of the help.
_COMMANDS = {
    "demo": ("demo", "demo"),
    "maps": ("maps", "maps"),
    "filter": ("filter", "filter_pictures"),
    "kernels": ("kernels", "kernels"),
    "net": ("net", "net"),
    "serve": ("serve", "serve"),
    "train": ("train", "train"),
    "predict": ("predict", "predict"),
    "embed": ("predict", "embed"),
}
# The others multiply only small matrices, and BLAS's idle threads would spin on the engine's cores.
_USE_BLAS_THREADS = ("train", "predict", "embed")


def _app(arguments: Sequence[str]) -> typer.Typer:
    """With only the command that the line names, if it names one: Typer takes about 1 ms to build each."""
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(convlens)
    for name in arguments[:1] if arguments and arguments[0] in _COMMANDS else _COMMANDS:
        module, function = _COMMANDS[name]
        settings = {"ignore_unknown_options": name == "kernels"}  # a matrix may begin with a minus
        app.command(name, context_settings=settings)(getattr(import_module(f"convlens.cli.{module}"), function))
    return app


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
    """For the process's own line, Typer gets None, and on Windows expands its wildcards as a shell would."""
    try:
        with warnings.catch_warnings():
            # Such as a glyph that a figure's font lacks: Python would print it with a line of source code.
            warnings.simplefilter("ignore", UserWarning)
            status = _app(sys.argv[1:] if arguments is None else arguments)(
                arguments, "convlens", standalone_mode=False
            )
    except MISTAKES as error:
        report(error)
        return error.exit_code if isinstance(error, typer.TyperException) else 1
    return int(status or 0)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit status. Without `arguments`, run the process's own line and exit."""
    if arguments is not None:
        return _run(arguments)
    stop_by_exception()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports are most of a short run, and the collector would search their objects again and again.
    gc.set_threshold(200_000)
    status: list[int] = []
    atexit.register(_exit_quickly, status)  # now, so that it runs after the handlers that libraries register
    if set(sys.argv[1:2]).isdisjoint(_USE_BLAS_THREADS):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    status.append(_run(None))
    sys.exit(status[0])


def _exit_quickly(status: list[int]) -> None:
    """Skip the freeing of every module, which takes up to 15 ms. After an exception, exit as usual."""
    if status:
        with suppress(OSError, ValueError, AttributeError):  # the usual exit deals with a full or closed stream
            for stream in (sys.stdout, sys.stderr):
                stream.flush()
            os._exit(status[0])
