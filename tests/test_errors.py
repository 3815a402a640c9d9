import ast
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import convlens
from convlens.cli.errors import in_shell
from convlens.errors import Argument, InputError, InputTypeError, about, parts_of
from convlens.web.fields import FieldError, field_errors
from convlens.web.photos import Photo
from convlens.web.uploads import Upload

PACKAGE = Path(convlens.__file__).parent


def test_each_front_end_spells_an_argument_its_own_way():
    error = pickle.loads(pickle.dumps(InputError("try ", Argument("strides", (2, 3)))))  # as from a cluster
    assert str(error) == "try strides=(2, 3)"
    assert in_shell(*parts_of(error)) == "try --stride 2,3"
    with pytest.raises(FieldError, match=r"^try stride 2,3$") as caught, field_errors("kernel"):
        raise error
    assert caught.value.field == "stride"


@pytest.mark.parametrize("kind", [ValueError, TypeError, MemoryError, InputError, InputTypeError])
def test_a_files_name_keeps_the_kind_of_error(kind):
    with pytest.raises(kind, match=r"^a\.png: no$"), about("a.png"):
        raise kind("no")


def test_no_text_below_the_command_line_holds_a_flag():
    commands = {PACKAGE / "extras.py", PACKAGE / "web/recipes.py"}  # these write commands for the user to run
    for path in set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("cli/*.py")) - commands:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                assert not re.search(r"(?<![\w-])(--[a-z]|-[ko]\b)", node.value), (path, node.value)


@pytest.mark.parametrize("shape", [(6, 30, 30), (2, 2, 2, 9, 9)])
def test_a_reader_without_an_axes_option_does_not_advise_one(shell, shape):
    for name in ("data/a", "data/b"):
        Path(name).mkdir(parents=True)
        np.save(f"{name}/v.npy", np.ones(shape, "u1"))
    shutil.copy(Path(__file__).parent / "models/lenet5-v1.safetensors", "m.safetensors")
    lines = ["kernels box -o k.png --image {}", "predict m.safetensors {}", "train lenet5 data -o new.safetensors"]
    messages = [shell.refused(line.format("data/a/v.npy")) for line in lines]
    with pytest.raises(FieldError) as caught:
        Photo.uploaded(Upload(Path("data/a/v.npy"), "v.npy", "key"))
    for message in [*messages, str(caught.value)]:
        assert f"v.npy: has the shape {shape}" in message
        assert message.endswith("; save one picture as (H, W) or (H, W, 3)")
        assert "give" not in message
