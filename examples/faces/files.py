"""Outputs that an interrupted run cannot leave half written."""

from contextlib import contextmanager


@contextmanager
def replacing(path):
    """Yield a name with the same suffix, whose file takes the place of `path` if the block ends without an error."""
    temporary = path.with_name(f".unfinished-{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
