import json
import re
import shlex
from pathlib import Path

import pytest

from convlens.cli import main
from convlens.networks import CLASSICS

PAGE = (Path(__file__).parents[2] / "docs" / "networks.md").read_text("utf-8")


def report(capsys, *arguments):
    assert main(["net", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_json(capsys):
    found = report(capsys, "a: conv 4 3x2 stride=2 pad=same, dense 5", "--input", "8x7x3")
    conv, dense = found["layers"]
    assert conv == {
        "name": "a",
        "kind": "conv",
        "window": [3, 2],
        "stride": [2, 2],
        "dilation": [1, 1],
        "groups": 1,
        "padding": [[0, 1], [0, 1]],
        "output": [4, 4, 4],
        "receptive_field": [3, 2],
        "weights": 72,
        "biases": 4,
        "parameters": 76,
        "multiply_adds": 16 * 72,
    }
    assert (dense["padding"], dense["receptive_field"], dense["parameters"]) == (None, None, 325)
    assert (found["input"], found["parameters"]) == ([8, 7, 3], 401)


@pytest.mark.parametrize("name", CLASSICS)
def test_the_docs_give_each_built_in_network_its_totals(capsys, name):
    found = report(capsys, name)
    assert re.search(rf"`{name}`.* {found['parameters']:,} \| {found['multiply_adds']:,} \|", PAGE)


def test_the_docs_show_what_is_printed(capsys):
    examples = re.findall(r"\$ convlens (.*)\n(layer[^$`]*)", PAGE)
    assert len(examples) == 4
    for command, shown in examples:
        assert main(shlex.split(command)) == 0
        assert capsys.readouterr().out == shown


@pytest.mark.parametrize(("pad", "shown"), [("1", "1"), ("1,2", "1,2"), ("same", "0,1,0,1")])
def test_the_table_gives_the_padding_used_and_keeps_names_as_text(capsys, pad, shown):
    assert main(["net", f"[red]: conv 2x2 pad={pad}"]) == 0
    row = capsys.readouterr().out.splitlines()[2].split()
    assert (row[0], row[4]) == ("[red]", shown)


@pytest.mark.parametrize("arguments", [["vgg19"], ["lenet5", "--input", "8"], ["lenet5", "--input", "big"], ["."]])
def test_a_mistake_is_one_line(capsys, arguments):
    assert main(["net", *arguments]) != 0
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
