"""A new file never takes on the mask, overviews or metadata of an older one of its name."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import convlens as cl

GREY = np.arange(30, dtype=np.uint8).reshape(5, 6)
STATISTICS = """<Histograms><HistItem><HistMin>0</HistMin></HistItem></Histograms><Description/>
<Metadata><MDI key="STATISTICS_MEAN">3</MDI></Metadata>"""
STORAGE = '<Metadata domain="IMAGE_STRUCTURE"><MDI key="INTERLEAVE">PIXEL</MDI></Metadata>'


def aux(dataset="", band=""):
    return f'<PAMDataset>{STORAGE}{dataset}<PAMRasterBand band="1">{STATISTICS}{band}</PAMRasterBand></PAMDataset>'


@pytest.mark.parametrize(
    ("sidecar", "content"),
    [
        ("b.tif.msk", "II*"),
        ("b.tif.ovr", "II*"),
        ("b.tif.OVR", "II*"),
        ("b.aux", "EHFA_HEADER_TAG\0 b.tif\0"),
        ("b.tif.aux.xml", aux(band="<NoDataValue>0</NoDataValue>")),
        ("b.tif.aux.xml", aux(band="<Scale>2</Scale>")),
        ("b.tif.aux.xml", aux(band='<ColorTable><Entry c1="0"/></ColorTable>')),
        ("b.tif.aux.xml", aux("<GeoTransform>0, 1, 0, 0, 0, -1</GeoTransform>")),
        ("b.tif.aux.xml", aux('<Metadata><MDI key="NODATA_VALUES">0</MDI></Metadata>')),
        ("b.tif.aux.xml", aux('<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">x</MDI></Metadata>')),
    ],
)
def test_one_that_would_apply_is_named_and_kept(sidecar, content):
    Path(sidecar).write_text(content)
    with pytest.raises(ValueError, match=rf"(?i)^b.tif: {sidecar} \(.*\) would apply to the new file"):
        cl.imwrite("b.tif", GREY)
    assert os.listdir() == [sidecar]


@pytest.mark.parametrize(
    ("sidecar", "content"),
    [
        ("b.tif.aux.xml", aux()),
        ("b.tif.aux.xml", ""),
        ("b.aux", "\\relax b.tif\0"),
        ("b.aux", "EHFA_HEADER_TAG\0 b.img\0"),
        ("b.png.ovr", "II*"),
    ],
)
def test_statistics_and_the_sidecars_of_other_files_do_not_matter(sidecar, content):
    Path(sidecar).write_text(content)
    cl.imwrite("b.tif", GREY)
    assert_array_equal(cl.imread("b.tif"), GREY)
    assert Path(sidecar).read_text() == content


@pytest.mark.parametrize(
    ("call", "target"), [(cl.filter_file, "b.tif"), (cl.filter_file, "b.png"), (cl.maps_file, "b.tif")]
)
def test_a_workflow_refuses_before_it_opens_its_input(call, target):
    Path(f"{target}.msk").touch()
    Path(f"{target}.ovr").touch()
    with pytest.raises(ValueError, match=rf"{target}.msk \(a mask\) and {target}.ovr"):
        call("lost.png", target, "box")


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_the_file_behind_a_link_has_sidecars_too():
    os.symlink("c.tif", "b.tif")
    Path("c.tif.msk").touch()
    with pytest.raises(ValueError, match=r"c\.tif\.msk"):
        cl.imwrite("b.tif", GREY)
