"""Notebooks, run by a fresh Jupyter kernel."""

import os
import tempfile

import pytest


def run_notebook(source):
    """`source` is a file, or a list of the cells' code. Returns each code cell's outputs."""
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    if isinstance(source, list):
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, source)))
    else:
        notebook = nbformat.read(source, 4)
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        # So that the user's own kernels, start-up files and backend play no part.
        for name in ("JUPYTER_DATA_DIR", "IPYTHONDIR"):
            patch.setenv(name, folder)
        patch.delenv("MPLBACKEND", raising=False)
        paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        patch.setenv("PYTHONPATH", os.pathsep.join(os.path.abspath(path) for path in paths if path))
        nbclient.execute(notebook, cwd=folder, kernel_name="python3")
    return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]


def count(outputs, kind):
    return sum(kind in output.get("data", {}) for output in outputs)
