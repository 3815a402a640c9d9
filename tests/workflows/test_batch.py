"""Folders, patterns, and standard input and output."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import convlens as cl
from convlens.cli import main

pytestmark = pytest.mark.usefixtures("shell")

GREY = np.random.default_rng(2).integers(0, 256, (28, 30), np.uint8)


def make(*names):
    for name in map(Path, names):
        name.parent.mkdir(parents=True, exist_ok=True)
        if name.suffix.lower() in (".png", ".tif", ".jpg", ".zarr"):
            cl.imwrite(name, GREY)
        else:
            name.write_text("notes")


def tree(folder):
    files = (path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())
    return sorted(path.as_posix() for path in files if ".zarr" not in str(path.parent) or path.name == "zarr.json")


class TestFolders:
    def test_only_pictures_are_taken(self, shell):
        make("in/a.png", "in/B.JPG", "in/c.zarr", "in/notes.txt", "in/._a.png", "in/a.png.aux.xml", "in/sub/d.png")
        assert shell.ok("filter in -k box -o out") == "3 of 3 files filtered\n"
        assert tree("out") == ["B.JPG", "a.png", "c.zarr/zarr.json"]

    @pytest.mark.parametrize("names", ["plate", "plate/*/*/img.tif", "plate/**/*.tif", "plate/A/1/img.tif plate/B"])
    def test_the_output_mirrors_the_tree(self, names, shell):
        make("plate/A/1/img.tif", "plate/B/1/img.tif", "plate/.trash/1/img.tif", "plate/C/1/log.txt")
        shell.ok(f"filter {names} -r -k box -o out")
        assert tree("out") == ["A/1/img.tif", "B/1/img.tif"]
        assert sorted(os.listdir("out")) == ["A", "B"]

    def test_outputs_never_share_a_name(self, shell):
        make("plate/A/img.tif", "plate/B/img.tif", "plate/B/img.png")
        assert shell.refused("filter plate/*/img.tif -k box -o out").endswith("-r mirrors their folders")
        assert shell.refused("filter plate -r -k box --format png -o out").endswith("run them apart")
        assert "would overwrite the input" in shell.refused("filter plate -r -k box -o plate")
        assert "would overwrite the input" in shell.refused("filter plate/A -k box -o plate/A/img.tif")
        assert not Path("out").exists()

    @pytest.mark.parametrize("names", ["in", "in/**/*.png", "in/*"])
    def test_an_output_folder_inside_the_input_is_not_read(self, names, shell):
        make("in/a.png", "in/sub/b.png")
        for _ in range(2):
            assert shell.ok(f"filter {names} -r -k box -o in/soft") == "2 of 2 files filtered\n"
        assert tree("in/soft") == ["a.png", "sub/b.png"]

    @pytest.mark.skipif(os.name != "posix", reason="needs links, and a star in a name")
    def test_odd_names_and_links(self, shell):
        make("[2024]/a[1].png", "[2024]/a1.png", "[2024]/a*.png", "far/b.png")
        os.symlink("../far", "[2024]/near")
        os.symlink("..", "far/up")
        for name, output in (
            ("a[1].png", "a[1].png"),
            ("a*.png", "a*.png"),
            ("a[1].*", "a[1].png"),
            ("a[0-9].png", "a1.png"),
        ):
            cl.filter_file([f"[2024]/{name}"], name + "_out/", "box")
            assert tree(name + "_out") == [output]
        os.remove("far/up")
        os.symlink("../[2024]", "far/up")
        assert shell.ok("filter [2024] -r -k box -o out") == "4 of 4 files filtered\n"

    @pytest.mark.skipif(os.name != "posix", reason="needs links")
    @pytest.mark.parametrize("names", ["in/**", "in/**/*.png", "in/**/**/[ab].png"])
    def test_a_pattern_follows_no_loop_of_links(self, names, shell):
        make("in/a.png", "in/sub/b.png", "in/__MACOSX/a.png")
        for link in ("in/sub/up", "in/sub/back"):
            os.symlink("..", link)
        shell.ok(f"filter {names} -r -k box -o out")
        assert tree("out") == ["a.png", "sub/b.png"]

    def test_a_tilde_is_the_home_folder_in_the_target_too(self, monkeypatch):
        make("home/in/a.png", "home/out.d/notes.txt")
        for name in ("HOME", "USERPROFILE"):
            monkeypatch.setenv(name, os.path.abspath("home"))
        cl.filter_file("~/in/*.png", "~/out", "box")
        cl.filter_file("~/in/a.png", "~/out.d", "box")
        assert tree(".") == ["home/in/a.png", "home/out.d/a.png", "home/out.d/notes.txt", "home/out/a.png"]

    @pytest.mark.parametrize("output", ["out.heic", "out.pdf"])
    def test_a_file_name_is_not_made_a_folder(self, output, shell):
        make("in/a.png", "in/b.png")
        assert shell.refused(f"filter in -k box -o {output}").endswith("give -o a folder")

    @pytest.mark.parametrize(
        ("line", "folder"),
        [("filter in -k box --format png -o in", "in"), ("filter in out -k box --format png -o out", "out")],
    )
    def test_a_resumed_batch_does_not_take_its_outputs_for_inputs(self, line, folder, shell):
        make("in/a.jpg", "in/b.jpg", "in/c.jpg", f"{folder}/a.png")
        Path(folder, "b.png").touch()
        before = Path(folder, "a.png").read_bytes()
        assert shell.ok(f"{line} --skip-existing") == "2 of 3 files filtered, 1 skipped as done already\n"
        assert Path(folder, "a.png").read_bytes() == before
        assert cl.imread(Path(folder, "b.png")).shape == GREY.shape

    def test_a_batch_is_resumed(self, shell):
        make("in/a.png", "in/b/c.png")
        Path("in/b/c.png").write_bytes(b"")
        assert shell.run("filter in -r -k box -o out")[:2] == (1, "1 of 2 files filtered\n")
        assert os.listdir("out") == ["a.png"]
        make("in/b/c.png")
        before = Path("out/a.png").read_bytes()
        said = shell.ok("filter in -r -k sharpen -o out --skip-existing")
        assert said == "1 of 2 files filtered, 1 skipped as done already\n"
        assert Path("out/a.png").read_bytes() == before
        assert cl.filter_file("in/a.png", "out/a.png", "box", skip_existing=True).skipped

    @pytest.mark.parametrize(
        ("names", "message"),
        [
            ("top", "top: holds no picture itself; -r reads"),
            ("top/raw", "holds only .czi files"),
            ("top/*.png", "no picture has that name or matches"),
        ],
    )
    def test_nothing_to_do(self, names, message, shell):
        make("top/raw/a.czi")
        assert message in shell.refused(f"filter {names} -k box -o out")

    def test_maps(self, shell):
        make("in/a.png", "in/sub/b.tif")
        assert shell.ok("maps in -r --format npy -o out").endswith("2 maps of 26 x 28\n2 of 2 files mapped\n")
        cl.maps_file("in/a.png", "a.npy")
        assert_array_equal(np.load("out/sub/b.npy"), np.load("a.npy"))
        assert [each.target for each in cl.maps_file("in", "figures", model="lenet5", layer="C1")] == [
            Path("figures/a.png")
        ]
        assert "give -o a folder" in shell.refused("maps in -r")
        assert "--layer" in shell.refused("maps in -r --model lenet5 -o other")
        assert "C9" in shell.refused("maps in -r --model lenet5 --layer C9 -o other")
        assert "share an array" in shell.refused("maps in -r -k box -k log --format npy -o other")

    def test_predict_and_embed(self, shell):
        make("in/b.png", "in/a.png", "in/notes.txt", "in/sub/c.png")
        lines = shell.ok("predict lenet5 in -r").splitlines()
        assert [Path(line.split(": ")[0]) for line in lines] == list(
            map(Path, ["in/a.png", "in/b.png", "in/sub/c.png"])
        )
        for _ in range(2):
            assert shell.ok("embed lenet5 in -o in/vectors.npy").startswith(f"0: {Path('in/a.png')}\n1: ")
        assert len(np.load("in/vectors.npy")) == 2
        assert shell.ok("embed lenet5 in/*.png") == "1.0000\n"


def test_exif_and_xmp_stay_unless_they_are_stripped(shell):
    exif = Image.Exif()
    exif[Image.ExifTags.Base.Copyright] = "Ada"
    xmp = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
        <rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" dc:source="Lovelace"/></rdf:RDF></x:xmpmeta>"""
    Image.fromarray(GREY).save("a.jpg", exif=exif, xmp=xmp)
    for option, is_kept in (("", True), ("--strip", False)):
        shell.ok(f"filter a.jpg -k box -k sharpen {option} -o b.jpg")
        assert [word in Path("b.jpg").read_bytes() for word in (b"Ada", b"Lovelace")] == [is_kept] * 2


class TestStreams:
    def test_an_open_input_is_not_overwritten(self):
        make("a.png")
        before = Path("a.png").read_bytes()
        with open("a.png", "rb") as source, open("a.png", "ab") as target:
            for ends in ((source, "a.png"), ("a.png", target)):
                with pytest.raises(ValueError, match="would overwrite the input"):
                    cl.filter_file(*ends, "box")
        assert Path("a.png").read_bytes() == before

    @pytest.mark.parametrize(
        ("call", "name", "start"), [(cl.filter_file, "b.png", b"\x89PNG"), (cl.maps_file, "b.npy", b"\x93NUMPY")]
    )
    def test_an_open_target_gets_the_format_of_its_name(self, call, name, start):
        make("a.jpg")
        with open(name, "wb") as target:
            call("a.jpg", target, "box")
            with pytest.raises(ValueError, match="contradicts"):
                call("a.jpg", target, "box", format="tif")
        assert Path(name).read_bytes().startswith(start)

    def test_a_notebook_has_no_binary_output(self, monkeypatch):
        make("a.png")
        monkeypatch.setattr(sys, "stdout", io.StringIO())
        with pytest.raises(ValueError, match="takes only text here"):
            cl.filter_file("a.png", "-", "box")

    @pytest.fixture
    def piped(self, monkeypatch, shell):
        def run(line, content=b""):
            with monkeypatch.context() as patch:
                patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
                patch.setattr(sys, "stdout", output := io.TextIOWrapper(io.BytesIO(), write_through=True))
                return main(line.split()), output.buffer.getvalue(), shell.capture.readouterr().err

        return run

    @pytest.mark.parametrize(("name", "options"), [("b.jpg", ""), ("b.tif", "--format tif")])
    def test_nothing_but_the_picture_goes_out(self, name, options, piped):
        make("a.jpg")
        cl.filter_file("a.jpg", name, "sobel")
        status, out, err = piped(f"filter - -k sobel -o - {options}", Path("a.jpg").read_bytes())
        assert (status, out) == (0, Path(name).read_bytes())
        assert err.startswith("-: scaled for viewing")
        assert sorted(os.listdir()) == ["a.jpg", name]

    def test_the_other_commands(self, piped):
        make("a.png")
        content = Path("a.png").read_bytes()
        assert np.load(io.BytesIO(piped("maps - -o - --format npy", content)[1])).shape == (26, 28, 2)
        assert len(np.load(io.BytesIO(piped("embed lenet5 - a.png -o -", content)[1]))) == 2
        assert piped("predict lenet5 -", content)[1].startswith(b"-: ")

    @pytest.mark.parametrize(
        ("line", "message"),
        [
            ("- -o b.png", "standard input: the file is empty"),
            ("- -o out/", "a piped picture has no name"),
            ("a.png a.tif -o -", "one stream cannot take 2 pictures"),
            ("a.png -o - --format zarr", "standard output cannot take Zarr"),
            ("a.png -o - --dtype float32", "standard output: PNG cannot hold float32 pixels; use --format tif"),
        ],
    )
    def test_mistakes(self, line, message, piped):
        make("a.png", "a.tif")
        status, out, err = piped(f"filter {line} -k box")
        assert (status, out, err.count("\n")) == (1, b"", 1)
        assert err.startswith(f"convlens: {message}")

    def test_file_objects_and_a_file_named_dash(self, shell):
        make("a.png")
        Path("-").write_bytes(Path("a.png").read_bytes())
        shell.ok("filter ./- -k box -o b.png")
        with open("a.png", "rb") as source:
            cl.filter_file(source, target := io.BytesIO(), "box")
        assert target.getvalue() == Path("b.png").read_bytes()

    @pytest.mark.skipif(os.name != "posix", reason="Windows reports a closed pipe otherwise")
    def test_a_closed_pipe_is_quiet(self):
        make("a.png")
        reading, writing = os.pipe()
        os.close(reading)
        line = [sys.executable, "-m", "convlens", "filter", "a.png", "-k", "box", "-o", "-"]
        done = subprocess.run(line, stdout=writing, stderr=subprocess.PIPE, timeout=120)
        os.close(writing)
        assert (done.returncode, done.stderr) == (1, b"")
