import shlex

import pytest

from convlens.cli import main
from convlens.workflows.streaming import choice, partition, threads


class Shell:
    """Runs command lines in an empty folder."""

    def __init__(self, capture):
        self.capture = capture

    def ok(self, line):
        """The output of a command that must succeed without a word on standard error."""
        status, out, err = self.run(line)
        assert (status, err) == (0, "")
        return out

    def refused(self, line):
        """The one line of a command that must fail."""
        status, _, err = self.run(line)
        assert status != 0
        (message,) = err.splitlines()
        return message

    def run(self, line):
        return main(shlex.split(line)), *self.capture.readouterr()


@pytest.fixture
def shell(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return Shell(capfd)


@pytest.fixture
def in_pieces(shell, monkeypatch):
    """Runs a command line with every image counted as large, and with small parts."""

    def run(line, check=shell.ok):
        started, start = [], threads.run
        with monkeypatch.context() as patch:
            patch.setattr(choice, "MOST_PIXELS_WHOLE", 0)
            patch.setattr(partition, "LARGEST_TILE", 16)
            patch.setattr(partition, "PART_SIDE", 32)
            patch.setattr(partition, "PIECE_BYTES", 2500)
            patch.setattr(threads, "run", lambda *given: started.append(start(*given)))
            said = check(line)
        assert started or check != shell.ok
        return said

    return run
