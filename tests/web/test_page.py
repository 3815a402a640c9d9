"""The page in headless Chromium. The numbers on screen are compared with the library's."""

import re
import shlex

import numpy as np
import pytest
from page_driving import MARKUP, TIMES, choose, click, drop, fill, give, number, pixels, press, visit

import convlens as cl
from benchmarks.browser import serving, settle
from convlens.cli import main
from convlens.kernels.analysis import design_rules


def cells(page, selector):
    """A grid's numbers, as each cell's tooltip gives them."""
    return [
        number(text) for text in page.eval_on_selector_all(f"{selector} .numbers span", "all => all.map(e => e.title)")
    ]


def assert_maps(page, expected):
    """Each large map has the size and range of its plane in `expected`."""
    captions = page.locator(".map figcaption span").all_inner_texts()
    assert len(captions) == expected.shape[2]
    for caption, plane in zip(captions, np.moveaxis(expected, 2, 0), strict=True):
        size, ends = caption.split(", ")
        assert size == f"{plane.shape[0]} {TIMES} {plane.shape[1]}"
        assert [number(end) for end in ends.split(" to ")] == pytest.approx([plane.min(), plane.max()], rel=0.006)


def test_it_opens_on_the_edges_of_the_photo(page, grey):
    maps = cl.conv(grey, cl.kernel("edges"))
    assert_maps(page, maps)
    red, _, blue = np.moveaxis(pixels(page, ".map .plane canvas"), 2, 0)
    strong = np.abs(maps[..., 0]) > 0.1
    assert np.array_equal(np.sign(red - blue)[strong], np.sign(maps[..., 0])[strong])
    assert page.locator("#kernel-name option:enabled").all_inner_texts() == list(cl.kernels.CATALOGUE)


def test_the_maps_follow_the_catalogue_its_sliders_and_the_sliding(page, grey):
    choose(page, "#kernel-name", "gaussian")
    fill(page, "#sigma", "2")
    choose(page, "#padding", "same")
    choose(page, "#border", "wrap")
    fill(page, "#stride-text", "2,1")
    fill(page, "#dilation", "2")
    weights = cl.kernel("gaussian:sigma=2")
    expected = cl.conv(grey, weights, padding="same", border="wrap", strides=(2, 1), dilations=2)
    assert_maps(page, expected)
    assert np.abs(pixels(page, ".map .plane canvas") - 255 * expected).max() <= 1.1
    assert page.locator("#rules dd").all_inner_texts() == list(design_rules(weights).values())
    response = pixels(page, ".response canvas").sum(axis=2)
    assert response[80, 80] == response.max() > 100 * response[0, 0]


def test_a_value_for_each_axis_outlives_a_move_of_another_slider(page, grey):
    fill(page, "#kernel-text", "gaussian:order=0x1,size=autox7")
    assert page.input_value("#derivative-text") == "0x1"
    fill(page, "#sigma", "2")
    assert_maps(page, cl.conv(grey, cl.kernels.gaussian(2, (None, 7), order=(0, 1))))
    fill(page, "#kernel-text", "gaussian:1x2x2")
    assert "filternd" in page.inner_text("#kernel-error")


def test_cells_are_edited_resized_and_pasted(page, grey):
    fill(page, ".cells input >> nth=1", "1/3")
    bank = cl.kernel("edges")[:1]
    bank[0, 0, 1] = 1 / 3
    assert_maps(page, cl.conv(grey, bank))
    page.fill("#columns", "12")
    press(page, "Enter")
    page.focus(".heat")
    press(page, "ArrowLeft", "ArrowUp")
    assert page.input_value("#weight") == "1/3"
    fill(page, "#weight", "-4")
    bank = np.pad(bank, ((0, 0), (0, 0), (4, 5)))
    bank[0, 0, 5] = -4
    assert np.array_equal(cl.kernel(page.input_value("#kernel-text")), bank[0])
    assert_maps(page, cl.conv(grey, bank))

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("navigator.clipboard.writeText('1\\t0,5\\r\\n-2\\t3\\r\\n')")
    page.focus("#weight")
    press(page, "ControlOrMeta+v")
    click(page, "#flip")
    assert_maps(page, cl.conv(grey, [[1, 0.5], [-2, 3]], flip=True))


@pytest.mark.parametrize(
    ("typed", "weight"), [("4,5", 4.5), ("-0,125", -0.125), ("\uff14\uff0c\uff15", 4.5), ("4 5", None), ("1,024", None)]
)
def test_a_cell_keeps_all_that_was_typed(page, typed, weight):
    page.focus(".cells input >> nth=0")
    for sign in typed:
        page.keyboard.type(sign)
        settle(page)
    fill(page, ".cells input >> nth=1", "2")
    if weight is None:
        page.focus(".cells input >> nth=0")
        assert page.input_value(".cells [aria-invalid=true]") == typed
        assert page.inner_text("#kernel-error").startswith("Row 0, column 0: ")
    else:
        assert cl.kernel(page.input_value("#kernel-text"))[0].tolist() == [weight, 2, 1]


def test_editing_one_cell_keeps_the_others_exact(page):
    fill(page, "#kernel-text", "gaussian:size=5")
    fill(page, ".cells input >> nth=7", "2")
    expected = cl.kernel("gaussian:size=5")
    expected[1, 2] = 2
    assert np.array_equal(cl.kernel(page.input_value("#kernel-text")), expected)


def test_pointing_at_an_output_shows_its_window_products_and_sum(page, grey, address):
    visit(page, f"{address}#kernel=sobel&padding=same&fill=0.25")
    bank, plane = cl.kernel("sobel"), page.locator(".map .plane >> nth=1")
    maps, box = cl.conv(grey, bank, padding="same", fill=0.25), plane.bounding_box()
    plane.hover(position={"x": 40.5 / 120 * box["width"], "y": 0.5 / 90 * box["height"]})
    settle(page)
    window = np.pad(grey, 1, constant_values=0.25)[:3, 40:43]
    assert cells(page, "#probe .values") == pytest.approx(window.ravel())
    assert cells(page, "#probe .weights") == bank[1].ravel().tolist()
    assert cells(page, "#probe .products") == pytest.approx((window * bank[1]).ravel())
    assert page.locator("#probe .values .padded").all_inner_texts() == ["0.25"] * 3
    assert number(page.inner_text("#probe .sum")) == pytest.approx(maps[0, 40, 1], rel=1e-4)

    plane.focus()
    press(page, "Shift+ArrowDown", "ArrowRight")
    assert number(page.inner_text("#probe .sum")) == pytest.approx(maps[10, 41, 1], rel=1e-4)
    assert page.locator("#probe .padded").count() == 0
    page.hover("#probe .products span >> nth=7")
    readout = re.fullmatch(f"Input at row 11, column 41: (.*) {TIMES} 2 = (.*)", page.inner_text("#probe .readout"))
    assert list(map(number, readout.groups())) == pytest.approx([grey[11, 41], 2 * grey[11, 41]], rel=1e-4)


def test_the_small_matrix_steps_and_plays(page):
    click(page, "nav >> text=Step by step")
    matrix, weights = np.reshape(cells(page, "#small-input"), (6, 7)), cl.kernel("edges")[0]
    expected = cl.conv(matrix, weights)
    assert expected.shape == (4, 5, 1)
    assert cells(page, "#small-output") == expected.ravel().tolist()
    assert "(7 + 0 + 0 \N{MINUS SIGN} 3) / 1⌋ + 1 = 5" in page.inner_text("#formula")
    click(page, "#back")
    assert number(page.inner_text("#step-sum .sum")) == expected[3, 4, 0]
    assert page.locator("#small-input .marked").all_inner_texts() == [f"{x:g}" for x in matrix[3:, 4:].ravel()]
    page.click("#play")
    page.wait_for_selector("text=2 of 20")
    click(page, "#play")

    fill(page, "#matrix", "1 2 3\n4 5 6")
    assert "use padding same" in page.inner_text("#padding-error")
    choose(page, "#padding", "pixels")
    fill(page, "#stride", "2")
    assert (
        cells(page, "#small-output") == cl.conv([[1, 2, 3], [4, 5, 6]], weights, padding=1, strides=2).ravel().tolist()
    )
    assert page.locator("#small-input .padded").count() == 4 * 5 - 6


def test_a_chain_and_its_equivalent(page, grey):
    click(page, "nav >> text=Chain")
    assert cells(page, ".links .term:last-child") == pytest.approx(cl.kernels.compose("box", "box").ravel())
    assert re.findall(r"(\d+) weights", page.inner_text("#verdict")) == ["18", "25"]
    fill(page, "#link1", "1 2\n-3 5")
    click(page, "#add-current")
    assert page.locator(".growth b").all_inner_texts() == [f"{n} {TIMES} {n}" for n in (3, 4, 6)]
    assert number(re.search(r"at most (\S+),", page.inner_text("#difference"))[1]) < 1e-4
    fill(page, "#link0", "sobel")
    assert "sobel:x" in page.inner_text("#link0-error")
    fill(page, "#link0", "box")
    click(page, "#explore")
    assert_maps(page, cl.conv(grey, cl.kernels.compose("box", "1 2; -3 5", "edges:vertical")))


def test_a_model_gives_a_sheet_of_colour_maps(page, photo, layer):
    from safetensors.numpy import save

    tensors = {MARKUP: layer[:, :1].repeat(2, 0), "conv1.weight": layer, "deep": np.zeros((8, 8, 5, 5))}
    give(page, "model", "net.safetensors", save(tensors))
    assert page.eval_on_selector_all("#tensor option", "all => all.map(e => e.value)") == ["", "conv1.weight", MARKUP]
    assert page.locator(".sheet button").count() == 64
    click(page, ".sheet button >> nth=37")
    maps = cl.conv(cl.imread(photo) / np.float32(255), layer.transpose(0, 2, 3, 1))
    assert_maps(page, maps[..., 37:38])
    assert number(page.inner_text("#probe .sum")) == pytest.approx(maps[44, 59, 37], rel=1e-4)
    assert sum(cells(page, "#probe .products")) == pytest.approx(maps[44, 59, 37], rel=1e-4)
    assert np.abs(pixels(page, "#maps canvas") - cl.imread(photo)).max() <= 1

    choose(page, "#tensor", MARKUP)
    click(page, "#sheet >> text=Next")
    assert page.inner_text(".map b") == f"{MARKUP} 64"
    choose(page, "#kernel-name", "box")
    assert (page.inner_text(".map b"), page.is_visible("#sheet")) == ("box", False)


def test_a_dropped_photo_its_download_and_its_command(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, image = f"{MARKUP} 'é'.png", np.random.default_rng(0).integers(256, size=(30, 2000), dtype=np.uint8)
    cl.imwrite(name, image)
    drop(page, {name: (tmp_path / name).read_bytes()})
    expected = cl.conv(cl.imread(name, gray=True), cl.kernel("edges"))
    assert_maps(page, expected)
    plane, mark = (page.locator(f"#maps {each} >> nth=0").bounding_box() for each in (".plane", ".mark"))
    assert mark["x"] + mark["width"] / 2 == pytest.approx(plane["x"] + plane["width"] / 2, abs=1)
    assert (page.text_content("#picture-name"), page.locator("img").count()) == (name, 1)

    with page.expect_download() as download:
        page.click("#download-tif")
    assert download.value.suggested_filename.endswith("'é'-maps.tif")
    assert np.array_equal(cl.imread(download.value.path()), expected)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.click("#copy-command")
    page.wait_for_selector("text=Copied")
    _, *arguments = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert main(arguments) == 0
    assert np.array_equal(np.load(arguments[-1]), expected)

    give(page, "picture", "notes.txt", b"no picture")
    assert page.inner_text("#picture-error").startswith("notes.txt: not an image")
    assert_maps(page, expected)


def test_the_page_says_when_a_time_includes_a_new_loop(chromium, photo):
    with serving(photo) as (printed, _), chromium.new_page() as first:
        visit(first, printed)
        assert "Set up a new loop, and computed at full size" in first.inner_text("#maps-view")
        visit(first, printed)
        assert "Computed at full size" in first.inner_text("#maps-view")


def test_the_address_holds_the_settings(page, grey):
    fill(page, "#kernel-text", "# 100% & more\n1 +2\n-3 4")
    choose(page, "#padding", "pixels")
    fill(page, "#pixels", "1,0,2,3")
    page.wait_for_url(re.compile("1,0,2,3"))
    visit(page, page.url)
    assert page.input_value("#pixels") == "1,0,2,3"
    assert_maps(page, cl.conv(grey, [[1, 2], [-3, 4]], padding=((1, 0), (2, 3))))
    page.evaluate("location.hash = 'kernel=disk:2'")
    page.wait_for_selector("#radius")
    assert (page.input_value("#radius"), page.input_value("#padding")) == ("2", "valid")


def test_an_error_appears_beside_its_field_and_goes_again(page):
    choose(page, "#kernel-name", "sharpen")
    mistakes = [
        ("#amount-text", "-1", "2", "at least 0"),
        (".cells input >> nth=0", "x", "1", "'x'"),
        (".cells input >> nth=0", "1 2", "1", "one number"),
        ("#kernel-text", f"1 2 3 4 5 6 7 8 {MARKUP}", "box", "<img"),
        ("#stride-text", "two", "2", "'two'"),
        ("#fill", "?", "1", "'?'"),
    ]
    for selector, wrong, right, words in mistakes:
        control = page.locator(selector)
        fill(page, selector, wrong)
        error = page.locator("aside .error:visible")
        assert words in error.inner_text()
        assert error.get_attribute("id") == control.get_attribute("aria-describedby")
        assert 0 < error.bounding_box()["y"] - control.bounding_box()["y"] < 130
        fill(page, selector, right)
        assert page.locator(".error:visible, .stale, [aria-invalid=true]").count() == 0
    assert page.locator("img").count() == 1


@pytest.mark.parametrize("older", ["5", "not a kernel"])
def test_a_slow_answer_never_replaces_a_newer_one(page, grey, older):
    held = []
    page.route("**/ask/maps", lambda route: route.continue_() if held else held.append(route))
    with page.expect_request("**/ask/maps"):
        page.fill("#kernel-text", older)
    page.fill("#kernel-text", "laplacian")
    page.wait_for_selector(".map >> text=laplacian")
    assert page.get_attribute("main", "aria-busy") == "true"
    held[0].continue_()
    settle(page)
    assert_maps(page, cl.conv(grey, cl.kernel("laplacian")))
    assert page.locator(".error:visible, .stale").count() == 0


def test_a_burst_of_edits_ends_on_the_last(page, grey):
    page.focus(".cells input >> nth=0")
    for text in ("12", "-3", ".5", "7"):
        page.keyboard.type(text)
        page.keyboard.press("Tab")
    settle(page)
    bank = cl.kernel("edges")[:1]
    bank[0].flat[:4] = 12, -3, 0.5, 7
    assert_maps(page, cl.conv(grey, bank))


def test_a_lost_connection_is_said_and_survived(page, grey):
    page.route("**/ask/*", lambda route: route.abort())
    fill(page, "#kernel-text", "box")
    assert "does not answer" in page.inner_text("#notice")
    page.unroute("**/ask/*")
    fill(page, "#stride", "2")
    assert_maps(page, cl.conv(grey, cl.kernel("box"), strides=2))
    assert not page.is_visible("#notice")


@pytest.mark.parametrize("view", ["maps", "picture", "steps", "chain", "network"])
def test_each_view_fits_a_phone_and_names_its_controls(page, address, view):
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page, f"{address}#view={view}&kernel=gabor:frequency=0.3&padding=same&link=disk&link=box")
    assert page.locator(".error:visible").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    nameless = "all => all.filter(e => !e.labels.length && !e.ariaLabel && !e.hidden).map(e => e.outerHTML)"
    assert page.eval_on_selector_all("input, select, textarea", nameless) == []


def test_zero_takes_the_colour_of_the_scheme(page):
    assert np.median(pixels(page, ".map .plane canvas")) > 200
    with page.expect_request("**/ask/maps"):
        page.emulate_media(color_scheme="dark")
    settle(page)
    assert np.median(pixels(page, ".map .plane canvas")) < 60


def test_of_several_dropped_files_the_last_is_shown_and_a_refusal_stays(page, photo):
    click(page, "nav >> text=Step by step")
    sent = []
    page.on("request", lambda request: "upload" in request.url and sent.append(request.url))
    drop(page, {f"{n}.png": photo.read_bytes() for n in range(5)})
    assert (len(sent), page.inner_text("#picture-name"), page.is_visible("#maps")) == (1, "4.png", True)
    drop(page, {"bad.npz": b"no model", "good.png": photo.read_bytes()})
    assert (page.inner_text("#picture-name"), page.inner_text("#model-error")[:8]) == ("good.png", "bad.npz:")


def test_a_picture_that_is_put_away_takes_its_message_and_its_upload_along(page, photo):
    give(page, "picture", "one.png", photo.read_bytes())
    give(page, "picture", "notes.txt", b"no picture")
    held = []
    page.route("**/upload/picture*", lambda route: held.append(route))
    with page.expect_request("**/upload/picture*"):
        page.set_input_files("#picture-file", {"name": "late.png", "mimeType": "", "buffer": photo.read_bytes()})
    page.click("[aria-label='Back to the first picture']")
    held[0].continue_()
    settle(page)
    assert (page.inner_text("#picture-name"), page.locator(".error:visible").count()) == ("photo.png", 0)


def test_a_chain_with_a_mistake_has_no_kernel_to_open(page, address):
    visit(page, f"{address}#view=chain&link=nonsense")
    assert page.is_disabled("#explore")
