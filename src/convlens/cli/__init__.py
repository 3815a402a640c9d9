"""The `convlens` command. Commands import what they need when they run, so that help is quick."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

import click

from convlens import __version__
from convlens.cli.errors import MISTAKES, report
from convlens.cli.options import OWN_PROCESS
from convlens.cli.signals import INTERRUPTED, stop_by_exception
from convlens.figures import MissingFontWarning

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
    "embed": ("embed", "embed"),
    "export": ("export", "export"),
}
# The others multiply only small matrices, and BLAS's idle threads would spin on the engine's cores.
_USE_BLAS_THREADS = ("train", "predict", "embed")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # Click would sort them

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
            print(end="", flush=True)  # here, a full disk or a closed pipe still sets the exit status
        except KeyboardInterrupt:  # Click would print an empty line, and take it for the end of the input
            ctx.exit(INTERRUPTED)


def _group(arguments: Sequence[str]) -> click.Group:
    """With only the command that the line names, if it names one, so that no other is imported."""

    @click.group(cls=_Commands, invoke_without_command=True)
    @click.version_option(__version__, message="%(prog)s %(version)s")
    @click.pass_context
    def group(context: click.Context) -> None:
        """Fast, exact image convolution, and a lens on what it does."""
        if context.invoked_subcommand is None:
            print(context.get_help())

    for name in arguments[:1] if arguments and arguments[0] in _COMMANDS else _COMMANDS:
        module, function = _COMMANDS[name]
        group.add_command(getattr(import_module(f"convlens.cli.{module}"), function))
    return group


def _status(arguments: Sequence[str] | None, obj: str | None = None) -> int:
    line = sys.argv[1:] if arguments is None else arguments
    if arguments is None and os.name == "nt":
        line = list(map(os.path.expanduser, line))  # as other systems' shells do; the workflows expand the patterns
    try:
        with warnings.catch_warnings():
            # Python would print a library's remarks with a line of its source code.
            warnings.simplefilter("ignore", UserWarning)
            warnings.simplefilter("default", MissingFontWarning)
            warnings.showwarning = partial(_show_warning, warnings.showwarning)
            status = _group(line).main(
                line,
                "convlens",
                standalone_mode=False,
                help_option_names=["-h", "--help"],
                show_default=True,
                obj=obj,
            )
    except MISTAKES as error:
        report(error)
        return error.exit_code if isinstance(error, click.ClickException) else 1
    except click.Abort as abort:
        if isinstance(abort.__cause__, KeyboardInterrupt):
            return INTERRUPTED
        raise
    return int(status or 0)


def _show_warning(usual: Callable[..., None], message: Warning | str, category: type[Warning], *place: Any) -> None:
    if issubclass(category, MissingFontWarning):
        report(ValueError(message))
    else:
        usual(message, category, *place)


def _take_signals_and_output() -> ExitStack:
    """Closing the result gives them back."""
    undo = ExitStack()
    stop_by_exception(undo)
    if isinstance(sys.stdout, io.TextIOWrapper):
        undo.enter_context(suppress(OSError))  # `reconfigure` flushes, and the stream may be full or closed
        undo.callback(sys.stdout.reconfigure, errors=sys.stdout.errors)
        sys.stdout.reconfigure(errors="backslashreplace")
    return undo


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit status. Any program may call this."""
    if arguments is not None:
        return _status(arguments)
    with _take_signals_and_output():
        return _status(None)


def run_and_exit() -> NoReturn:
    """The `convlens` program. It tunes the whole process for one command, and ends it."""
    _take_signals_and_output()
    # Imports are most of a short run, and the collector would search their objects again and again.
    gc.set_threshold(200_000)
    status: list[int] = []
    atexit.register(_exit_quickly, status)  # now, so that it runs after the handlers that libraries register
    if set(sys.argv[1:2]).isdisjoint(_USE_BLAS_THREADS):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    status.append(_status(None, OWN_PROCESS))
    sys.exit(status[0])


def _exit_quickly(status: list[int]) -> None:
    """Skip the freeing of every module, which takes up to 15 ms. After an exception, exit as usual."""
    if status:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError, AttributeError):  # full or closed, which the status says already
                stream.flush()
        os._exit(status[0])
