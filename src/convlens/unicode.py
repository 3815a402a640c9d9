"""The one Unicode normalisation of typed text: kernels, options and networks. File names never pass through it."""

import re
import unicodedata

# Signs that NFKC leaves alone, as word processors and Chinese, Japanese and Arabic keyboards write them.
_KEYBOARD_FORMS = str.maketrans(
    dict.fromkeys("\u2010\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u2044\u2215\u00f7", "/")
    | dict.fromkeys("\u00b7\u22c5\u2217", "*")
    | dict.fromkeys("\u00d7\u2715\u2a2f", "x")
    | dict.fromkeys("\u3001\u060c", ",")
    | dict.fromkeys("\u3002\u066b", ".")
    | dict.fromkeys("\u201c\u201d\u201e", '"')
    | {"\u061b": ";", "\u066a": "%", "\u2236": ":", "\u3010": "[", "\u3011": "]", "\u2192": "->"}
)
_LONE_FRACTION = re.compile(
    r"(?<![\d.\uff0e¼-¾⅐-⅞])(?<!\d[\u00a0\u2009\u200b\u202f\u2060\u2064])[¼-¾⅐-⅞](?![\d¼-¾⅐-⅞])"
)


def plain_signs(text: str) -> str:
    """`text` with full-width and typographic signs, digits and spaces in their keyboard forms."""
    if text.isascii():
        return text
    # Only a lone ½ is spelled out: 1½ must not become 11/2.
    text = _LONE_FRACTION.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return text.translate({ord(sign): _plain(sign) for sign in set(text)})


def _plain(sign: str) -> str:
    category = unicodedata.category(sign)
    if category == "Cf":  # invisible: byte-order and direction marks, zero-width spaces
        return ""
    if category == "Nd":
        return str(unicodedata.decimal(sign))
    # NFKC would turn 2² into 22, and 1① into 11.
    if category == "No" or unicodedata.decomposition(sign).startswith(("<super>", "<sub>")):
        return sign
    return unicodedata.normalize("NFKC", sign).translate(_KEYBOARD_FORMS)
