"""The Network view in headless Chromium. What it shows is compared with the library's pass of the same pixels."""

import numpy as np
import pytest
from page_driving import MARKUP, click, give, number, pixels, press, visit

import convlens as cl
from benchmarks.browser import settle
from convlens import learn
from convlens.networks.classics import CLASSICS

SEVEN = [[(0.25, 0.2), (0.75, 0.2), (0.4, 0.85)]]
FOUR = [[(0.35, 0.15), (0.22, 0.55), (0.78, 0.55)], [(0.65, 0.15), (0.62, 0.88)]]


@pytest.fixture(scope="module")
def lenet():
    return learn.load_model("lenet5")


@pytest.fixture
def page(page):
    click(page, "nav >> text=Network")
    return page


def on_pad(page, stroke):
    box = page.locator("#pad").bounding_box()
    return [{"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]} for x, y in stroke]


def drawing(page):
    read = "c => Array.from(c.getContext('2d').getImageData(0, 0, c.width, c.height).data.filter((_, n) => n % 4 == 0))"
    return np.uint8(page.eval_on_selector("#pad canvas", f"c => ({read})(c).join()").split(",")).reshape(256, 256)


def scores(page):
    return [number(text) for text in page.eval_on_selector_all(".share", "all => all.map(e => e.title)")]


def assert_signs(page, selector, values):
    red, _, blue = np.moveaxis(pixels(page, selector), 2, 0)
    strong = np.abs(values) > 0.1 * np.abs(values).max()
    assert np.array_equal(np.sign(red - blue).reshape(values.shape)[strong], np.sign(values)[strong])


def assert_read_as(page, model, picture, label):
    expected = model.scores([picture])[0]
    assert page.inner_text("#winner") == page.inner_text(".winner b") == model.classes[expected.argmax()] == label
    assert scores(page) == pytest.approx(expected, rel=1e-3)


def test_a_digit_drawn_with_the_mouse_passes_through_every_layer(page, lenet):
    assert page.inner_text("#winner") == "3"
    first, *rest = on_pad(page, SEVEN[0])
    page.mouse.move(**first)
    page.mouse.down()
    for point in rest:
        page.mouse.move(**point, steps=5)
    settle(page)  # the pen is still down
    picture = drawing(page)
    assert_read_as(page, lenet, picture, "7")
    page.mouse.up()

    maps = lenet.maps(picture)
    seen = maps["input"] - maps["input"].min()
    assert np.abs(pixels(page, "#prepared canvas") - 255 * seen / seen.max()).max() <= 1.1
    assert page.locator(".layer h3").all_inner_texts() == ["C1", "S2", "C3", "S4", "C5", "F6"]
    for place, values in enumerate(list(maps.values())[1:-1]):
        layer = f".layer >> nth={place}"
        ends = [number(end) for end in page.get_attribute(layer, "title").split(" to ")]
        assert ends == pytest.approx([values.min(), values.max()], rel=1e-3)
        last = values if values.shape[0] == 1 else values[..., -1]
        assert_signs(page, f"{layer} >> .plane:not(.kernel) canvas >> nth=-1", last)
    assert_signs(page, ".kernel canvas >> nth=2", lenet.kernels("C1")[2])
    bitmap = (maps["F6"].reshape(12, 7, 1).clip(-1, 1) + 1) / 2
    assert np.abs(pixels(page, "#bitmap canvas") - 255 * bitmap).max() <= 1.1
    assert np.array_equal(pixels(page, ".winner canvas")[..., 0].ravel() > 0, lenet.tensors["output.targets"][:, 7] > 0)
    distances = [number(text) for text in page.locator(".distance").all_inner_texts()]
    assert distances == pytest.approx(maps["output"].ravel(), abs=0.51)

    click(page, ".layer >> nth=2 >> button >> nth=4")
    assert page.locator("#unit .tiles .faint").all_inner_texts() == ["0", "4", "5"]
    assert_signs(page, "#unit .kernel canvas >> nth=1", lenet.kernels("C3")[4, ..., 4])
    assert_signs(page, "#unit .plane:not(.kernel) canvas >> nth=1", maps["S2"][..., 4])

    page.wait_for_url("**/*layer=C3*")
    visit(page, page.url)
    assert np.array_equal(drawing(page), picture)
    click(page, "#clear")
    assert (page.inner_text("#winner"), page.locator(".winner").count()) == ("?", 0)


def test_a_finger_draws_on_a_phone(page, lenet):
    page.set_viewport_size({"width": 360, "height": 700})
    touch = page.context.new_cdp_session(page)
    touch.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    for stroke in FOUR:
        for place, point in enumerate(on_pad(page, stroke)):
            touch.send(
                "Input.dispatchTouchEvent", {"type": "touchMove" if place else "touchStart", "touchPoints": [point]}
            )
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    settle(page)
    assert_read_as(page, lenet, drawing(page), "4")
    assert page.evaluate("[scrollY, document.documentElement.scrollWidth]") == [0, 360]


def test_the_keys_draw_and_undo(page, lenet):
    page.focus("#pad")
    press(page, "Space", *["Shift+ArrowDown"] * 3, "Space", "Shift+ArrowLeft")
    one = drawing(page)
    assert_read_as(page, lenet, one, "1")
    press(page, "Enter", "Enter")
    assert (drawing(page) != one).any()
    press(page, "Backspace")
    assert np.array_equal(drawing(page), one)


def test_a_face_model_with_thousands_of_names_takes_the_photo(page, lenet, grey, untrained):
    from convlens.learn.storage import model_bytes

    click(page, "#use-photo")
    assert scores(page) == pytest.approx(lenet.scores([grey])[0], rel=1e-3)
    model = untrained(CLASSICS["deepface-small"], [f"{MARKUP} {n}" for n in range(3000)], "face")
    give(page, "model", "faces.safetensors", model_bytes(model))
    expected = model.scores([grey], cropped=True)[0]
    best = np.argsort(-expected)[:10]
    assert page.locator(".scores b").all_text_contents() == [model.classes[place] for place in best]
    assert scores(page) == pytest.approx(expected[best], rel=1e-3)
    assert not page.is_visible("#pad")  # it would be shown dark lines, where it learned faces
    assert "the best 10 of 3,000" in page.inner_text("#scores")
    assert (page.is_visible("#bitmap"), page.locator("img").count(), page.locator(".layer").count()) == (False, 1, 7)


def test_a_colour_model_takes_the_photo_in_colour(page, lenet, lenet_file, photo):
    file = lenet_file.with_name("colour-v2.safetensors")
    give(page, "model", file.name, file.read_bytes())
    assert scores(page) == pytest.approx(learn.load_model(file).scores([cl.imread(photo)])[0], rel=1e-3)
    assert page.locator(".layer").count() == 5


def test_bare_weights_are_sent_to_maps_and_a_trained_model_back(page, layer, lenet, lenet_file, grey):
    from safetensors.numpy import save

    give(page, "model", "bare.safetensors", save({"w": layer}))
    assert "Maps shows its kernels" in page.inner_text("#model-error")
    assert (page.is_visible("#welcome"), page.is_visible("#answer")) == (True, False)
    click(page, "nav >> text=Maps")
    assert not page.is_visible("#run")
    give(page, "model", "digits.safetensors", lenet_file.read_bytes())
    expected = cl.conv(grey[..., np.newaxis], lenet.kernels("C1"))[43, 58, 0]
    assert number(page.inner_text("#probe .sum")) == pytest.approx(expected, rel=1e-3)
    click(page, "#run")
    assert page.inner_text("#winner") == "3"
