import pickle
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import convlens as cl
from convlens.learn import load_model
from convlens.networks import measure, network
from convlens.ops.tables import Table

VOLUME = np.broadcast_to(np.float32(0), (20, 42, 30))


def cells(html):
    return [re.findall("<t[dh] .*?>(.*?)</t", row) for row in re.findall("<tr>.*?</tr>", html)]


def test_explain_leads_with_the_size_formula():
    plan = cl.explain(VOLUME[0], np.ones((2, 4, 3)), padding=((1, 2), (1, 1)), strides=(1, 2))
    assert repr(plan).splitlines()[:3] == [
        "rows     (42 + 1 + 2 - 4) // 1 + 1 = 42",
        "columns  (30 + 2*1 - 3) // 2 + 1 = 15",
        "formula  (input + padding - kernel) // stride + 1",
    ]
    assert cells(plan._repr_html_()) == [line.split(maxsplit=1) for line in str(plan).splitlines()]


@pytest.mark.parametrize("padding", ["valid", "same", "full", 2])
@pytest.mark.parametrize(("strides", "dilations"), [(1, 1), (3, 1), (2, 3)])
@pytest.mark.parametrize("axes", [(1,), (2, 0), (0, 1, 2)])
def test_the_formula_gives_the_outputs_sides(padding, strides, dilations, axes):
    kernel = np.ones((4, 3, 2)[: len(axes)])
    plan = cl.explain(cl.filternd, VOLUME, kernel, axes=axes, padding=padding, strides=strides, dilations=dilations)
    formulas = re.findall(r"(\(.*) = (\d+)$", repr(plan), re.M)
    assert [(eval(left), int(right)) for left, right in formulas] == [(plan.output_shape[n],) * 2 for n in axes]


def test_a_measured_network_is_a_list_that_shows_as_the_documented_table():
    layers = measure(network("lenet5"))
    assert isinstance(layers, list)
    assert pickle.loads(pickle.dumps(layers)) == layers
    assert repr(layers) in (Path(__file__).parents[2] / "docs/networks.md").read_text(encoding="utf-8")
    assert cells(layers._repr_html_())[2] == ["C1", "conv 5x5", "28x28x6", "0", "5x5", "156", "117,600"]


def test_a_long_table_is_short_until_it_is_printed():
    layers = measure(network("conv 1x1, " * 99 + "dense 2"))
    assert len(repr(layers).splitlines()) < 40 < 100 < len(str(layers).splitlines())
    assert "74 rows are left out" in layers._repr_html_()
    assert cells(layers._repr_html_())[-1][0] == "total"


def test_a_model_is_short_and_its_names_are_escaped():
    model = replace(load_model("lenet5"), name="<i>\n", classes=tuple(f"<b>{n}\x1b" for n in range(4000)))
    text, html = repr(model), model._repr_html_()
    assert len(text) < 1500
    assert text.startswith("<i>\\n\n")
    assert "4,000 classes: <b>0\\x1b, " in text
    assert "&lt;i&gt;\\n" in html
    assert "classes: &lt;b&gt;0\\x1b, " in html


def test_wide_letters_and_accents_keep_the_columns_straight():
    table = Table([("卷积", "1"), ("e\u0301", "22"), ("<abc>", "3")], "<>")
    assert table.text().splitlines() == ["卷积    1", "e\u0301      22", "<abc>   3"]
    assert cells(table.html())[2] == ["&lt;abc&gt;", "3"]
