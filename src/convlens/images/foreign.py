"""Formats that convlens does not read, so that a refusal can name them."""

import re
import zlib

START_BYTES = 2048  # enough for NIfTI's mark, also after gzip's header

_FIJI = "open it in Fiji, or with Bio-Formats' bfconvert, and save it as OME-TIFF"
_EXPORT = "export it as PNG, JPEG or TIFF"
_DEVELOP = "develop it to a 16-bit TIFF, as with RawTherapee or darktable"
_ARRAY = "save its array as .npy"
_PYDICOM = f"read it with pydicom, and {_ARRAY}"

# A name, a pattern for the file's first bytes, and a way to convert it.
_LIKE_TIFF = (
    ("DICOM", rb".{128}DICM", _PYDICOM),
    ("camera raw", rb"II\*\0.{4}(CR\x02|IIII)", _DEVELOP),
)
_OTHERS = (
    ("DICOM", rb"[\x02\x08]\0[\0\x01\x05\x08\x16]\0(UL|OB|CS|UI|.\0\0\0)", _PYDICOM),  # without its preamble
    ("NIfTI", rb".{344}n[i+]1\0|.{4}n[i+]2\0", f"read it with nibabel, and {_ARRAY}"),
    ("MRC", rb".{208}MAP ", f"read it with mrcfile, and {_ARRAY}"),
    ("HDF5 or netCDF", rb"\x89HDF\r\n|CDF[\x01\x02\x05]", "convert it to Zarr, as with xarray's to_zarr"),
    ("camera raw", rb".{4}ftypcrx |FUJIFILMCCD-RAW|IIR[OS]|MMOR|IIU\0|II.{4}HEAPCCDR|\0MRM|FOVb", _DEVELOP),
    ("video", rb".{4}ftyp|RIFF.{4}AVI |\x1aE\xdf\xa3", "export its frames as pictures, as with ffmpeg"),
    ("CZI", rb"ZISRAWFILE", _FIJI),
    ("ND2", rb"\xda\xce\xbe\x0a", _FIJI),
    ("Leica LIF", rb"\x70\0\0\0.{4}\x2a", _FIJI),
    ("JPEG 2000", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", _EXPORT),
    ("JPEG XL", rb"\xff\x0a|\0\0\0\x0cJXL ", _EXPORT),
    ("OpenEXR", rb"v/1\x01", "export it as a float TIFF"),
    ("Radiance HDR", rb"#\?(RADIANCE|RGBE)", "export it as a float TIFF"),
    ("Photoshop", rb"8BPS", _EXPORT),
    ("PDF", rb"%PDF-", _EXPORT),
    ("SVG", rb"(\xef\xbb\xbf)?\s*(<\?xml.*)?<svg", _EXPORT),
    ("ZIP or .npz", rb"PK\x03\x04", "unpack it first"),
    ("bzip2 or xz", rb"BZh[1-9]1AY&SY|\xfd7zXZ\0", "unpack it first"),
    ("gzip", rb"\x1f\x8b\x08", "unpack it first"),
)


def refusal(start: bytes, *, like_tiff: bool) -> str | None:
    for name, signature, advice in _LIKE_TIFF if like_tiff else _LIKE_TIFF + _OTHERS:
        if re.match(signature, start, re.DOTALL):
            return _worded(name, advice)
    return None


def _worded(name: str, advice: str) -> str:
    return f"its format, {name}, is not read; {advice}"


CAMERA_RAW = _worded("camera raw", _DEVELOP)


def unpacked_start(start: bytes) -> bytes:
    """The first bytes of what a gzip file holds, or none."""
    try:
        return zlib.decompressobj(wbits=31).decompress(start, START_BYTES)
    except zlib.error:
        return b""
