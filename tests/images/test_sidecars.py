"""World files and `.aux.xml` as map positions."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import convlens as cl
from convlens.images.reading import read_picture

GREY = np.arange(108, dtype=np.uint8).reshape(9, 12)
WORLD = "10\n1\n2\n-10\n505\n895\n"
MOVED = [20, 2, 4, -20, 517, 886]  # by a valid 3x3 at stride 2, whose first centre is the pixel (1, 1)
WKT = 'PROJCS["UTM 18N",GEOGCS["WGS 84",AUTHORITY["EPSG","4326"]],UNIT["metre",1],AUTHORITY["EPSG","32618"]]'


def halve(source, target):
    cl.filter_file(source, target, "box", strides=2, padding="valid")


@pytest.mark.parametrize(
    ("name", "world", "text"),
    [
        ("a.png", "a.pgw", WORLD),
        ("a.jpg", "a.JGW", "\ufeff" + WORLD.replace("\n", ",0\r\n\r\n")),
        ("a.tif", "a.tifw", WORLD),
        ("a.bmp", "a.wld", WORLD),
    ],
)
def test_a_world_file_moves_with_the_result(name, world, text):
    cl.imwrite(name, GREY)
    Path(world).write_bytes(text.encode())
    for _ in range(2):
        halve(name, "b.png")
        assert np.loadtxt("b.pgw").tolist() == MOVED
    halve(name, "c.tif")
    assert tifffile.TiffFile("c.tif").pages[0].tags[34264].value[:8] == (20, 4, 0, 505, 2, -20, 0, 895)
    assert sorted(os.listdir()) == sorted([name, world, "b.png", "b.pgw", "c.tif"])


@pytest.mark.parametrize(("system", "kept"), [(WKT, "EPSG:32618"), ('PROJCS["Own"]', 'PROJCS["Own"]')])
def test_an_aux_file_overrides_a_world_file(system, kept):
    cl.imwrite("a.png", GREY)
    Path("a.pgw").write_text(WORLD)
    Path("a.png.aux.xml").write_text(
        f"<PAMDataset><SRS>{system}</SRS><GeoTransform>100, 2, 0, 50, 0, -2</GeoTransform></PAMDataset>"
    )
    halve("a.png", "b.tif")
    cl.filter_file("b.tif", "c.jpg", "identity")
    assert np.loadtxt("c.jgw").tolist() == [4, 0, 0, -4, 103, 47]
    assert f"<SRS>{kept}</SRS>" in Path("c.jpg.aux.xml").read_text()


def test_control_points_and_no_data():
    cl.imwrite("a.png", GREY)
    points = "".join(f'<GCP Pixel="{n + 0.5}" Line="4.5" X="{n}" Y="7"/>' for n in (2, 4, 6))
    Path("a.png.aux.xml").write_text(f'<PAMDataset><GCPList Projection="EPSG:4326">{points}</GCPList></PAMDataset>')
    halve("a.png", "b.png")
    assert read_picture("b.png").geo.points == [[n / 2, 2, 0, n, 7, 0] for n in (2, 4, 6)]
    band = '<PAMRasterBand band="1"><NoDataValue>0</NoDataValue></PAMRasterBand>'
    Path("a.png.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    assert np.isnan(cl.imread("a.png", gray=True)).sum() == 1


@pytest.mark.parametrize(("name", "world"), [("a.png", "a.pgw"), ("a.tif", "a.tfw")])
def test_a_placed_picture_is_not_turned(name, world):
    (exif := Image.Exif())[274] = 6
    Image.fromarray(GREY).save(name, exif=exif)
    Path(world).write_text(WORLD)
    assert np.array_equal(cl.imread(name), GREY)


def test_a_failure_leaves_the_old_picture_and_its_position():
    cl.imwrite("a.png", np.dstack([GREY] * 4))
    for name in ("a.pgw", "b.jgw", "b.jpg"):
        Path(name).write_text(WORLD)
    with pytest.raises(ValueError, match="transparency"):
        halve("a.png", "b.jpg")
    with pytest.raises(ValueError, match=r"b\.jgw \(a map position\) would apply to the new file"):
        cl.filter_file(io.BytesIO(b"P5 1 1 255 x"), "b.jpg", "box")
    assert Path("b.jgw").read_text() == Path("b.jpg").read_text() == WORLD
    assert len(os.listdir()) == 4


def test_the_inputs_own_world_file_is_not_overwritten():
    cl.imwrite("a.jpg", GREY)
    Path("a.jgw").write_text(WORLD)
    with pytest.raises(ValueError, match=r"a\.jgw"):
        halve("a.jpg", "a.jpeg")
    Path("a.jgw").write_text("10\n0\n")
    with pytest.raises(ValueError, match=r"^a\.jpg: its world file, a\.jgw, does not give a position"):
        cl.imread("a.jpg")


def test_imwrite_leaves_a_world_file_to_its_caller():
    Path("a.pgw").write_text(WORLD)
    cl.imwrite("a.png", GREY)
    cl.imwrite("a.png", cl.imread("a.png") + 1)
    assert Path("a.pgw").read_text() == WORLD


@pytest.mark.parametrize(
    ("declared", "count"),
    [
        ('<Metadata><MDI key="NODATA_VALUES">1 2 3</MDI></Metadata>', 1),
        ('<PAMRasterBand band="2"><NoDataValue>2</NoDataValue></PAMRasterBand>', 2),
    ],
)
def test_a_missing_colour_or_one_bands_no_data(declared, count):
    cl.imwrite("a.bmp", np.uint8([[[1, 2, 3], [0, 2, 3], [2, 0, 2]]]))
    Path("a.bmp.aux.xml").write_text(f"<PAMDataset>{declared}</PAMDataset>")
    assert np.ma.getmaskarray(cl.imread("a.bmp")).all(axis=2).sum() == count
