import gzip
import io
import zipfile

import numpy as np
import pytest

from convlens import imread, imwrite


class Pipe(io.RawIOBase):
    """Unseekable, and moves a few bytes at a time."""

    def __init__(self, data=b""):
        self.data = bytearray(data)

    def readinto(self, room):
        count = min(len(room), len(self.data), 7)
        room[:count] = self.data[:count]
        del self.data[:count]
        return count

    def write(self, data):
        self.data += data[:7]
        return len(data[:7])


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp", "bmp", "gif", "ppm", "npy"])
def test_a_file_object_is_as_good_as_a_path(suffix, noise, tmp_path):
    image, pipe = noise(9, 11, 3), Pipe()
    imwrite(f"a.{suffix}", image)
    imwrite(pipe, image, format=suffix)
    data, expected = (tmp_path / f"a.{suffix}").read_bytes(), imread(f"a.{suffix}")
    assert pipe.data == data
    (tmp_path / "behind").write_bytes(b"junk" + data)
    (tmp_path / "a.gz").write_bytes(gzip.compress(data))
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a", data)
    with (
        open("behind", "rb") as behind,
        open(f"a.{suffix}", "rb") as plain,
        open(plain.fileno(), "rb", buffering=0, closefd=False) as unnamed,
        gzip.open("a.gz") as packed,
        zipfile.ZipFile("a.zip") as archive,
    ):
        behind.seek(4)
        for file in (pipe, io.BytesIO(data), behind, unnamed, packed, archive.open("a")):
            read = imread(file)
            assert np.array_equal(read, expected)
            assert read.flags.writeable
            assert not file.closed


def test_the_format_comes_from_the_objects_name(noise):
    with open("a.tif", "wb") as file:
        imwrite(file, stack := noise(2, 5, 6, dtype="uint16"), axes="zyx")
    assert np.array_equal(imread("a.tif", page="all"), stack)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, 'as in format="png"'),
        ({"format": "doc"}, "format must be one of png"),
        ({"format": "jpg"}, "JPEG cannot hold uint16 pixels; use format='png' instead"),
    ],
)
def test_a_refusal_writes_nothing(options, message, noise):
    with pytest.raises(ValueError, match=message):
        imwrite(file := io.BytesIO(), noise(4, 4, dtype="uint16"), **options)
    assert not file.getvalue()


def test_what_is_no_picture_or_no_binary_file(noise):
    with pytest.raises(ValueError, match=r"^the file object: the file is empty"):
        imread(io.BytesIO())
    with pytest.raises(TypeError, match="is open as text"):
        imread(io.StringIO("P1 1 1 0"))
    with pytest.raises(TypeError, match="a file name or a binary file object, not ndarray"):
        imwrite(noise(4, 4), "a.png")
    with pytest.raises(ValueError, match="contradicts"):
        imwrite("a.png", noise(4, 4), format="jpg")
