"""Fonts for a text in any script. Matplotlib falls back only to the families that it is given."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import matplotlib
from matplotlib.font_manager import FontEntry, FontProperties, findSystemFonts, fontManager, get_font, weight_dict
from matplotlib.ft2font import FT2Font, LoadFlags

from convlens.errors import printable

BUNDLED = "DejaVu Sans"  # Matplotlib's own, which has every sign that the figures use
BOX = "\N{WHITE SQUARE}"
_LISTED_LETTERS = 3
_WEIGHTS = (400, 700)
_UNREADABLE = (OSError, RuntimeError, ValueError)  # a deleted or damaged file, or a font of bitmaps
_PLACEHOLDERS = ("lastresort", "unifontsample")  # they claim every letter, and draw a box for it
_SECOND_CHOICES = ("unifont", "mono", "serif", "condensed", "display")  # the worst first
# Chinese, Japanese and Korean draw the same characters differently. Fonts name their region so.
_REGIONS = {"ja": "jp", "ko": "kr", "zh_TW": "tc", "zh_HK": "hk"}
_REGIONS_OF_SCRIPTS = {"hiragana": "jp", "katakana": "jp", "hangul": "kr", "bopomofo": "tc"}


class FontChooser:
    """The fonts of one figure. `missing` holds the letters that no installed font has."""

    def __init__(self) -> None:
        self.missing: dict[str, None] = {}
        self._chosen: dict[str, list[str]] = {}  # by region

    def prepared(self, text: str, weight: str = "normal") -> tuple[str, dict[str, Any]]:
        """`text` as it can be drawn, and the properties that its `Text` needs for that."""
        style: dict[str, Any] = {"parse_math": False}
        if text.isascii() and text.isprintable():
            return text, style
        text, families = _on_one_line(text), matplotlib.rcParams["font.family"]
        lacking = _lacking(set(text), families, weight)
        # An invisible sign, such as a direction mark, is not worth a font.
        text = text.translate({ord(letter): None for letter in lacking if _is_invisible(letter)})
        lacking &= set(text)
        if not lacking:
            return text, style
        fallbacks = self._fallbacks(lacking - set(self.missing), _region(text), weight)
        missing = _lacking(lacking, fallbacks, weight)
        self.missing |= dict.fromkeys(letter for letter in text if letter in missing)
        # Arabic letters join only within one font, and the bundled one has just some of Urdu's and Pashto's.
        joins = any(unicodedata.bidirectional(letter) == "AL" for letter in lacking)
        style["fontfamily"] = [*fallbacks, *families] if joins else [*families, *fallbacks]
        if any(_has_nameless_glyphs(_font(family, weight), lacking) for family in fallbacks):
            from matplotlib.patheffects import Normal

            style["path_effects"] = [Normal()]  # any path effect turns the text into outlines
        return text.translate(dict.fromkeys(map(ord, missing), BOX)), style

    def notice(self) -> str:
        """One line on the `missing` letters."""
        letters = list(self.missing)
        listed = ", ".join(f"{letter} (U+{ord(letter):04X})" for letter in letters[:_LISTED_LETTERS])
        if len(letters) > _LISTED_LETTERS:
            listed += f" and {len(letters) - _LISTED_LETTERS} more"
        advice = "a Noto font for that script"
        if all(_script(letter) == "emoji" for letter in letters):
            advice = "Symbola or Noto Emoji, since Matplotlib cannot use colour emoji"
        return f"no installed font can draw {listed}, so the figure shows boxes; install {advice}"

    def _fallbacks(self, letters: set[str], region: str, weight: str) -> list[str]:
        chosen = self._chosen.setdefault(region, [])
        fallbacks: list[str] = []
        for script in sorted(set(map(_script, letters))):
            wanted = _lacking({letter for letter in letters if _script(letter) == script}, fallbacks, weight)
            # One font for all of a script's letters keeps a word in one style.
            whole = next((family for family in chosen if not _lacking(wanted, [family], weight)), None)
            if wanted:
                fallbacks += [whole] if whole else _search(wanted, script, region, weight)
        chosen += [family for family in fallbacks if family not in chosen]
        return fallbacks


def usable(families: Iterable[str]) -> list[str]:
    """Those of a user's `families` that are installed, and then the bundled one for the signs that they lack."""
    found = []
    for family in families:
        with suppress(ValueError):
            path = fontManager.findfont(FontProperties(family=[family]), fallback_to_default=False)
            found.append(get_font(path).family_name if family in ("sans-serif", "serif", "monospace") else family)
            _add_weights(found[-1])
    return list(dict.fromkeys([*found, BUNDLED]))


def _on_one_line(text: str) -> str:
    """Composed, since macOS stores file names in parts. Controls, and a name's undecodable bytes, are spelled out."""
    letters = (" " if letter.isspace() else letter for letter in unicodedata.normalize("NFC", text))
    return "".join(printable(letter) if unicodedata.category(letter) in ("Cc", "Cs") else letter for letter in letters)


def _is_invisible(letter: str) -> bool:
    return unicodedata.category(letter) == "Cf" or _script(letter) == "variation"


def _script(letter: str) -> str:
    """The first word of its name, such as "thai" or "cjk". Emoji and other symbols count as one script."""
    return (
        "emoji" if unicodedata.category(letter) in ("So", "Sk") else unicodedata.name(letter, "").split(" ")[0].lower()
    )


def _region(text: str) -> str:
    """By the text's own alphabet if it has one, else by the user's language."""
    language = os.environ.get("LC_ALL") or os.environ.get("LANG", "")
    regions = [_REGIONS_OF_SCRIPTS.get(_script(letter)) for letter in text]
    regions += [region for start, region in _REGIONS.items() if language.startswith(start)]
    return next(filter(None, regions), "sc")


def _font(family: str, weight: str) -> FT2Font:
    return get_font(fontManager.findfont(FontProperties(family=[family], weight=weight)))


def _has_nameless_glyphs(font: FT2Font, letters: set[str]) -> bool:
    """Matplotlib's PDF writer tells glyphs apart by name, and would draw all of these as the same one."""
    glyphs = filter(None, (font.get_char_index(ord(letter)) for letter in letters))
    return any(font.get_glyph_name(glyph) in ("", ".notdef") for glyph in glyphs)


def _lacking(letters: set[str], families: Iterable[str], weight: str) -> set[str]:
    for family in families:
        font = _font(family, weight)
        letters = {letter for letter in letters if not font.get_char_index(ord(letter))}
    return letters


def _search(letters: set[str], script: str, region: str, weight: str) -> list[str]:
    """The best family that has all the `letters`, or else a few that have as many as can be found."""
    partial: dict[str, int] = {}
    for family, count in _candidates(letters, script, region):
        if count == len(letters) and _add_weights(family) and not _lacking(letters, [family], weight):
            return [family]
        partial[family] = count
    families = []
    for family in sorted(partial, key=lambda family: -partial[family]):
        if letters and _add_weights(family) and (left := _lacking(letters, [family], weight)) != letters:
            letters = left
            families.append(family)
    return families


def _candidates(letters: set[str], script: str, region: str) -> Iterator[tuple[str, int]]:
    """Each family that has some of the `letters`, and how many. The likeliest come first."""

    def rank(font: FontEntry) -> tuple[object, ...]:
        words = font.name.lower().split()
        is_plain = (font.style, font.stretch) == ("normal", "normal")
        demerits = [any(choice in word for word in words) for choice in _SECOND_CHOICES]
        is_named = region in words if script in ("cjk", *_REGIONS_OF_SCRIPTS) else script in words
        return not is_plain, demerits, abs(_weight(font) - 400), not is_named, "sans" not in words, len(words), words

    seen = set()
    for fonts in _installed():
        for entry in sorted(fonts, key=rank):
            if entry.name in seen or entry.name.lower().replace(" ", "").lstrip(".").startswith(_PLACEHOLDERS):
                continue
            with suppress(*_UNREADABLE):
                font = FT2Font(entry.fname, face_index=entry.index)
                seen.add(entry.name)
                if count := sum(_has_outline(font, letter) for letter in letters):
                    yield entry.name, count


def _installed() -> Iterator[list[FontEntry]]:
    """The fonts that Matplotlib knows, and then those installed since it made its cache, which it never renews."""
    # Its own fonts for mathematics put their signs at other letters' codes.
    yield [font for font in fontManager.ttflist if not font.fname.startswith(matplotlib.get_data_path())]
    count = len(fontManager.ttflist)
    for path in sorted(set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}):
        with suppress(*_UNREADABLE):
            fontManager.addfont(path)
    yield fontManager.ttflist[count:]


def _has_outline(font: FT2Font, letter: str) -> bool:
    """A font of colour emoji may list a letter and hold only its picture, which Matplotlib would draw as a blank."""
    return bool(
        font.get_char_index(ord(letter)) and font.load_char(ord(letter), LoadFlags.NO_HINTING).bbox != (0, 0, 0, 0)
    )


def _weight(font: FontEntry) -> int:
    return weight_dict.get(font.weight, 400) if isinstance(font.weight, str) else font.weight


def _add_weights(family: str) -> bool:
    """Let the nearest face stand for a weight that `family` lacks, or Matplotlib would log each use of it."""
    faces = [font for font in fontManager.ttflist if font.name == family]
    for weight in _WEIGHTS if faces else ():
        nearest = min(
            faces, key=lambda font: (font.style != "normal", font.stretch != "normal", abs(_weight(font) - weight))
        )
        if _weight(nearest) != weight:
            fontManager.ttflist.append(replace(nearest, weight=weight))
    return bool(faces)
