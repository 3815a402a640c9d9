"""What `filter` and `maps` print as they work through their files."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from convlens.cli.errors import in_shell, report
from convlens.cli.progress import showing


def run_files(
    workflow: Callable[..., Any],
    images: Sequence[str],
    output: str,
    done: str,
    describe: Callable[[Any], str] | None = None,
) -> None:
    """`workflow` takes the source, the target, `progress` and `on_file`. `done` is said of the files in the end."""
    results: list[Any] = []
    said: set[str] = set()
    log = sys.stderr if output == "-" else sys.stdout  # nothing but the picture may go down the pipe

    def show(result: Any) -> None:
        results.append(result)
        if result.error:
            if str(result.error) not in said:  # a mistake in an option may show only with each file
                report(result.error)
            said.add(str(result.error))
        elif describe and not result.skipped and output != "-":
            print(in_shell(f"{result.target}: {describe(result)}"))
        for note in result.notes:
            print(in_shell(f"{result.target}: ", *note.parts), file=log)

    is_batch = True
    try:
        with showing(Path(output).name or output) as progress:
            source = images[0] if len(images) == 1 else images
            is_batch = isinstance(workflow(source, output, progress=progress, on_file=show), list)
    except ExceptionGroup as group:
        if list(group.exceptions) != [result.error for result in results if result.error]:
            raise  # not the errors that `show` has reported
    failed, skipped = sum(bool(each.error) for each in results), sum(each.skipped for each in results)
    if is_batch and output != "-":
        files = "files" if len(results) > 1 else "file"
        summary = f"{len(results) - failed - skipped} of {len(results)} {files} {done}"
        print(f"{summary}, {skipped} skipped as done already" if skipped else summary)
    elif skipped:
        print(in_shell(f"{results[0].target}: exists, so it was skipped"))
    if failed:
        raise click.exceptions.Exit(1)
