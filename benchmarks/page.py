"""The explorer on a 1080p photo: from the browser's input event to the frame that shows the new maps."""

import statistics
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
from PIL import Image

import convlens as cl
from benchmarks.browser import chromium, serving, settle
from convlens.images.sample import sample_photo

TARGET_MILLISECONDS = 100
WARMING_SECONDS = 8
LENET = Path(__file__).parents[1] / "tests/models/lenet5-v1.safetensors"

# A message posted from an animation frame arrives once that frame is painted.
STOPWATCH = """() => {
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


def _dense(rows, columns):
    weights = np.random.default_rng([rows, columns]).normal(size=(rows, columns)).round(3)
    return "\n".join(" ".join(map(str, row)) for row in weights)


def _typing(selector, values):
    return [(selector, str(value)) for value in values]


def _cases(edits):
    """A name, the starting settings, the seconds that the page is left alone first, and the edits."""
    counts = range(2, 2 + edits)
    tenths = [round(1 + count / 10, 1) for count in counts]
    sides = range(5, 32, 2)
    pasted = _typing("#kernel-text", [_dense(side, side) for side in sides])
    boxes = _typing("#size-text", range(4, 32))
    yield "a weight of the 3x3 pair", {}, 0, _typing(".cells input >> nth=0", counts)
    yield "a weight of the 8 Kirsch kernels", {"kernel": "kirsch"}, 0, _typing(".cells input >> nth=0", counts)
    yield "a weight of a 31x31", {"kernel": _dense(31, 31)}, 0, _typing("#weight", counts)
    yield "sigma of a 31x31 Gaussian", {"kernel": "gaussian:size=31"}, 0, _typing("#sigma-text", tenths)
    yield "angle of 4 Gabor filters, 35x35", {"kernel": "gabor"}, 0, _typing("#angle-text", counts)
    yield "box, sizes 4 to 31, warmed", {"kernel": "box"}, WARMING_SECONDS, boxes
    yield "pasted, sizes 5 to 31, warmed", {}, WARMING_SECONDS, pasted
    yield "box, sizes 4 to 31, at once", {"kernel": "box"}, 0, boxes
    yield "pasted, sizes 5 to 31, at once", {}, 0, pasted
    oblong = _typing("#kernel-text", [_dense(side, 34 - side) for side in sides])
    yield "pasted, 5x29 to 31x3, warmed", {}, WARMING_SECONDS, oblong
    yield "pasted, 5x29 to 31x3, at once", {}, 0, oblong
    yield "stride of a 31x31, 2 to 8, at once", {"kernel": _dense(31, 31)}, 0, _typing("#stride-text", range(2, 9))
    yield "border value under 64 RGB 7x7 filters", {"padding": "same"}, None, _typing("#fill", tenths[:5])


def _check(page, grey, bank):
    """The range that the page gives for the first map is the library's."""
    value, padding = page.input_value, page.input_value("#padding")
    weights = cl.kernel(value("#kernel-text")) if bank is None else bank
    first = weights[:1] if weights.ndim > 2 else weights
    plane = cl.conv(grey, first, padding=padding, strides=int(value("#stride-text")), fill=float(value("#fill")))
    shown = page.inner_text(".map figcaption span >> nth=0").replace("\N{MINUS SIGN}", "-")
    ends = [float(end) for end in shown.partition(", ")[2].split(" to ")]
    assert np.allclose(ends, [plane.min(), plane.max()], rtol=0.006, atol=1e-6), "the page showed other maps"


def _times(browser, folder, settings, pause, edits):
    """Each case has a server of its own, so that none finds another's loops compiled."""
    image, bank = cl.imread(folder / "photo.jpg", gray=True), None
    with (
        serving(folder / "photo.jpg") as (address, _),
        browser.new_page(viewport={"width": 1920, "height": 1080}) as page,
    ):
        page.goto(f"{address}#{urlencode(settings)}")
        settle(page)
        if pause is None:
            page.set_input_files("#model-file", folder / "model.npz")
            settle(page)
            image, bank = cl.imread(folder / "photo.jpg") / np.float32(255), cl.kernel(f"{folder}/model.npz:conv1")
        page.evaluate(STOPWATCH)
        time.sleep(pause or 0)
        for selector, text in edits:
            page.evaluate("window.painted = null")
            page.fill(selector, text)
            settle(page)
            yield page.evaluate("async () => (await painted) - edited")
            _check(page, image, bank)


def _pen_times(browser, moves):
    """A 7 is drawn for LeNet-5, a move at a time."""
    with serving("--model", LENET) as (address, _), browser.new_page(viewport={"width": 1920, "height": 1080}) as page:
        page.goto(address)
        settle(page)
        page.evaluate(STOPWATCH)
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


def run(rounds, only=("",)):
    print(f"| edit | edits | median, ms | slowest, ms | under {TARGET_MILLISECONDS} ms |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name, chromium() as browser:
        folder = Path(name)
        photo = np.tile(cl.imread(sample_photo()), (2, 4, 1))[:1080, :1920]
        Image.fromarray(photo).save(folder / "photo.jpg", quality=92)
        np.savez(folder / "model.npz", conv1=np.random.default_rng(0).normal(size=(64, 3, 7, 7)))
        cases = {case: _times(browser, folder, *script) for case, *script in _cases(3 * rounds)}
        cases["a move of the pen, through LeNet-5"] = _pen_times(browser, 21)
        for case, timing in cases.items():
            if any(text in case for text in only):
                times = list(timing)
                assert min(times) > 0, "an edit drew nothing"
                quick = sum(each < TARGET_MILLISECONDS for each in times)
                print(
                    f"| {case} | {len(times)} | {statistics.median(times):.0f} | {max(times):.0f} | {quick} |",
                    flush=True,
                )
