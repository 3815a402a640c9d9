"""Messages in the shell's spelling, and a user's mistake as one line on standard error."""

import sys

import click

from convlens.errors import USER_ERRORS, Argument, Part, parts_of, printable, worded

MISTAKES = (*USER_ERRORS, click.ClickException)

# Any other argument is an option of its own name.
_SPELLINGS = {
    "dilations": "--dilation",
    "filter_file": "`convlens filter`",
    "input_size": "--input",
    "kernel": "-k",
    "maps_file": "`convlens maps`",
    "network": "NET",
    "recursive": "-r",
    "skip_existing": "--skip-existing",
    "source": "IMAGE",
    "strides": "--stride",
    "target": "-o",
}


def report(error: BaseException) -> None:
    parts = (error.format_message(),) if isinstance(error, click.ClickException) else parts_of(error)
    print(f"convlens: {in_shell(*parts)}", file=sys.stderr)


def in_shell(*parts: Part) -> str:
    return printable(worded(parts, _as_option))


def _as_option(argument: Argument) -> str:
    name = _SPELLINGS.get(argument.name, f"--{argument.name}")
    return name if argument.value is None or argument.value is True else f"{name} {argument.typed_value()}"
