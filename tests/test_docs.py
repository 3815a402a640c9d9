"""The docs' examples, the lesson and the translation tables all run."""

import importlib
import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from convlens.cli import main
from convlens.images.sample import sample_photo

ROOT = Path(__file__).parents[1]
TRANSLATIONS = ROOT / "docs/coming-from.md"
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {TRANSLATIONS})]


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, tmp_path, monkeypatch):
    text, names = page.read_text(encoding="utf-8"), {}
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    monkeypatch.chdir(tmp_path)
    shutil.copy(sample_photo(), "photo.jpg")
    for language, block in blocks(text, "(python|console)"):
        if language == "python":
            exec(block, names)
        for command in re.findall(r"^\$ convlens(.*)", block, re.M):
            assert main(shlex.split(command, comments=True)) == 0, command


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("shape", ["(4, 5)", "(3, 3)", "(2, 2)", "(5, 6)"])
@pytest.mark.parametrize(
    ("library", "module"),
    [
        ("SciPy", "scipy"),
        ("scikit-image", "skimage"),
        ("astropy", "astropy"),
        ("OpenCV", "cv2"),
        ("PyTorch", "torch"),
        ("TensorFlow", "tensorflow"),
    ],
)
def test_each_translated_line_gives_that_librarys_result(library, module, shape):
    pytest.importorskip(module)
    introduction, *sections = TRANSLATIONS.read_text(encoding="utf-8").split("\n## ")
    (section,) = (each for each in sections if each.startswith(library))
    names = {}
    for block in blocks(introduction + section, "python") + re.findall(r"^\| `(.*)` \| convlens", section, re.M):
        exec(block.replace("(4, 5)", shape), names)
    lines = re.findall(r"^\| `(.*)` \| `(.*)` \|$", section, re.M)
    assert str(names["k"].shape) == shape
    assert len(lines) == section.count("\n| `") - 1
    for line in lines:
        theirs, ours = (np.asarray(eval(call, names)) for call in line)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), line
        allowed = 1 if ours.dtype.kind == "u" else 1e-5 * np.nanmax(np.abs(theirs))
        np.testing.assert_allclose(ours * 1.0, theirs, rtol=0, atol=allowed, err_msg=str(line))


def test_examples_use_public_names_only():
    for path in [*ROOT.glob("examples/**/*.py"), *ROOT.glob("docs/*.py")]:
        for module, names in re.findall(r"(?m)^\s*from (convlens\S*) import (.*)", path.read_text(encoding="utf-8")):
            assert module in ("convlens", "convlens.kernels", "convlens.learn"), path
            assert set(names.split(", ")) <= set(importlib.import_module(module).__all__), path


def test_the_lesson(capsys):
    runpy.run_path(str(ROOT / "examples/by_hand.py"))
    assert re.findall(r"result (\(.*\) \w+);", capsys.readouterr().out) == [
        "(4, 5) float64",
        "(418, 298, 2) float32",
        "(1, 420, 300, 2) float64",
    ]
