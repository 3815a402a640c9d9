import os
import runpy
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageColor

from convlens.cli import main
from convlens.figures.shading import MISSING_COLOUR
from convlens.kernels import CATALOGUE

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_list_is_the_catalogue(capsys):
    assert main(["kernels"]) == 0
    listing = capsys.readouterr().out
    for name, entry in CATALOGUE.items():
        assert any(line.startswith(name) and line.endswith(entry.summary) for line in listing.splitlines())
        assert entry.parameters in listing


def test_the_docs_show_the_same_catalogue_and_description(capsys):
    page = (DOCS / "kernels.md").read_text("utf-8")
    assert runpy.run_path(str(DOCS / "make_gallery.py"))["table"]() in page
    main(["kernels", "sobel:x"])
    assert capsys.readouterr().out in page


def test_a_matrix_may_begin_with_a_minus(capsys):
    assert main(["kernels", "-1 0 1; -2 0 2.5e0"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert lines[2:4] == [["-1.0", "0", "1.0"], ["-2.0", "0", "2.5"]]


def test_large_kernels_and_banks_say_what_is_left_out(capsys):
    np.save("bank.npy", np.ones((16, 30, 31)))
    assert main(["kernels", "bank.npy"]) == 0
    text = capsys.readouterr().out
    assert text.count("(the central 8x9 weights)") == 16
    np.save("bank.npy", np.ones((130, 2, 2)))
    assert main(["kernels", "bank.npy"]) == 0
    text = capsys.readouterr().out
    assert text.count("flat areas") == 128
    assert "These are the first 128." in text


def test_a_file_name_stays_text(capsys):
    control = "\x1b" if os.name == "posix" else "\x9b"  # Windows takes no ASCII control in a name
    Path(f"[red]$x${control}.csv").write_text("1,2,1")
    assert main(["kernels", f"[red]$x${control}.csv"]) == 0
    assert capsys.readouterr().out.startswith(f"[red]$x$\\x{ord(control):x}.csv\n")


def test_the_figure():
    assert main(["kernels", "-1 0 1", "-o", "k.PNG"]) == 0
    with Image.open("k.PNG") as figure:
        assert figure.format == "PNG"
        assert np.asarray(figure).std() > 20


def test_the_picture_for_the_figure_has_one_page_and_may_have_no_data(capsys):
    tifffile.imwrite("stack.tif", np.ones((2, 8, 8), np.uint8))
    assert main(["kernels", "box", "--image", "stack.tif", "-o", "k.png"]) == 1
    assert "stack.tif: holds 2 pages, and --image takes one" in capsys.readouterr().err
    tifffile.imwrite("holes.tif", np.tri(8, dtype=np.uint8), extratags=[(42113, "s", 0, "0")])
    assert main(["kernels", "box", "--image", "holes.tif", "-o", "k.png"]) == 0
    with Image.open("k.png") as figure:
        assert (np.asarray(figure)[..., :3] == ImageColor.getrgb(MISSING_COLOUR)).all(axis=2).mean() > 0.05


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sobol"], "did you mean 'sobel'?"),
        (["gaussian:sigma=1e9"], "over the limit"),
        (["gone.csv"], "gone.csv: no such kernel file"),
        (["--colour"], "no such option: --colour"),
        (["-o", "k.png"], "-o draws one kernel"),
        (["box", "-o", "k.doc"], "must end in .png"),
        (["box", "--image", "mine.png"], "add -o"),
        (["box", "--image", "mine.png", "-o", "mine.png"], "would overwrite the input"),
        (["box", "--image", "gone.png", "-o", "k.png"], "gone.png"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(capsys, arguments, message):
    Path("mine.png").write_bytes(b"mine")
    assert main(["kernels", *arguments]) != 0
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"mine.png": b"mine"}
