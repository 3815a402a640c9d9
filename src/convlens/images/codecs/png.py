"""PNG. imagecodecs does the pixels, since Pillow drops 16-bit colour to 8 bits; Pillow does animations.

imagecodecs has no access to the other chunks, so they are read and written here.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import imagecodecs
import numpy as np

from convlens.images.limits import RefusedError, check_size
from convlens.images.metadata.exif import block_of, with_exif
from convlens.images.picture import Pages, Picture, Resolution

_SIGNATURE_END, _HEADER_END = 8, 33
_COLOUR_CHUNKS = (b"cICP", b"sRGB", b"gAMA", b"cHRM")
_TEXT_CHUNKS, _XMP_KEY, _RAW_PROFILE = (b"iTXt", b"zTXt", b"tEXt"), b"XML:com.adobe.xmp", b"Raw profile type "
_LARGEST_PROFILE = 64 << 20
_PIXEL_CHUNKS = (b"tRNS", b"acTL", b"fcTL", b"fdAT")  # ancillary by name, but the pixels depend on them
_LENGTHS = {b"pHYs": 9, b"cICP": 4, b"sRGB": 1, b"gAMA": 4, b"cHRM": 32}


class _Chunk(NamedTuple):
    kind: bytes
    body: memoryview
    checksum: bytes  # shorter if the file ends inside it

    @property
    def holds_pixels(self) -> bool:
        return self.kind[:1].isupper() or self.kind in _PIXEL_CHUNKS

    @property
    def is_sound(self) -> bool:
        has_its_length = len(self.body) == _LENGTHS.get(self.kind, len(self.body))
        return has_its_length and _checksum(self.kind, self.body).startswith(self.checksum)


def read(file: BinaryIO) -> Pages:
    data = file.read()
    whole = [chunk for chunk in _chunks(data) if chunk.holds_pixels or chunk.is_sound]
    chunks = {chunk.kind: chunk.body for chunk in whole}
    width, height, bits = struct.unpack_from(">IIB", chunks[b"IHDR"])
    check_size(height, width)
    texts = dict(_text(chunk) for chunk in whole if chunk.kind in _TEXT_CHUNKS)
    exif = bytes(chunks.get(b"eXIf", b"")) or _raw_profile(texts, b"exif") or _raw_profile(texts, b"APP1")
    metadata: dict[str, Any] = {
        "profile": _profile(bytes(chunks.get(b"iCCP", b""))),
        "png_colour_chunks": tuple((kind, bytes(chunks[kind])) for kind in _COLOUR_CHUNKS if kind in chunks),
        "xmp": texts.get(_XMP_KEY) or _raw_profile(texts, b"xmp"),
        "resolution": _resolution(chunks[b"pHYs"]) if b"pHYs" in chunks else None,
    }
    if sum(chunk.kind == b"fcTL" for chunk in whole) < int.from_bytes(chunks.get(b"acTL", b"")[:4]):
        raise EOFError("it stops before its last frame")
    if b"fdAT" in chunks or int.from_bytes(chunks.get(b"acTL", b"")[:4]) > 1:
        if bits > 8:
            raise RefusedError("an animated PNG of 16 bits is not supported; save it as a TIFF stack")
        return _animation(_for_decoder(data, whole, b"eXIf"), metadata)
    if b"IDAT" not in chunks:
        raise EOFError("it stops before its last pixel")
    last = max(index for index, chunk in enumerate(whole) if chunk.kind == b"IDAT")

    def decode(index: int) -> Picture:
        picture = Picture.of_colours(imagecodecs.png_decode(_for_decoder(data, whole[: last + 1])), **metadata)
        return with_exif(picture, exif)

    return Pages(1, decode)


def _chunks(data: bytes) -> Iterator[_Chunk]:
    """Those with a whole body. Whether those hold every pixel is for the decoder to say."""
    position = _SIGNATURE_END
    while position + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, position)
        end = position + length + 12
        if kind == b"IEND" or not kind.isalpha() or end - 4 > len(data):
            return
        yield _Chunk(kind, memoryview(data)[position + 8 : end - 4], data[end - 4 : end])
        position = end


def _for_decoder(data: bytes, chunks: list[_Chunk], *also: bytes) -> bytes:
    """A file of just the chunks that hold pixels, since decoders fail on oddities in the others."""
    parts: list[bytes | memoryview] = [data[:_SIGNATURE_END]]
    for chunk in chunks:
        if chunk.holds_pixels or chunk.kind in also:
            kind, body, checksum = chunk
            lost = _checksum(kind, body)[len(checksum) :] if len(checksum) < 4 else b""
            parts += [struct.pack(">I4s", len(body), kind), body, checksum + lost]
    return b"".join([*parts, _encoded_chunk(b"IEND", b"")])


def _checksum(kind: bytes, body: bytes | memoryview) -> bytes:
    return struct.pack(">I", zlib.crc32(body, zlib.crc32(kind)))


def _encoded_chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + _checksum(kind, body)


def _profile(chunk: bytes) -> bytes | None:
    return _inflated(chunk.partition(b"\0")[2][1:])


def _inflated(stream: bytes) -> bytes | None:
    inflater = zlib.decompressobj()
    try:
        data = inflater.decompress(stream, _LARGEST_PROFILE)
    except zlib.error:
        return None
    return data if data and inflater.eof else None


def _text(chunk: _Chunk) -> tuple[bytes, bytes | None]:
    """The key, and the text if it is one that is kept."""
    key, _, rest = bytes(chunk.body).partition(b"\0")
    if key != _XMP_KEY and not key.startswith(_RAW_PROFILE):
        return key, None
    if chunk.kind == b"iTXt":  # whether and how it is compressed, a language, and the key in that language
        text = rest[2:].split(b"\0", 2)[-1]
        return key, _inflated(text) if any(rest[:1]) else text
    return key, _inflated(rest[1:]) if chunk.kind == b"zTXt" else rest


def _raw_profile(texts: dict[bytes, bytes | None], name: bytes) -> bytes | None:
    """As ImageMagick and GIMP store metadata: a name, a length, and lines of hexadecimal."""
    try:
        return bytes.fromhex(b"".join((texts.get(_RAW_PROFILE + name) or b"").split()[2:]).decode()) or None
    except ValueError:
        return None


def _resolution(chunk: memoryview) -> Resolution | None:
    x, y, in_metres = struct.unpack(">IIB", chunk)
    if not (x and y):
        return None
    return Resolution(x / 100, y / 100, "cm") if in_metres else Resolution(x, y, None)


def _animation(data: bytes, metadata: dict[str, Any]) -> Pages:
    from PIL.PngImagePlugin import PngImageFile

    from convlens.images.codecs.pillow import frames_of

    image = PngImageFile(io.BytesIO(data))
    frames = frames_of(image, image.info.get("loop", 0), **metadata)
    previews = int(image.default_image)  # a still for viewers that cannot animate
    return Pages(frames.total - previews, lambda index: frames.read(index + previews))


def write(file: BinaryIO, pages: Iterator[Picture], total: int, quality: int | None, *, fastest: bool = False) -> None:
    """`fastest` only encodes runs of equal bytes. On a figure that takes half the time, for a file 6% larger."""
    first = next(pages)
    if total > 1:
        from convlens.images.codecs.pillow import encoded, gathered

        if first.pixels.dtype != np.uint8:
            raise RefusedError(f"PNG cannot hold an animation of {first.pixels.dtype} pixels")
        image, options = gathered(first, pages, total)
        data = encoded(image, "PNG", loop=first.plays, **options)
    else:
        # On a photo this is four times as fast as libpng's defaults, for a file 3% larger.
        pixels, up = first.c_ordered, imagecodecs.PNG.FILTER.UP
        strategy = imagecodecs.PNG.STRATEGY.RLE if fastest else None
        # The encoder's own estimate forgets the byte before each row, which doubles a narrow image.
        room = (pixels.nbytes + len(pixels)) * 9 // 8 + 4096
        data = memoryview(imagecodecs.png_encode(pixels, level=3, strategy=strategy, filter=up, out=room))
    file.write(data[:_HEADER_END])
    for kind, body in _describing_chunks(first):
        file.write(_encoded_chunk(kind, body))
    file.write(data[_HEADER_END:])


def _describing_chunks(picture: Picture) -> Iterator[tuple[bytes, bytes]]:
    if picture.profile:
        yield b"iCCP", b"ICC profile\0\0" + zlib.compress(picture.profile)
    yield from picture.png_colour_chunks
    if block := block_of(picture):
        yield b"eXIf", block
    if picture.xmp:
        yield b"iTXt", _XMP_KEY + bytes(5) + picture.xmp
    if picture.resolution is None:
        return
    x, y, _ = picture.resolution
    if dpi := picture.resolution.dpi:
        x, y = dpi[0] / 0.0254, dpi[1] / 0.0254
    elif x == y:
        return
    elif x % 1 or y % 1:  # without a unit only the ratio counts
        x, y = 1e6 * x / max(x, y), 1e6 * y / max(x, y)
    if 1 <= min(x, y) <= max(x, y) < 2**31:
        yield b"pHYs", struct.pack(">IIB", round(x), round(y), dpi is not None)
