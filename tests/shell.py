import shlex

from convlens.cli import main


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
