"""Whole tasks on laptops and on a phone, in two browsers. What the user needs next must be inside the viewport."""

import hashlib
import shlex
import shutil
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
from firefox_page import until
from onnx_models import save_model
from page_driving import MARKUP, choose, click, drop, fill, number, pixels, press, visit

import convlens as cl
from benchmarks.browser import serving, settle
from convlens.cli import main

SCREENS = {"laptop": (1280, 800), "low": (1366, 650), "phone": (360, 640)}

# Neither clipped by the window or a scrolling panel, nor covered at its middle.
IS_IN_VIEW = """(element) => {
  const { top, left, bottom, right } = element.getBoundingClientRect();
  const panelTop = element.closest("aside, main")?.getBoundingClientRect().top ?? 0;
  const seen = document.elementFromPoint((left + right) / 2, (top + bottom) / 2);
  const isInside = top >= panelTop - 1 && left >= 0 && bottom <= innerHeight + 1 && right <= innerWidth;
  return bottom > top && isInside && element.contains(seen);
}"""


def on(screens="laptop low phone", firefox=""):
    """Runs a test on those screens in Chromium, and on those of `firefox` there."""
    tabs = [f"chromium-{screen}" for screen in screens.split()] + [f"firefox-{screen}" for screen in firefox.split()]
    return pytest.mark.parametrize("tab", tabs, indirect=True)


@pytest.fixture(scope="module")
def chromium_tab(chromium):
    with chromium.new_page() as page:
        errors = []
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.take_errors = lambda: [errors.pop() for _ in range(len(errors))]
        yield page


@pytest.fixture
def tab(request, printed, tmp_path, monkeypatch):
    """A page of one browser and size. `tab.open(settings)` loads the explorer anew."""
    browser, screen = request.param.split("-")
    page = request.getfixturevalue("firefox" if browser == "firefox" else "chromium_tab")
    page.set_viewport_size(dict(zip(("width", "height"), SCREENS[screen], strict=True)))
    page.open = lambda settings="": (page.goto(f"{printed}#{settings}"), settle(page))  # the token forces a new load
    monkeypatch.chdir(tmp_path)
    yield page
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
    assert not page.take_errors()


def each(page, selector, function):
    return page.evaluate(f"selector => [...document.querySelectorAll(selector)].map({function})", selector)


def assert_in_view(page, *selectors):
    for selector in selectors:
        seen = each(page, selector, IS_IN_VIEW)
        assert set(seen) == {True}, selector


def messages(page):
    """Those that can be read without scrolling."""
    return list(filter(None, each(page, ".error", f"box => ({IS_IN_VIEW})(box) && box.firstChild.textContent")))


def marked(page):
    return each(page, "[aria-invalid=true]", "control => control.id || control.ariaLabel")


def cell(place):
    return f".cells input:nth-child({place + 1})"


def send(page, field, name):
    page.set_input_files(f"#{field}-file", Path(name).absolute())
    until(lambda: not page.input_value(f"#{field}-file"))  # the page has taken it
    settle(page)


def download(page, selector):
    with page.expect_download() as started:
        page.click(selector)
    return started.value.suggested_filename, Path(started.value.path()).read_bytes()


def drag(page, selector, *points):
    """Through points that are given as shares of the element's width and height."""
    page.hover(selector)
    box = page.eval_on_selector(selector, "element => element.getBoundingClientRect().toJSON()")
    for place, (x, y) in enumerate(points):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        if not place:
            page.mouse.down()
    page.mouse.up()
    settle(page)


def travel(page, act):
    """`act` moves through the history, which the browser does in its own time."""
    page.evaluate("() => void (window.moved = new Promise((done) => addEventListener('popstate', () => done())))")
    act()
    page.evaluate("() => window.moved")
    settle(page)


def back(page):
    travel(page, lambda: page.evaluate("() => history.back()"))


def bookmark(page, last_setting):
    until(lambda: last_setting in page.evaluate("() => location.hash"))
    return page.evaluate("() => location.hash.slice(1)")


def run_shown_command(page):
    _, *arguments = shlex.split(page.eval_on_selector("#command", "code => code.textContent"))
    assert main(arguments) == 0
    return arguments[-1], Path(arguments[-1]).read_bytes()


def save_network(name):
    graph = """(float[1, 3, 24, 24] x) => (float[1, 70] scores) {
        first = Conv(x, w1) relu = Relu(first) deep = Conv(relu, w2) mean = GlobalAveragePool(deep)
        scores = Flatten(mean)
    }"""
    w1, w2 = (np.random.default_rng(0).normal(size=shape).astype("f4") for shape in [(8, 3, 3, 3), (70, 8, 3, 3)])
    return cl.open_model(save_model(name, graph, names=[MARKUP], w1=w1, w2=w2))


@on(firefox="laptop")
def test_a_dark_photo_is_filtered_in_colour_and_saved_as_the_command_saves_it(tab, photo):
    cl.imwrite("dark.jpg", np.tile(cl.imread(photo) // 5, (1, 10, 1)))
    tab.open("view=picture&kernel=gaussian:sigma=2")
    send(tab, "picture", "dark.jpg")
    assert_in_view(tab, ".window", "#split", "#zoom", "#download-picture")
    assert main(shlex.split("filter dark.jpg -k gaussian:sigma=2 -o soft.jpg")) == 0
    saved = download(tab, "#download-picture")
    assert saved == ("dark-gaussian-sigma-2.jpg", Path("soft.jpg").read_bytes()) == run_shown_command(tab)
    choose(tab, "#format", "png")
    assert run_shown_command(tab)[0] == "dark-gaussian-sigma-2.png"

    drag(tab, ".window", (0.5, 0.5), (0.2, 0.5))
    assert tab.input_value("#split") == "20"
    click(tab, "#zoom")
    drag(tab, ".window", (0.95, 0.5), (0.05, 0.5))  # as far as the right edge, on a laptop
    width, canvas = tab.eval_on_selector("#after canvas", "canvas => [canvas.width, canvas.clientWidth]")
    left = int(dict(parse_qsl(bookmark(tab, "x=")))["x"]) - width // 2
    assert (width, left > 600 - width // 2) == (canvas, True)
    corner = "c => [...c.getContext('2d').getImageData(0, 40, 50, 1).data].filter((_, place) => place % 4 < 3)"
    dark = cl.imread("dark.jpg")
    for side, expected in (
        ("before", dark),
        ("after", cl.filter2d(dark, cl.kernel("gaussian:sigma=2"), dtype="uint8")),
    ):
        assert tab.eval_on_selector(f"#{side} canvas", corner) == expected[40, left : left + 50].ravel().tolist()


@on(firefox="phone")
def test_network_reads_a_drawn_digit_at_once_and_shows_a_picked_maps_kernels(tab):
    tab.open("view=network")
    assert ("of lenet5" in tab.inner_text("#answer header"), tab.inner_text("#winner")) == (True, "3")
    drag(tab, "#pad", (0.25, 0.2), (0.75, 0.2), (0.4, 0.85))
    assert tab.inner_text("#winner") == "7"
    assert_in_view(tab, "#pad", "#winner")
    click(tab, ".layer:nth-child(3) button:last-child")
    assert_in_view(tab, "#unit .kernel", ".layer [aria-pressed=true]")


@on("low")
def test_the_shipped_model_reads_all_ten_digits_from_a_mouse(tab):
    digits = [
        "128.40.88.70.76.128.90.190.128.214.168.186.180.128.166.68.128.40",
        "130.40.126.215",
        "80.75.110.45.155.50.170.90.140.140.80.205.185.205",
        "85.55.135.42.165.75.120.122.170.155.150.205.80.200",
        "90.40.65.140.195.140_160.40.158.220",
        "175.45.95.45.88.120.145.115.175.160.145.208.80.198",
        "155.40.100.90.82.160.105.210.155.205.170.160.135.132.86.155",
        "70.50.185.50.110.215",
        "160.60.125.40.92.70.160.160.158.200.120.215.88.180.165.85.160.60",
        "168.70.130.42.90.65.95.110.135.118.168.70.160.215",
    ]
    tab.open("view=network")
    for digit, strokes in enumerate(digits):
        travel(tab, lambda strokes=strokes: tab.evaluate("s => (location.hash = `view=network&strokes=${s}`)", strokes))
        assert tab.inner_text("#winner") == str(digit)


@on("low phone", firefox="low")
def test_any_layer_of_an_onnx_model(tab, photo):
    model = save_network("net.onnx")
    tab.open()
    send(tab, "model", "net.onnx")
    assert each(tab, "#order", "list => list.checkVisibility()") == [False]
    click(tab, "#run")
    assert each(tab, "#layer option", "option => option.value") == list(model.layers)
    assert (tab.inner_text("#onnx-layer h2"), len(each(tab, "img", "() => 1"))) == (MARKUP, 1)
    choose(tab, "#layer", "deep")
    assert_in_view(tab, "#layer", ".map .plane")
    tab.eval_on_selector(".part", "folded => (folded.open = true)")
    click(tab, "#imagenet")
    click(tab, ".sheet button:nth-child(60)")
    assert_in_view(tab, ".map .plane", "#unit .plane")
    maps = model.maps(photo, "deep", mean="imagenet", std="imagenet")
    red, _, blue = np.moveaxis(pixels(tab, ".map .plane canvas"), 2, 0)
    strong = np.abs(maps[..., 59]) > 0.1 * np.abs(maps[..., 59]).max()
    assert np.array_equal(np.sign(red - blue)[strong], np.sign(maps[..., 59])[strong])
    assert download(tab, "#download-layer") == run_shown_command(tab)
    assert np.array_equal(np.load("photo-maps.npy"), maps)
    choose(tab, "#layer", "scores")
    assert f"by index: {maps.mean(axis=(0, 1)).argmax()} (" in tab.inner_text("#ranking")


@on(firefox="low")
def test_every_message_is_in_view_marks_its_field_and_can_be_dismissed(tab):
    tab.open("kernel=box")
    fill(tab, "#size-text", "99")
    assert ["use padding same" in each for each in messages(tab)] == [True]
    assert set(marked(tab)) == {"padding", "size-text"}
    assert each(tab, "#recipe button[id]", "button => button.disabled") == [True] * 6
    click(tab, "#notice .dismiss")
    assert (messages(tab), len(marked(tab))) == ([], 2)
    fill(tab, "#size-text", "98")
    click(tab, "#notice .find")
    assert_in_view(tab, "#padding", "#padding-error")
    choose(tab, "#padding", "same")
    assert (messages(tab), marked(tab)) == ([], [])
    assert each(tab, "#recipe button[id]", "button => button.disabled") == [False] * 6

    tab.eval_on_selector("#picture-panel", "panel => panel.scrollIntoView()")
    Path("m.pt").write_bytes(b"\x80\x04")
    send(tab, "model", "m.pt")
    assert ([each[:14] for each in messages(tab)], marked(tab)) == (["m.pt: a pickle"], ["Choose a model"])
    click(tab, "#notice .dismiss")
    assert (messages(tab), marked(tab)) == ([], [])


@on("low phone")
def test_slow_work_is_shown_and_fades_the_old_maps(tab, photo):
    def opacity():
        return float(tab.eval_on_selector("#maps", "card => getComputedStyle(card).opacity"))

    tab.open()
    held, (width, height) = [], tab.viewport_size.values()
    for route in ("upload/picture*", "ask/maps"):
        tab.route(f"**/{route}", lambda request: held.append(request), times=1)
    tab.set_input_files("#picture-file", photo)
    for words in ("Reading photo.png", "Computing"):
        until(lambda words=words: words in tab.inner_text("#working") and held and opacity() < 0.5)
        box = tab.locator("#working").bounding_box()
        assert 0 < box["x"] < width - box["width"]
        assert 0 < box["y"] < height - box["height"]
        held.pop().continue_()
    settle(tab)
    assert (tab.inner_text("#working"), opacity()) == ("", 1)


@on("low")
def test_a_slow_upload_gives_way_to_the_next(tab, photo):
    tab.open()
    held = []
    tab.route("**/upload/picture*", lambda request: held.append(request), times=1)
    tab.set_input_files("#picture-file", photo)
    until(lambda: tab.inner_text("#working") and held)
    send(tab, "picture", shutil.copy(photo, "next.png"))
    assert (tab.inner_text("#picture-name"), tab.inner_text("#working"), messages(tab)) == ("next.png", "", [])


@on("laptop phone", firefox="laptop")
def test_back_and_undo_bring_a_typed_kernel_back(tab):
    tab.open()
    assert each(tab, "#history button", "button => button.disabled") == [True, True]
    fill(tab, "#kernel-text", "1/4 1/2 1/4")
    click(tab, "nav button:nth-child(4)")
    click(tab, "#explore")
    assert tab.input_value("#rows") == "5"
    back(tab)
    assert tab.inner_text("nav [aria-current=true]") == "Chain"
    assert_in_view(tab, "#undo-step")
    travel(tab, lambda: tab.click("#undo-step"))
    assert each(tab, ".cells input", "box => box.value") == ["1/4", "1/2", "1/4"]
    choose(tab, "#kernel-name", "box")
    travel(tab, lambda: tab.keyboard.press("Control+z"))
    assert tab.input_value("#kernel-text") == "1/4 1/2 1/4"
    travel(tab, lambda: tab.click("#redo-step"))
    assert tab.input_value("#kernel-text") == "box"


@on("low")
def test_a_held_key_is_one_step(tab):
    tab.open("kernel=box")
    tab.focus("#size")
    for _ in range(5):
        tab.keyboard.down("ArrowRight")
    tab.keyboard.up("ArrowRight")
    settle(tab)
    assert tab.input_value("#size-text") == "8"
    back(tab)
    assert tab.input_value("#kernel-text") == "box"


@on("laptop")
def test_a_fits_has_its_first_row_lowest_in_every_view(tab):
    pytest.importorskip("astropy")
    cl.imwrite("sky.fits", np.repeat(np.float32([0, 1]), 200).reshape(20, 20))

    def assert_bright_on_top(*selectors):
        for selector in selectors:
            Path("shot.png").write_bytes(tab.locator(selector).first.screenshot())
            top, bottom = np.array_split(cl.imread("shot.png", gray=True), 2)
            assert top.mean() > bottom.mean() + 0.3, selector

    tab.open("kernel=[[[1]],[[1]],[[1]]]")
    send(tab, "picture", "sky.fits")
    assert_bright_on_top(".file canvas", ".sheet .plane", ".stage .plane", ".map .plane", ".close-ups .plane")
    click(tab, ".map .plane", position={"x": 5, "y": 5})
    assert (tab.input_value("#row"), tab.inner_text("#probe .sum")) == ("19", "1")
    press(tab, "ArrowDown")
    assert tab.input_value("#row") == "18"
    Path("map.png").write_bytes(download(tab, "#download-png")[1])
    assert cl.imread("map.png")[[0, -1], 0, 0].tolist() == [255, 0]
    for place, selector in ((2, ".window"), (4, "#both-ways .plane")):
        click(tab, f"nav button:nth-child({place})")
        assert_bright_on_top(selector)


@on("laptop phone")
def test_a_bookmark_names_its_files_and_opens_whole_once_they_are_back(tab, photo):
    save_network("net.onnx")
    shutil.copy(photo, "mine.png")
    tab.open()
    send(tab, "picture", "mine.png")
    send(tab, "model", "net.onnx")
    click(tab, ".sheet button:nth-child(6)")
    click(tab, ".map .plane", position={"x": 20, "y": 30})
    shown = [tab.inner_text(each) for each in (".map b", "#probe .sum")]
    click(tab, "#run")
    choose(tab, "#layer", "deep")
    click(tab, ".sheet button:nth-child(3)")
    settings = bookmark(tab, "unit=2")
    for copy in range(3):  # these push both files out of the server
        for field, name in (("picture", "mine.png"), ("model", "net.onnx")):
            send(tab, field, shutil.copy(name, f"{copy}{name}"))

    tab.open(settings)
    assert sorted(each.split(". ")[0].split()[-1] for each in messages(tab)) == ["mine.png", "net.onnx"]
    drop(tab, {name: Path(name).read_bytes() for name in ("net.onnx", "mine.png")})
    assert (tab.input_value("#layer"), tab.inner_text(".map b"), messages(tab)) == ("deep", "Map 2", [])
    click(tab, "nav button:first-child")
    tab.hover(".map .plane")
    settle(tab)
    assert [tab.inner_text(each) for each in (".map b", "#probe .sum")] == shown


@on("low")
def test_an_address_of_the_first_release_opens_whole(tab, photo, layer):
    np.savez("old.npz", w=layer.transpose(2, 3, 1, 0))
    files = {"old.png": photo.read_bytes(), "old.npz": Path("old.npz").read_bytes()}
    picture, model = (hashlib.sha256(name.encode() + b"\0" + data).hexdigest()[:16] for name, data in files.items())
    sliding = "padding=1,0,2,3&border=wrap&stride=2&dilation=1,2&flip=1"
    tab.open(f"picture={picture}&map=5&model={model}&tensor=w&order=HWCF&{sliding}&row=7&column=9")
    drop(tab, files)
    options = {"padding": ((1, 0), (2, 3)), "border": "wrap", "strides": 2, "dilations": (1, 2), "flip": True}
    maps = cl.conv(cl.imread(photo) / np.float32(255), layer.transpose(0, 2, 3, 1), **options)
    assert number(tab.inner_text("#probe .sum")) == pytest.approx(maps[7, 9, 5], rel=1e-4)
    for name in ("picture-name=old.png", "model-name=old.npz"):
        assert name in bookmark(tab, name)


@on("low")
def test_after_a_restart_no_answer_stands_under_another_files_name(tab, photo, untrained):
    from convlens.learn.storage import model_bytes

    for name in ("old", "new"):
        model = untrained("input 8x8, conv 2 3x3, dense 2", [f"{name} a", f"{name} b"], "mark")
        Path(f"{name}.safetensors").write_bytes(model_bytes(model))
    with serving(photo, "--model", "old.safetensors") as (printed, _):
        # As 0.1.0 wrote it.
        visit(tab, f"{printed.partition('#')[0]}#model=first&tensor=1.weight&view=network&source=photo")
        assert (tab.inner_text("#model-name"), tab.inner_text("#winner")[:3]) == ("old.safetensors", "old")
    with serving(shutil.copy(photo, "other.png"), "--model", "new.safetensors", "--port", urlsplit(printed).port):
        click(tab, "#use-drawing")
        assert ["needs the model old.safetensors" in each for each in messages(tab)] == [True]
        assert (tab.is_visible("#winner"), tab.inner_text("#picture-name")) == (False, "other.png")
        click(tab, "#first-model")
        assert (tab.inner_text("#model-name"), tab.inner_text("#winner")[:3]) == ("new.safetensors", "new")


@on("laptop phone", firefox="laptop")
def test_the_editor_does_what_was_typed(tab):
    tab.open()
    tab.hover(".map:last-child .plane")
    settle(tab)
    assert "edges horizontal" in tab.inner_text("#probe header")
    assert tab.input_value("#member") == "0"
    assert download(tab, "#download-png")[0] == "photo-maps-0.png"
    fill(tab, "#kernel-text", "kirsch")
    assert "of kirsch N." in tab.inner_text("#probe header")
    fill(tab, "#kernel-text", "1e50 1")
    assert each(tab, ".snippet button", "button => button.disabled") == [True, True]
    choose(tab, "#kernel-name", "edges")

    fill(tab, cell(0), "x")
    fill(tab, cell(4), "1/4")
    assert (marked(tab), tab.input_value("#kernel-name")) == (["Weight at row 0, column 0"], "")
    assert [each[:20] for each in messages(tab)] == ["Row 0, column 0: 'x'"]
    assert each(tab, ".snippet button", "button => button.disabled") == [True, True]
    fill(tab, cell(0), "0.50")
    press(tab, "Tab")
    assert each(tab, ".cells input", "box => box.value")[:5] == ["0.50", "0", "1", "-1", "1/4"]
    assert cl.kernel(tab.input_value("#kernel-text")).tolist() == [[0.5, 0, 1], [-1, 0.25, 1], [-1, 0, 1]]
    assert each(tab, ".map b", "title => title.textContent") == ["typed kernel"]

    fill(tab, "#kernel-text", "log:size=9,sigma=0.7")
    shown = np.array(each(tab, ".cells input", "box => box.value"), float)
    np.testing.assert_allclose(shown, cl.kernel("log:size=9,sigma=0.7").ravel(), rtol=0.34)
    assert set(each(tab, ".cells input", "box => box.scrollWidth <= box.clientWidth")) == {True}
    assert min(each(tab, ".cells input", "box => parseFloat(getComputedStyle(box).fontSize)")) >= 8


@on(firefox="laptop")
def test_play_and_the_window_are_in_view_together(tab):
    tab.open("view=steps&padding=same")
    assert_in_view(tab, "#play", "#small-input .marked")
    click(tab, "#back")
    assert_in_view(tab, "#play", "#small-input .marked")


@on()
def test_a_picked_maps_arithmetic_is_in_view(tab):
    random = np.random.default_rng(0)
    np.savez("bank.npz", w=random.normal(size=(64, 3, 7, 7)), small=random.normal(size=(8, 3, 3, 3)))
    cl.imwrite("tall.png", random.integers(256, size=(60, 40, 3), dtype=np.uint8))
    tab.open("kernel=kirsch")
    send(tab, "picture", "tall.png")
    click(tab, ".sheet button:first-child")
    assert_in_view(tab, ".map .plane", "#probe .arithmetic")
    send(tab, "model", "bank.npz")
    for tensor in ("small", "w"):
        choose(tab, "#tensor", tensor)
        click(tab, ".sheet button:nth-child(2)")
        assert_in_view(tab, ".map .plane", "#probe .arithmetic")
    Path("kernel.npy").write_bytes(download(tab, "#download-kernel")[1])
    assert np.array_equal(cl.kernel("kernel.npy"), cl.kernel("bank.npz:w"))
    assert np.array_equal(np.load("kernel.npy"), cl.kernel("bank.npz:w"))
