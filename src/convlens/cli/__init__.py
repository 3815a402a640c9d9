"""The `convlens` command. Commands import what they need when they run, so that help is quick."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from convlens import __version__
from convlens.cli.errors import MISTAKES, report

app = typer.Typer(
    add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]}
)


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


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    try:
        status = app(sys.argv[1:] if arguments is None else arguments, "convlens", standalone_mode=False)
    except MISTAKES as error:
        report(error)
        return error.exit_code if isinstance(error, typer.TyperException) else 1
    return int(status or 0)
