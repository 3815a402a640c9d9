"""Telling a picture that is hidden in metadata from text."""

import re

_SIGNATURES = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|WEBPVP8|ftyp(hei|avi|mif)")
# Base64 or hexadecimal, perhaps in lines. No word is that long, and an identifier or a hash is one such run at most.
_ENCODED_RUN, _MOST_ENCODED = re.compile(rb"[\w+/=-]{48,}"), 160


def may_hold_picture(value: bytes) -> bool:
    return bool(_SIGNATURES.search(value)) or sum(map(len, _ENCODED_RUN.findall(value))) > _MOST_ENCODED
