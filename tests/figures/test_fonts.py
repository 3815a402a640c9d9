import io
import unicodedata

import matplotlib
import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib.font_manager import fontManager

from convlens import plot_kernel, plot_maps
from convlens.figures import MissingFontWarning, fonts
from convlens.figures.drawing import shortened
from convlens.figures.training import Curve, plot_training

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
IMAGE = np.eye(13)
SCRIPTS = ["边缘", "エッジ", "가장", "ٹے", "किन", "ขอบ", "🦊"]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A machine without fonts. The result installs one, which Matplotlib's cache does not know."""
    bundled = [font for font in fontManager.ttflist if font.fname.startswith(matplotlib.get_data_path())]
    monkeypatch.setattr(fontManager, "ttflist", bundled)
    monkeypatch.setattr(fonts, "findSystemFonts", lambda: list(map(str, tmp_path.glob("*.ttf"))))

    def install(family, letters, *, blank=False):
        pen = TTGlyphPen(None)
        if not blank:
            pen.moveTo((0, 0))
            pen.lineTo((450, 800))
            pen.lineTo((900, 0))
            pen.closePath()
        names = {ord(letter): f"u{ord(letter):05X}" for letter in letters}
        glyphs = dict.fromkeys([".notdef", *names.values()], pen.glyph())
        font = FontBuilder(1000)
        font.setupGlyphOrder(list(glyphs))
        font.setupCharacterMap(names)
        font.setupGlyf(glyphs)
        font.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
        font.setupHorizontalHeader(ascent=800, descent=-200)
        font.setupNameTable({"familyName": family, "styleName": "Regular", "psName": family.replace(" ", "")})
        font.setupOS2()
        font.setupPost()
        font.save(tmp_path / f"{family}.ttf")

    yield install
    fontManager._findfont_cached.cache_clear()


def saved(figure, format):
    file = io.BytesIO()
    figure.savefig(file, format=format, dpi=20)
    return file.getvalue()


def families(text):
    return fonts.FontChooser().prepared(text)[1].get("fontfamily")


def test_each_script_finds_its_font_in_every_format(install, caplog):
    for number, text in enumerate(SCRIPTS):
        install(f"Script{number}", text)
    figure = plot_maps(IMAGE, IMAGE, title=" ".join(SCRIPTS[:4]), labels=[" ".join(SCRIPTS[4:])])
    for format in ("pdf", "svg"):
        file = saved(figure, format)
        assert all(b"Script%d" % number in file for number in range(len(SCRIPTS)))
    saved(figure, "png")  # Matplotlib would warn of a missing glyph
    assert not caplog.records


@pytest.mark.parametrize(
    "plot",
    [
        lambda names: plot_maps(IMAGE, np.ones((1, 1, 2)), labels=names),
        lambda names: plot_kernel(np.ones((2, 2, 2, 5)), labels=names),
        lambda names: plot_training([Curve("a", [1.0], [0.5])], 1, names, np.arange(2), np.arange(2)),
    ],
)
def test_one_line_says_that_there_is_no_font_until_one_is_installed(install, plot):
    with pytest.warns(MissingFontWarning) as said:
        saved(plot(["猫", "狗鸟鱼"]), "svg")
    assert [str(each.message) for each in said] == [
        "no installed font can draw 猫 (U+732B), 狗 (U+72D7), 鸟 (U+9E1F) and 1 more, so the figure shows boxes; "
        "install a Noto font for that script"
    ]
    install("Late", "猫狗鸟鱼")
    assert b"#Late-" in saved(plot(["猫", "狗鸟鱼"]), "svg")


def test_the_font_suits_the_language_and_has_the_whole_word(install, monkeypatch, tmp_path):
    for family in ("A Serif SC", "B Sans JP", "B Sans SC", "B Sans TC"):
        install(family, "写真の")
    install("A Sans SC", "写")
    install("Blank", "写真🦊", blank=True)
    install("Urdu", "ٹے")
    (tmp_path / "damaged.ttf").write_bytes(b"\0\1\0\0")
    monkeypatch.setenv("LC_ALL", "C")
    assert [families(text)[1:] for text in ("写真", "写真の")] == [["B Sans SC"], ["B Sans JP"]]
    monkeypatch.setenv("LC_ALL", "zh_TW.UTF-8")
    assert families("写真")[1:] == ["B Sans TC"]
    assert families("ہے")[0] == "Urdu"
    chooser = fonts.FontChooser()
    assert chooser.prepared("a🦊")[0] == "a" + fonts.BOX
    assert "cannot use colour emoji" in chooser.notice()


def test_a_font_without_glyph_names_is_drawn_as_outlines(install, monkeypatch):
    install("Nameless", "🦊🦉")
    monkeypatch.setattr(fonts.FT2Font, "get_glyph_name", lambda font, glyph: "" if glyph < 3 else f"g{glyph}")
    assert b"Nameless" not in saved(plot_maps(IMAGE, IMAGE, title="🦊🦉"), "pdf")


def test_a_users_font_comes_first_and_the_bundled_one_has_the_rest(install, tmp_path, caplog):
    install("Mine", "abc")
    fontManager.addfont(tmp_path / "Mine.ttf")
    with matplotlib.rc_context({"font.family": ["Absent", "sans-serif"], "font.sans-serif": ["Mine"]}):
        figure = plot_maps(IMAGE, IMAGE - 0.5, title="abc")
        assert b"#Mine-" in saved(figure, "svg")
    assert figure.texts[0].get_fontfamily() == ["Mine", "DejaVu Sans"]
    assert not caplog.records


def test_text_that_the_bundled_font_has_starts_no_search(monkeypatch):
    monkeypatch.delattr(fonts, "_installed")
    assert [families(text) for text in ("é 3 \N{MULTIPLICATION SIGN} 3", "Ωж", "קצוות", "حواف")] == [None] * 4


@pytest.mark.parametrize(
    ("text", "drawn"),
    [
        ("a\nb\u3000c\u202fd", "a b c d"),
        ("caf\udce9\x1b", r"caf\udce9\x1b"),
        ("\u2066a\u2069\U000e0067", "a"),
        ("\u06cc\u200c\u062e", "\u06cc\u200c\u062e"),
        (unicodedata.normalize("NFD", "é"), "é"),
    ],
)
def test_a_files_name_is_made_drawable(text, drawn):
    assert fonts.FontChooser().prepared(text)[0] == drawn


def test_shortening_counts_wide_letters_and_keeps_vowel_signs():
    assert shortened("边缘检测照片文件", 9) == "边缘…文件"
    assert shortened("कि" * 9, 7) == "कि…कि"
