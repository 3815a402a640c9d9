"""`python -m convlens`."""

from convlens.cli import run_and_exit

run_and_exit()
