import os
from pathlib import Path
from xml.etree import ElementTree

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageSequence, PngImagePlugin
from scipy import ndimage

from convlens.images import imread, imwrite

RANDOM = np.random.default_rng(9)
COLOUR = RANDOM.integers(0, 256, (12, 17, 3), np.uint8)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.fixture(autouse=True)
def photo(shell):
    imwrite("a.png", COLOUR)


def files():
    return {path.as_posix(): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


class TestOneFile:
    @pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm"])
    def test_16_bits_survive(self, shell, suffix):
        pixels = RANDOM.integers(0, 65536, (9, 8, 3), np.uint16)
        cv2.imwrite(f"deep{suffix}", pixels)
        shell.ok(f"filter deep{suffix} -k box -o b{suffix}")
        assert_array_equal(cv2.imread(f"b{suffix}", cv2.IMREAD_UNCHANGED), cv2.blur(pixels, (3, 3)), strict=True)

    def test_12_bits_survive(self, shell):
        tifffile.imwrite("b.tif", np.array([[0, 1000, 3000]], np.uint16), bitspersample=12)
        for kernel, expected in [("2", [0, 2000, 4095]), ("-1 0 1", [2048, 3548, 2048])]:
            shell.ok(f"filter b.tif -k '{kernel}' -o c.tif")
            with tifffile.TiffFile("c.tif") as tiff:
                assert (tiff.pages[0].bitspersample, tiff.asarray().tolist()) == (12, [expected])
        assert "PNG cannot hold 12-bit pixels; write .tif" in shell.refused("filter b.tif -k 1 -o c.png")

    def test_npy_holds_the_unrounded_floats(self, shell):
        shell.ok("filter a.png -k '-0.25 0 0.25' -o b.npy")
        expected = ndimage.correlate1d(COLOUR.astype("f4"), [-0.25, 0, 0.25], axis=1, mode="mirror")
        assert_array_equal(np.load("b.npy"), expected, strict=True)

    def test_a_fill_alone_means_a_constant_border(self, shell):
        shell.ok("filter a.png -k '1 0 0' --fill 7 -o b.png")
        assert (imread("b.png")[:, 0] == 7).all()

    def test_an_invisible_colour_does_not_bleed(self, shell):
        Image.fromarray(np.array([[[255, 0, 0, 255], [0, 0, 255, 0]]], np.uint8)).save("b.png")
        shell.ok("filter b.png -k '0.5 0.5' -o c.tif")
        assert Image.open("c.tif").getpixel((0, 0)) == (255, 0, 0, 128)

    def test_a_turned_photo_is_not_turned_twice(self, shell):
        exif = Image.Exif()
        exif[274] = 6
        Image.fromarray(COLOUR).save("b.jpg", exif=exif, dpi=(100, 200))
        shell.ok("filter b.jpg -k identity -o c.jpg")
        result = Image.open("c.jpg")
        assert (result.size, result.info["dpi"], dict(result.getexif())) == ((12, 17), (200, 100), {})

    @pytest.mark.parametrize("name", ["b.jpg", "b.tif"])
    def test_cmyk_comes_out_as_rgb_without_its_profile(self, shell, name):
        Image.new("CMYK", (8, 8), (0, 255, 255, 0)).save(name, icc_profile=PROFILE)
        shell.ok(f"filter {name} -k box -o c.png")
        result = Image.open("c.png")
        assert (result.mode, result.getpixel((0, 0))) == ("RGB", (255, 0, 0))
        assert "icc_profile" not in result.info


class TestWhatSurvives:
    @pytest.mark.parametrize("source", ["b.png", "b.jpg", "b.tif"])
    @pytest.mark.parametrize("target", ["c.png", "c.jpg", "c.tif", "c.webp"])
    def test_profile_and_resolution(self, shell, source, target):
        Image.fromarray(COLOUR).save(source, icc_profile=PROFILE, dpi=(300, 600))
        shell.ok(f"filter {source} -k box --stride 3,2 -o {target}")
        with Image.open(target) as result:
            assert result.info["icc_profile"] == PROFILE
            dpi = result.info.get("dpi") or [float(result.getexif()[tag]) for tag in (282, 283)]
        assert_allclose(np.array(dpi, float), (150, 200), atol=0.03)

    def test_a_large_profile_and_a_fine_resolution_in_a_jpeg(self, shell):
        profile = PROFILE + bytes(range(256)) * 600
        tifffile.imwrite("b.tif", COLOUR[..., 0], iccprofile=profile, resolution=(1e5, 1e5))
        shell.ok("filter b.tif -k box -o c.jpg")
        with Image.open("c.jpg") as result:
            assert (result.mode, result.info["icc_profile"], result.info["dpi"]) == ("L", profile, (1e5, 1e5))

    def test_a_pngs_gamma(self, shell):
        chunks = PngImagePlugin.PngInfo()
        chunks.add(b"gAMA", (100_000).to_bytes(4))
        Image.fromarray(COLOUR).save("b.png", pnginfo=chunks)
        shell.ok("filter b.png -k box -o c.png")
        assert Image.open("c.png").info == {"gamma": 1}

    def test_white_is_zero_in_floats(self, shell):
        tifffile.imwrite("b.tif", np.ones((2, 2), "f4"), photometric="miniswhite")
        shell.ok("filter b.tif -k 2 -o c.tif")
        with tifffile.TiffFile("c.tif") as tiff:
            assert (tiff.pages[0].photometric, tiff.asarray()[0, 0]) == (0, 2)

    @pytest.mark.parametrize("target", ["c.bmp", "c.gif", "c.ppm"])
    def test_a_format_without_profiles_takes_only_srgb(self, shell, target):
        Image.fromarray(COLOUR).save("b.png", icc_profile=PROFILE)
        shell.ok(f"filter b.png -k identity -o {target}")
        assert_array_equal(Image.open(target).convert("RGB"), COLOUR)
        red_for_green = PROFILE.replace(b"rXYZ", b"?XYZ").replace(b"gXYZ", b"rXYZ").replace(b"?XYZ", b"gXYZ")
        Image.fromarray(COLOUR).save("b.png", icc_profile=red_for_green)
        assert "cannot hold the colour profile; write .png" in shell.refused(f"filter b.png -k 1 -o {target}")

    def test_webp_has_no_grey_profiles(self, shell):
        linear = imagecodecs.cms_profile("gray", gamma=1.0)
        Image.fromarray(COLOUR[..., 0]).save("b.png", icc_profile=linear)
        assert "WebP cannot hold the colour profile; write .png" in shell.refused("filter b.png -k 1 -o c.webp")

    @pytest.mark.parametrize(
        ("tag", "fact"), [((33550, "d", 3, (1, 1, 0)), "a map position"), ((42113, "s", 0, "0"), "a no-data value")]
    )
    def test_only_tiff_holds_a_map(self, shell, tag, fact):
        tifffile.imwrite("b.tif", COLOUR, extratags=[tag])
        assert f"PNG cannot hold {fact}; write .tif instead" in shell.refused("filter b.tif -k 1 -o c.png")
        assert "; use --format tif instead" in shell.refused("filter b.tif -k 1 -o out --format png")
        shell.ok("filter b.tif -k 1 -o c.npy")
        is_missing = (COLOUR == 0) & (fact == "a no-data value")
        assert_array_equal(np.load("c.npy"), np.where(is_missing, np.nan, COLOUR))

    def test_a_typed_no_data_value_suits_any_format(self, shell):
        imwrite("b.png", np.array([[9, 1, 2, 4]], np.uint8))
        shell.ok("filter b.png -k '1 1' --padding valid --nodata 9 -o c.png")
        assert imread("c.png").tolist() == [[9, 3, 6]]


class TestStacks:
    def test_every_page_of_a_hyperstack_with_its_axes_and_scale(self, shell):
        stack = RANDOM.integers(0, 999, (3, 2, 8, 9), np.uint16)
        facts = {"axes": "ZCYX", "unit": "um", "spacing": 0.5}
        tifffile.imwrite("b.tif", stack, imagej=True, resolution=(4, 4), metadata=facts)
        shell.ok("filter b.tif -k 2 --stride 2 -o c.tif")
        with tifffile.TiffFile("c.tif") as tiff:
            assert_array_equal(tiff.asarray(), 2 * stack[..., ::2, ::2], strict=True)
            assert (tiff.series[0].axes, tiff.imagej_metadata["unit"]) == ("ZCYX", "um")
            assert tiff.pages[0].resolution == (2, 2)
        shell.ok("filter b.tif -k 2 -o c.npy")
        assert_array_equal(np.load("c.npy"), 2 * stack)
        assert "PNG cannot hold 6 pages; write .tif" in shell.refused("filter b.tif -k 2 -o c.png")

    def test_imagejs_colours_and_labels(self, shell):
        tables = list(RANDOM.integers(0, 256, (2, 3, 256), np.uint8))
        facts = {"axes": "CYX", "LUTs": tables, "Labels": ["DAPI", "größe"], "Ranges": (0, 9, 0, 9)}
        tifffile.imwrite("b.tif", np.ones((2, 8, 9), np.uint16), imagej=True, byteorder=">", metadata=facts)
        shell.ok("filter b.tif -k 2 -o c.tif")
        with tifffile.TiffFile("c.tif") as tiff:
            assert_array_equal(tiff.imagej_metadata["LUTs"], tables)
            assert tiff.imagej_metadata["Labels"] == ["DAPI", "größe"]
            assert "Ranges" not in tiff.imagej_metadata

    @pytest.mark.parametrize(
        ("kind", "axes", "shape"),
        [
            *((kind, "TZCYX", (2, 3, 2, 8, 9)) for kind in ({"ome": True}, {}, {"truncate": True})),
            *(({"ome": ome, "photometric": "rgb"}, "ZYXS", (2, 8, 9, 3)) for ome in (False, True)),
            *(
                ({"ome": ome, "photometric": "rgb", "planarconfig": "separate"}, "ZSYX", (2, 3, 8, 9))
                for ome in (False, True)
            ),
        ],
        ids=str,
    )
    def test_a_stack_keeps_its_axes(self, shell, kind, axes, shape):
        stack = RANDOM.integers(0, 999, shape, np.uint16)
        tifffile.imwrite("b.tif", stack, metadata={"axes": axes}, **{"photometric": "minisblack"} | kind)
        shell.ok("filter b.tif -k 0.5 --stride 2,3 --dtype float32 -o c.tif")
        expected = stack[tuple(slice(None, None, {"Y": 2, "X": 3}.get(axis)) for axis in axes)] / np.float32(2)
        with tifffile.TiffFile("c.tif") as tiff:
            assert tiff.series[0].axes == axes
            assert_array_equal(tiff.asarray(), expected, strict=True)

    def test_each_ome_image_keeps_its_names_and_scale(self, shell):
        with tifffile.TiffWriter("b.ome.tif") as tiff:
            for side, length in [(8, 0.25), (4, 2)]:
                facts = {"PhysicalSizeX": length, "PhysicalSizeZ": 7, "Channel": {"Name": ["DAPI", "größe"]}}
                tiff.write(
                    np.ones((2, side, side), np.uint16), photometric="minisblack", metadata={"axes": "CYX"} | facts
                )
        shell.ok("filter b.ome.tif -k box --stride 1,2 -o c.ome.tif")
        with tifffile.TiffFile("c.ome.tif") as tiff:
            assert [series.shape for series in tiff.series] == [(2, 8, 4), (2, 4, 2)]
            images = [image["Pixels"] for image in tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]]
        assert [(image["PhysicalSizeX"], image["PhysicalSizeZ"]) for image in images] == [(0.5, 7), (4, 7)]
        assert [channel["Name"] for channel in images[1]["Channel"]] == ["DAPI", "größe"]

    @pytest.mark.parametrize(("file", "stays_ome"), [("urn:uuid:1", True), ("urn:uuid:2", False)])
    def test_an_ome_description_never_leads_back_to_an_input(self, shell, file, stays_ome):
        xml = (
            '<OME UUID="urn:uuid:1"><Image><Pixels DimensionOrder="XYZCT" Type="uint8" SizeX="2" SizeY="1" SizeZ="1" '
            f'SizeC="1" SizeT="1"><TiffData><UUID FileName="b.tif">{file}</UUID></TiffData></Pixels></Image></OME>'
        )
        tifffile.imwrite("b.tif", np.ones((1, 2), np.uint8), description=xml, metadata=None)
        shell.ok("filter b.tif -k 2 -o c.tif")
        assert b"b.tif" not in Path("c.tif").read_bytes()
        with tifffile.TiffFile("c.tif") as tiff:
            assert (tiff.is_ome, tiff.asarray().ravel().tolist()) == (stays_ome, [2, 2])

    def test_pages_of_different_sizes(self, shell):
        with tifffile.TiffWriter("b.tif") as tiff:
            tiff.write(COLOUR)
            tiff.write(COLOUR[:5, :, 0])
        shell.ok("filter b.tif -k identity -o c.tif")
        assert_array_equal(imread("c.tif", page=1), COLOUR[:5, :, 0])
        assert "different shapes" in shell.refused("filter b.tif -k identity -o c.npy")

    @pytest.mark.parametrize("target", ["c.gif", "c.png", "c.webp"])
    @pytest.mark.parametrize("mode", ["RGB", "RGBA"])
    def test_an_animation_keeps_its_frames_and_timing(self, shell, target, mode):
        frames = np.zeros((3, 4, 6, 4), np.uint8)
        for index in range(3):
            frames[index, :, index] = (90 * index, 0, 40 * index + 9, 255)
        first, *rest = (Image.fromarray(frame[..., : len(mode)]) for frame in frames)
        first.save("b.png", save_all=True, append_images=rest, duration=[50, 100, 200], loop=0)
        shell.ok(f"filter b.png -k '1 0 0' --border wrap -o {target}")
        with Image.open(target) as result:
            seen = [(np.array(frame.convert(mode)), frame.info["duration"]) for frame in ImageSequence.Iterator(result)]
            assert result.info["loop"] == 0
        assert [duration for _, duration in seen] == [50, 100, 200]
        pixels = np.array([frame for frame, _ in seen])
        if mode == "RGBA":
            pixels *= pixels[..., 3:] > 0
        assert_array_equal(pixels, np.roll(frames, 1, axis=2)[..., : len(mode)])


class TestGeoTiff:
    """Each pixel holds its own map position, so after an average it must still agree with the tags."""

    MOVES = (
        "-k box",
        "-k box:5 --padding valid",
        "-k box --stride 2,3",
        "-k box:2 --padding 3,1 --dilation 3",
    )

    @staticmethod
    def write(name, to_map, is_point, tags):
        rows, columns = np.mgrid[:24, :30] + (0 if is_point else 0.5)
        keys = (1, 1, 0, 2, 1025, 0, 1, 1 + is_point, 1026, 34737, 8, 0)
        extras = [(34735, "H", 12, keys), (34737, "s", 0, " a grid|"), (42113, "s", 0, "-9999")]
        extras += [(code, "d", len(values), values) for code, values in tags.items()]
        positions = np.dstack(to_map(columns, rows))
        tifffile.imwrite(name, positions, photometric="minisblack", planarconfig="contig", extratags=extras)

    @staticmethod
    def filtered(shell, move):
        shell.ok(f"filter b.tif {move} --fill nan -o c.tif")
        with tifffile.TiffFile("c.tif") as tiff:
            assert tiff.pages[0].nodata == -9999
            assert b" a grid|\0" in Path("c.tif").read_bytes()
            positions = tiff.asarray()
            rows, columns = np.nonzero(positions[..., 0] != -9999)
            assert len(rows) > 20
            return (
                {tag.code: tag.value for tag in tiff.pages[0].tags},
                columns,
                rows,
                positions[rows, columns].T,
            )

    @pytest.mark.parametrize("move", MOVES)
    @pytest.mark.parametrize("is_point", [False, True])
    def test_a_tie_point_and_scale(self, shell, move, is_point):
        tags = {33550: (30, 20, 0), 33922: (2, 1, 0, 5000, 7000, 0)}
        self.write("b.tif", lambda u, v: (5000 + 30 * (u - 2), 7000 - 20 * (v - 1)), is_point, tags)
        tags, columns, rows, positions = self.filtered(shell, move)
        (width, height, _), (i, j, _, x, y, _), half = tags[33550], tags[33922], 0 if is_point else 0.5
        assert_allclose(positions, [x + width * (columns + half - i), y - height * (rows + half - j)])

    @pytest.mark.parametrize("move", MOVES)
    def test_a_rotated_grid(self, shell, move):
        matrix = (3, 1, 0, 500, 2, -4, 0, 900, 0, 0, 0, 0, 0, 0, 0, 1)
        self.write("b.tif", lambda u, v: (500 + 3 * u + v, 900 + 2 * u - 4 * v), False, {34264: matrix})
        tags, columns, rows, positions = self.filtered(shell, move)
        raster = np.array([columns + 0.5, rows + 0.5, 0 * rows, 0 * rows + 1])
        assert_allclose(positions, (np.reshape(tags[34264], (4, 4)) @ raster)[:2])

    @pytest.mark.parametrize("move", MOVES)
    def test_control_points(self, shell, move):
        self.write("b.tif", lambda u, v: (u, v), False, {33922: (0, 0, 0, 0, 0, 0, 30, 24, 0, 30, 24, 0)})
        tags, columns, rows, positions = self.filtered(shell, move)
        first, last = np.reshape(tags[33922], (2, 6))[:, :2, None]
        assert_allclose(positions, (np.array([columns, rows]) + 0.5 - first) / (last - first) * [[30], [24]])

    @pytest.mark.parametrize(
        ("options", "calibration"),
        [
            ("-k box", {"SCALE": 0.1, "OFFSET": 5}),
            ("-k '1 2'", {"SCALE": 0.1, "OFFSET": 15}),
            ("-k sobel --dtype float32", {"SCALE": 0.1, "OFFSET": 0}),
            ("-k laplacian", {"SCALE": 0.1, "OFFSET": 0}),
        ],
    )
    def test_a_bands_name_scale_and_offset(self, shell, options, calibration):
        items = {"DESCRIPTION": "Höhe", "SCALE": 0.1, "OFFSET": 5, "STATISTICS_MEAN": 1}
        xml = "".join(f'<Item name="{n}" sample="0" role="{n.lower()}">{v}</Item>' for n, v in items.items())
        tag = (42112, "s", 0, f"<GDALMetadata>{xml}</GDALMetadata>".encode())
        tifffile.imwrite("b.tif", np.ones((4, 4), np.uint16), extratags=[tag])
        shell.ok(f"filter b.tif {options} -o c.tif")
        with tifffile.TiffFile("c.tif") as tiff:
            found = {item.get("name"): item.text for item in ElementTree.fromstring(tiff.pages[0].tags[42112].value)}
        assert found.pop("DESCRIPTION") == "Höhe"
        assert {name: float(text) for name, text in found.items()} == pytest.approx(calibration)

    @pytest.mark.parametrize(
        ("nan", "pixels", "known"), [("propagate", [0, 0, 15], [0, 0, 1]), ("interpolate", [0, 10, 15], [0, 1, 1])]
    )
    def test_masked_pixels_are_missing(self, shell, nan, pixels, known):
        with tifffile.TiffWriter("b.tif") as tiff:
            tiff.write(np.array([[99, 99, 10, 20]], np.uint8))
            tiff.write(np.array([[0, 0, 1, 1]], bool), photometric="mask", subfiletype=4)
        line = f"filter b.tif -k '0.5 0.5' --padding valid --nan {nan}"
        shell.ok(f"{line} -o c.tif")
        with tifffile.TiffFile("c.tif") as tiff:
            assert [(page.is_mask, *page.asarray().tolist()) for page in tiff.pages] == [(False, pixels), (True, known)]
        assert "PNG cannot hold a mask of missing pixels; write .tif" in shell.refused(f"{line} -o c.png")
        shell.ok("maps b.tif -k '255 255' -o c.npy")
        assert_allclose(np.load("c.npy").ravel(), [np.nan, np.nan, 30], rtol=1e-6)

    def test_a_camera_model(self, shell):
        self.write("b.tif", lambda u, v: (u, v), True, {50844: (0, 0, 12, 15, 0, 0, 0, 12, 15) + (1,) * 83})
        tags, columns, rows, positions = self.filtered(shell, "-k box --stride 2,3")
        model = tags[50844]
        assert_allclose(positions, [15 + 15 * (columns - model[3]) / model[8], 12 + 12 * (rows - model[2]) / model[7]])


class TestManyFiles:
    def test_a_bad_file_is_reported_and_the_rest_are_done(self, shell):
        Path("[red]cut.png").write_bytes(Path("a.png").read_bytes()[:99])
        imwrite("z.BMP", COLOUR)
        status, out, err = shell.run("filter a.png [red]cut.png none.png z.BMP a.png -k identity -o out")
        assert (status, out) == (1, "2 of 4 files filtered\n")
        assert [line.split(": ")[1] for line in err.splitlines()] == ["[red]cut.png", "none.png"]
        assert sorted(os.listdir("out")) == ["a.png", "z.BMP"]
        assert_array_equal(imread("out/z.BMP"), COLOUR)

    def test_a_terminal_gets_a_progress_bar_and_names_as_text(self, shell, monkeypatch):
        monkeypatch.setattr("sys.stderr.isatty", lambda: True)
        monkeypatch.setattr("convlens.cli.progress.SECONDS_BEFORE_BAR", 0)
        monkeypatch.setenv("TERM", "xterm")
        _, _, err = shell.run("filter a.png [red]none[/b].png -k box -o [b]out")
        assert "100%" in err
        assert "[b]out" in err
        assert str(Path("[red]none[/b].png")) in err

    @pytest.mark.parametrize(
        ("output", "result"), [("new/", "new/a.png"), ("new", "new/a.png"), (". --format TIF", "a.tif")]
    )
    def test_one_file_into_a_folder(self, shell, output, result):
        shell.ok(f"filter a.png -k identity -o {output}")
        assert_array_equal(imread(result), COLOUR)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.png sub/a.png -k box -o out", "a.png and sub/a.png would both be written to out/a.png"),
        ("a.png sub/A.PNG -k box -o out", "would both be written"),
        ("a.png a.tif -k box -o out --format png", "would both be written"),
        ("a.png -k box -o sub/../a.png", "would overwrite the input a.png"),
        ("a.png -k box -o link.png", "would overwrite the input a.png"),
        ("a.tif sub/a.png -k box -o sub", "would overwrite the input sub/a.png"),
        ("a.png -k k.npy -o k.npy", "would overwrite the input k.npy"),
        ("a.png a.tif -k box -o b.png", "give -o a folder"),
        ("a.png -k box -o b.png --format jpg", "contradicts"),
        ("a.png -k box -o b.doc", "must end in one of"),
        ("a.png -k box -o ''", "-o is empty"),
        ("a.png -k box -o a.tif/", "a.tif: is a file"),
        ("a.png -k box -o none/b.png", "none/b.png: cannot be written: its folder does not exist"),
        ("a.png -k box --dtype float32 -o sub/a.png", "PNG cannot hold float32 pixels; write .tif"),
        ("a.png -k box --dtype object -o b.tif", "--dtype must be"),
        ("a.png -k box -k kirsch -o b.png", "a bank of 8"),
        ("a.png -k gabor -o b.png", "convlens maps"),
        (
            "a.png -k box --padding 99999 -o b.png",
            "a.png: the result has 200008 x 200013 pixels, over the limit",
        ),
        ("sub -k box -o sub", "would overwrite the input sub/a.png"),
        ("none.png -k box -o new/er/", "none.png: "),
    ],
)
def test_a_refusal_changes_no_file(shell, line, message):
    os.mkdir("sub")
    os.link("a.png", "link.png")
    for name in ("sub/a.png", "a.tif"):
        imwrite(name, COLOUR)
    np.save("k.npy", [[1]])
    before = files()
    assert message in shell.refused(f"filter {line}").replace(os.sep, "/")
    assert files() == before
