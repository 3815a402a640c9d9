import json
import math
from pathlib import Path

import firefox_page
import numpy as np
import pytest

import convlens as cl
from benchmarks import browser
from convlens.images.sample import sample_photo
from convlens.learn.data.preparation import Preparation
from convlens.learn.layers import initial_weights
from convlens.learn.model import Model, layers_for
from convlens.web.fields import Fields
from convlens.web.photos import Photo
from convlens.web.request import ViewRequest
from convlens.web.store import Store


@pytest.fixture(scope="session")
def photo(tmp_path_factory):
    """A colour picture of 90 x 120, small enough to be shown pixel for pixel."""
    path = tmp_path_factory.mktemp("photo") / "photo.png"
    cl.imwrite(path, cl.imread(sample_photo())[100:370:3, 80:440:3])
    return path


@pytest.fixture(scope="session")
def grey(photo):
    return cl.imread(photo, gray=True)


@pytest.fixture(scope="session")
def layer():
    """64 filters over colours, in PyTorch's order."""
    return np.random.default_rng(0).normal(size=(64, 3, 3, 2)).astype(np.float32)


@pytest.fixture(scope="session")
def lenet_file():
    return Path(__file__).parents[1] / "models/lenet5-v1.safetensors"


@pytest.fixture(scope="session")
def untrained():
    """Makes a model with random weights."""

    def make(notation, classes=("a", "b"), form="picture", **preparation):
        layers = layers_for(notation, len(classes))
        tensors = initial_weights(layers, np.random.default_rng(0))
        tensors |= dict.fromkeys(("embedding.centre", "embedding.scale"), np.ones(math.prod(layers[-1].input), "f4"))
        sides = {"height": layers[0].input.height, "width": layers[0].input.width}
        return Model("mine", notation, tuple(classes), Preparation(form, **sides | preparation), tensors)

    return make


@pytest.fixture(scope="module")
def printed(photo):
    """A running server's address, with its secret."""
    with browser.serving(photo) as (printed, _):
        yield printed


@pytest.fixture(scope="module")
def address(printed):
    return printed.partition("?")[0]


@pytest.fixture
def store(photo, tmp_path):
    return Store(Photo.read(photo, photo.name, str(photo)), tmp_path)


@pytest.fixture
def view_request(store):
    return lambda **settings: ViewRequest(store, Fields(json.dumps({"kernel": "edges"} | settings).encode()))


@pytest.fixture(scope="module")
def chromium():
    pytest.importorskip("playwright")
    if browser.chromium_path() is None:
        pytest.skip("no Chromium on PATH")
    with browser.chromium() as running:
        yield running


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    """A page in Firefox."""
    pytest.importorskip("websockets")
    if firefox_page.firefox_path() is None:
        pytest.skip("no Firefox on PATH")
    with firefox_page.firefox(tmp_path_factory.mktemp("firefox")) as page:
        yield page


@pytest.fixture
def page(chromium, printed, address):
    """The explorer, open. A script's error, or a request to anywhere else, fails the test."""
    faults = []
    with chromium.new_context(viewport={"width": 1440, "height": 1000}) as context:
        context.set_default_timeout(20_000)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.removeprefix("blob:").startswith(address) or faults.append(sent.url))
        page.goto(printed)
        browser.settle(page)
        yield page
    assert not faults
