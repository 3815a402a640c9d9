"""The explorer on a 1080p photo: from the browser's input event to the frame that shows the new maps."""

import itertools
import os
import statistics
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
from PIL import Image

import convlens as cl
from benchmarks.browser import chromium, serving, settle
from convlens.images.sample import sample_photo

TARGET_MILLISECONDS = 100
CACHE_STATES = ("empty cache", "filled cache")

# A message posted from an animation frame arrives once that frame is painted.
STOPWATCH = """{
  addEventListener("input", (event) => (window.edited = event.timeStamp), true);
  addEventListener("pointermove", (event) => (window.edited = event.timeStamp), true);
  addEventListener("change", (event) => event.target.type === "number" && (window.edited = event.timeStamp), true);
  addEventListener("drawn", () => {
    window.painted = new Promise((resolve) => requestAnimationFrame(() => {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = () => resolve(performance.now());
      port2.postMessage(0);
    }));
  });
}"""
MIDDLE_ROW = "c => [c.height, c.width, [...c.getContext('2d').getImageData(0, c.height >> 1, c.width, 1).data]]"


def _dense(rows, columns):
    weights = np.random.default_rng([rows, columns]).normal(size=(rows, columns)).round(3)
    return "\n".join(" ".join(map(str, row)) for row in weights)


def _typing(selector, values):
    return [(selector, str(value)) for value in values]


def _edits(count):
    """A name, the starting settings, and edits that keep the kernel's size."""
    counts = range(2, 2 + count)
    tenths = [round(1 + each / 10, 1) for each in counts]
    # An edit keeps a whole bank only if that was typed.
    for case, name in (("a weight of the 3x3 pair", "edges"), ("a weight of the 8 Kirsch kernels", "kirsch")):
        yield case, {"kernel": str(cl.kernel(name).tolist())}, _typing(".cells input >> nth=0", counts)
    yield "a weight of a 31x31", {"kernel": _dense(31, 31)}, _typing("#weight", counts)
    yield "sigma of a 31x31 Gaussian", {"kernel": "gaussian:size=31"}, _typing("#sigma-text", tenths)
    yield "angle of 4 Gabor filters, 35x35", {"kernel": "gabor"}, _typing("#angle-text", counts)
    in_colour = {"view": "picture", "kernel": "gaussian:size=31"}
    yield "Picture: sigma of a 31x31 Gaussian", in_colour, _typing("#sigma-text", tenths)
    yield "Picture: the same at 1:1", in_colour | {"zoom": "1"}, _typing("#sigma-text", tenths)


def _new_sizes():
    """As `_edits`, but each edit is the server's first look at its size, and may need a new loop."""
    sides = range(5, 32, 2)
    yield "box, sizes 4 to 31", {"kernel": "box"}, _typing("#size-text", range(4, 32))
    yield "pasted, sizes 5 to 31", {}, _typing("#kernel-text", [_dense(side, side) for side in sides])
    yield "pasted, 5x29 to 31x3", {}, _typing("#kernel-text", [_dense(side, 34 - side) for side in sides])
    yield "stride of a 31x31, 2 to 8", {"kernel": _dense(31, 31)}, _typing("#stride-text", range(2, 9))


@contextmanager
def _explorer(browser, cache, *arguments):
    """A blank page, and the address of a new server that keeps its compiled code in `cache`."""
    with (
        serving(*arguments, env=os.environ | {"CONVLENS_CACHE": str(cache)}) as (address, _),
        browser.new_page(viewport={"width": 1920, "height": 1080}) as page,
    ):
        page.add_init_script(STOPWATCH)
        yield page, address


def _check(page, grey, bank):
    """The range that the page gives for the first map is the library's."""
    value, padding = page.input_value, page.input_value("#padding")
    weights = cl.kernel(value("#kernel-text")) if bank is None else bank
    first = weights[:1] if weights.ndim > 2 else weights
    plane = cl.conv(grey, first, padding=padding, strides=int(value("#stride-text")), fill=float(value("#fill")))
    shown = page.inner_text(".map figcaption span >> nth=0").replace("\N{MINUS SIGN}", "-")
    ends = [float(end) for end in shown.partition(", ")[2].split(" to ")]
    assert np.allclose(ends, [plane.min(), plane.max()], rtol=0.006, atol=1e-6), "the page showed other maps"


def _check_picture(page, photo):
    """The colours on screen are those of the library's result."""
    soft = cl.filter2d(photo, cl.kernel(page.input_value("#kernel-text")), dtype="uint8")
    height, width, row = page.eval_on_selector("#after canvas", MIDDLE_ROW)
    top, left = len(soft) // 2 - height // 2, soft.shape[1] // 2 - width // 2
    shown = np.reshape(row, (width, 4))[:, :3]
    assert np.array_equal(shown, soft[top + height // 2, left : left + width]), "the page showed another picture"


def _opening_times(browser, folder, caches):
    """From the start of the page's load, with a server for each of `caches`."""
    for cache in caches:
        with _explorer(browser, cache, folder / "photo.jpg") as (page, address):
            page.goto(address)
            settle(page)
            yield page.evaluate("painted")
            _check(page, cl.imread(folder / "photo.jpg", gray=True), None)


def _edit_times(browser, folder, cache, settings, edits, *, under_model=False):
    image, bank = cl.imread(folder / "photo.jpg", gray=True), None
    with _explorer(browser, cache, folder / "photo.jpg") as (page, address):
        page.goto(f"{address}#{urlencode(settings)}")
        settle(page)
        if under_model:
            page.set_input_files("#model-file", folder / "model.npz")
            settle(page)
            image, bank = cl.imread(folder / "photo.jpg") / np.float32(255), cl.kernel(f"{folder}/model.npz:conv1")
        for selector, text in edits:
            page.evaluate("window.painted = null")
            page.fill(selector, text)
            settle(page)
            yield page.evaluate("async () => (await painted) - edited")
            if settings.get("view") == "picture":
                _check_picture(page, cl.imread(folder / "photo.jpg"))
            else:
                _check(page, image, bank)


def _pen_times(browser, cache, moves):
    """A 7 is drawn for LeNet-5, a move at a time."""
    with _explorer(browser, cache, "--model", "lenet5") as (page, address):
        page.goto(address)
        settle(page)
        box, along = page.locator("#pad").bounding_box(), np.linspace(0, 2, moves + 1)
        across = box["x"] + box["width"] * np.interp(along, [0, 1, 2], [0.25, 0.75, 0.4])
        down = box["y"] + box["height"] * np.interp(along, [0, 1, 2], [0.2, 0.2, 0.85])
        page.mouse.move(across[0], down[0])
        page.mouse.down()
        settle(page)
        for point in zip(across[1:], down[1:], strict=True):
            page.evaluate("window.painted = null")
            page.mouse.move(*point)
            settle(page)
            yield page.evaluate("async () => (await painted) - edited")
        assert page.inner_text("#winner") == "7", "the page read another digit"


def _cases(browser, folder, rounds):
    """Each row's name and times, to be taken in order. A case's first run fills the cache for its second."""
    caches = (folder / f"cache{number}" for number in itertools.count())
    for case, settings, edits in _edits(3 * rounds):
        yield case, _edit_times(browser, folder, next(caches), settings, edits)
    fills = _typing("#fill", [1.2, 1.3, 1.4, 1.5, 1.6])
    yield (
        "border value under 64 RGB 7x7 filters",
        _edit_times(browser, folder, next(caches), {"padding": "same"}, fills, under_model=True),
    )
    yield "a move of the pen, through LeNet-5", _pen_times(browser, next(caches), 21)
    for_opening = list(itertools.islice(caches, rounds))
    for state in CACHE_STATES:
        yield f"opening the page, {state}", _opening_times(browser, folder, for_opening)
    for (case, settings, edits), cache in zip(_new_sizes(), caches, strict=False):
        for state in CACHE_STATES:
            yield f"{case}, {state}", _edit_times(browser, folder, cache, settings, edits)


def run(rounds):
    print(f"| edit | edits | median, ms | slowest, ms | under {TARGET_MILLISECONDS} ms |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name, chromium() as browser:
        folder = Path(name)
        photo = np.tile(cl.imread(sample_photo()), (2, 4, 1))[:1080, :1920]
        Image.fromarray(photo).save(folder / "photo.jpg", quality=92)
        np.savez(folder / "model.npz", conv1=np.random.default_rng(0).normal(size=(64, 3, 7, 7)))
        for case, timing in _cases(browser, folder, rounds):
            times = list(timing)
            assert min(times) > 0, "an edit drew nothing"
            quick = sum(each < TARGET_MILLISECONDS for each in times)
            print(
                f"| {case} | {len(times)} | {statistics.median(times):.0f} | {max(times):.0f} | {quick} |", flush=True
            )
