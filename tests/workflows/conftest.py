from contextlib import contextmanager

import pytest

from convlens.workflows.streaming import choice, partition, threads


@pytest.fixture
def small_pieces(monkeypatch):
    """A block in which every image counts as large, and parts are small. It yields a list of the streamed jobs."""

    @contextmanager
    def block():
        started, start = [], threads.run
        with monkeypatch.context() as patch:
            patch.setattr(choice, "MOST_PIXELS_WHOLE", 0)
            patch.setattr(partition, "LARGEST_TILE", 16)
            patch.setattr(partition, "PART_SIDE", 32)
            patch.setattr(partition, "PIECE_BYTES", 2500)
            patch.setattr(threads, "run", lambda *given: started.append(start(*given)))
            yield started

    return block


@pytest.fixture
def in_pieces(shell, small_pieces):
    """Runs a command line in such a block."""

    def run(line, check=shell.ok):
        with small_pieces() as started:
            said = check(line)
        assert started or check != shell.ok
        return said

    return run
