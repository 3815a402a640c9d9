"""EXIF and XMP are kept, and nothing that shows the old picture is."""

import io
import struct
from base64 import b64encode, encodebytes
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import convlens as cl
from convlens.images.reading import read_picture
from convlens.images.writing import write_pages
from convlens.workflows.streaming import choice

PHOTO, GPS = 34665, 34853
PIXELS = np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8)


def jpeg(image, **options):
    Image.fromarray(image).save(buffer := io.BytesIO(), "JPEG", **options)
    return buffer.getvalue()


THUMBNAIL = jpeg(PIXELS[:8, :8])


def packet(attributes="", elements=""):
    spaces = {
        "dc": "http://purl.org/dc/elements/1.1/",
        "tiff": "http://ns.adobe.com/tiff/1.0/",
        "exif": "http://ns.adobe.com/exif/1.0/",
        "xmp": "http://ns.adobe.com/xap/1.0/",
        "GCamera": "http://ns.google.com/photos/1.0/camera/",
        "hdrgm": "http://ns.adobe.com/hdr-gain-map/1.0/",
        "xmpNote": "http://ns.adobe.com/xmp/note/",
        "own": "urn:own",
    }
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f"""<rdf:Description {" ".join(f'xmlns:{name}="{uri}"' for name, uri in spaces.items())} {attributes}>"""
        f"<dc:rights>© Zoë</dc:rights>{elements}</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def camera_exif():
    exif = Image.Exif()
    exif.update({270: "A pier", 271: "Maker", 274: 6, 33432: "(c) Zoe.."})
    exif[PHOTO] = {36867: "2024:05:06 07:08:09", 40962: 48, 40963: 32, 37500: THUMBNAIL, 45000: THUMBNAIL}
    exif[GPS] = {1: "N", 2: (51.0, 30.0, 1.5)}
    return exif.tobytes().replace(b"(c) Zoe..", "© Zoë !".encode())


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "tif in pieces", "zarr"])
def test_tags_survive_each_format(suffix, monkeypatch):
    xmp = packet('tiff:Orientation="6"', "<exif:PixelXDimension>48</exif:PixelXDimension>")
    Path(source := "a.jpg").write_bytes(jpeg(PIXELS, exif=camera_exif(), xmp=xmp))
    if suffix == "zarr":
        pytest.importorskip("zarr")
    if suffix == "tif in pieces":
        cl.filter_file(source, source := "a.tif", "identity")
        monkeypatch.setattr(choice, "MOST_PIXELS_WHOLE", 0)
    cl.filter_file(source, middle := f"b.{suffix.split()[0]}", "box", strides=2)
    cl.filter_file(middle, "c.jpg", "identity")
    for name in ["c.jpg"] if suffix == "zarr" else ["c.jpg", middle]:
        image = Image.open(name)
        exif, xmp = image.getexif(), image.info["xmp"]
        assert (image.size, exif.get(274, 1), exif[270], exif[271]) == ((16, 24), 1, "A pier", "Maker")
        assert exif.get_ifd(PHOTO) == {36867: "2024:05:06 07:08:09", 40962: 16, 40963: 24}
        assert exif.get_ifd(GPS) == {1: "N", 2: (51, 30, 1.5)}
        assert "© Zoë !".encode() in Path(name).read_bytes()
        assert all(each.encode() in xmp for each in ('Orientation="1"', "PixelXDimension>16<", "© Zoë"))


def test_a_gif_holds_xmp():
    Path("a.jpg").write_bytes(jpeg(PIXELS[..., 0], xmp=packet()))
    cl.filter_file("a.jpg", "b.gif", "identity")
    assert np.array_equal(Image.open("b.gif").convert("L"), cl.imread("a.jpg"))
    assert "© Zoë".encode() in read_picture("b.gif").xmp


def test_the_profiles_of_imagemagick_in_a_png():
    info = PngImagePlugin.PngInfo()
    for name, data in (("exif", camera_exif()), ("xmp", packet())):
        info.add_text(f"Raw profile type {name}", f"\n{name}\n{len(data):8}\n{data.hex()}\n", zip=True)
    Image.fromarray(PIXELS).save("a.png", pnginfo=info)
    cl.filter_file("a.png", "b.jpg", "identity")
    assert Image.open("b.jpg").getexif()[271] == "Maker"
    assert "© Zoë".encode() in Image.open("b.jpg").info["xmp"]


def test_stripped():
    Path("a.jpg").write_bytes(jpeg(PIXELS, exif=camera_exif(), xmp=packet()))
    write_pages(Path("b.jpg"), [read_picture("a.jpg").stripped()])
    assert [name for name, _ in Image.open("b.jpg").applist] == ["APP0"]


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "gif"])
def test_nothing_that_shows_the_old_picture_is_kept(suffix):
    text = b64encode(THUMBNAIL).decode()
    xmp = packet(
        f'GCamera:MotionPhoto="1" hdrgm:Version="1.0" xmpNote:HasExtendedXMP="AB" own:Image="{text}" own:Kept="1"',
        f"<xmp:Thumbnails>x</xmp:Thumbnails><!--{text}-->{text}<own:Hex>{THUMBNAIL.hex()}</own:Hex>"
        f"<own:Deep><rdf:Bag><rdf:li>{encodebytes(THUMBNAIL).decode()}</rdf:li></rdf:Bag></own:Deep>",
    )
    segments = [
        (0xE1, b"http://ns.adobe.com/xmp/extension/\0" + text.encode()),
        (0xED, b"Photoshop 3.0\0" + b"8BIM\x04\x0c\0\0" + struct.pack(">I", len(THUMBNAIL)) + THUMBNAIL),
        (0xE0, b"JFXX\0\x10" + THUMBNAIL),
    ]
    extra = b"".join(struct.pack(">BBH", 255, marker, len(body) + 2) + body for marker, body in segments)
    Path("a.jpg").write_bytes(jpeg(PIXELS, exif=camera_exif() + THUMBNAIL, xmp=xmp, extra=extra) + THUMBNAIL)
    cl.filter_file("a.jpg", f"b.{suffix}", "box")
    data = Path(f"b.{suffix}").read_bytes()
    assert b'own:Kept="1"' in data
    words = [text[:40], THUMBNAIL.hex()[:40], "MotionPhoto", "Version", "Extended", "Thumbnails", "8BIM"]
    assert not [each for each in (THUMBNAIL[-40:], *map(str.encode, words)) if each in data]


def test_a_full_size_gain_map_is_no_page():
    first, second = Image.fromarray(PIXELS), Image.fromarray(PIXELS // 2)
    mark = b"urn:iso:std:iso:ts:21496:-1\0"
    second.encoderinfo = {"extra": struct.pack(">HH", 0xFFE2, len(mark) + 2) + mark}
    first.save("a.jpg", "MPO", save_all=True, append_images=[second])
    cl.filter_file("a.jpg", "b.jpg", "box")
    assert b"MPF" not in Path("b.jpg").read_bytes()


def test_what_is_too_long_for_a_jpeg_goes_and_the_rest_stays():
    exif, info = Image.Exif(), PngImagePlugin.PngInfo()
    exif.update({270: "word " * 9000, 271: "Maker", PHOTO: {37510: b"ASCII\0\0\0" + b"word " * 8000}})
    info.add_itxt("XML:com.adobe.xmp", packet(elements=f"<own:Long>{'word ' * 20000}</own:Long>").decode(), zip=True)
    Image.fromarray(PIXELS).save("a.png", exif=exif, pnginfo=info)
    cl.filter_file("a.png", "b.jpg", "box")
    assert Image.open("b.jpg").getexif()[271] == "Maker"
    assert "© Zoë".encode() in Image.open("b.jpg").info["xmp"]


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
def test_damaged_metadata_never_stops_a_picture():
    random = np.random.default_rng(1)
    for _ in range(30):
        exif, xmp = bytearray(camera_exif()), bytearray(packet('tiff:Orientation="6"'))
        for block, end in ((exif, 220), (xmp, len(xmp))):
            for place in random.integers(8, end, 3):
                block[place] = random.integers(256)
        picture = read_picture(io.BytesIO(jpeg(PIXELS, exif=bytes(exif), xmp=bytes(xmp))))
        for name in ("b.jpg", "b.tif"):
            write_pages(Path(name), [picture])
            assert cl.imread(name).shape == picture.pixels.shape


@pytest.mark.parametrize("has_alpha", [False, True])
def test_a_filtered_gif_is_quantised_again(has_alpha):
    blocks = np.kron(PIXELS[:6, :8], np.ones((8, 8, 1), np.uint8))
    frames = [np.dstack([each, np.where(each[..., 0] < 60 * has_alpha, 0, 255)]) for each in (blocks, blocks[::-1])]
    first, second = (Image.fromarray(each[..., : 3 + has_alpha].astype(np.uint8)) for each in frames)
    first.save("a.gif", save_all=True, append_images=[second], duration=[30, 70], disposal=2)
    for name in ("b.gif", "b.png"):
        cl.filter_file("a.gif", name, "gaussian:sigma=2")
    quantised, exact = (cl.imread(name, page="all").astype(int) for name in ("b.gif", "b.png"))
    shown = exact[..., 3] >= 128 if has_alpha else np.ones(exact.shape[:3], bool)
    of_pillow = np.array([Image.fromarray(np.uint8(each[..., :3])).quantize(256).convert("RGB") for each in exact])
    assert np.abs(quantised - exact)[shown][:, :3].mean() <= np.abs(of_pillow - exact[..., :3])[shown].mean()
    assert not has_alpha or np.array_equal(quantised[..., 3], 255 * shown)
    assert [read_picture("b.gif", page).duration for page in (0, 1)] == [30, 70]


def test_the_exif_that_gdal_has_copied_is_stripped_too():
    items = {"EXIF_GPSLatitude": "(43) (28)", "EXIF_MakerNote": "0xff 0xd8", "SURVEY": "north"}
    xml = "".join(f'<Item name="{name}">{text}</Item>' for name, text in items.items())
    Image.fromarray(PIXELS).save("a.tif", tiffinfo={42112: f"<GDALMetadata>{xml}</GDALMetadata>"})
    for strip in (False, True):
        cl.filter_file("a.tif", "b.tif", "box", strip=strip)
        assert [name.encode() in Path("b.tif").read_bytes() for name in items] == [not strip, False, True]
