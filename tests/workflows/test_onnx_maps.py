"""`net` and `maps --model` on ONNX models."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx_models import save_model

import convlens as cl
from convlens.extras import install_command

RANDOM = np.random.default_rng(6)
RGB = RANDOM.integers(0, 256, (12, 14, 3), np.uint8)
W, B, V = (RANDOM.standard_normal(shape).astype(np.float32) for shape in [(5, 3, 3, 2), 5, (4, 5)])
NODES = """
    c = Conv<strides=[2,1], pads=[1,0,1,1]>(x, w, b)
    r = Relu(c)
    p = GlobalAveragePool(r)
    f = Flatten(p)
    y = Gemm<transB=1>(f, v)
"""


@pytest.fixture(autouse=True)
def _picture(shell):
    cl.imwrite("a.png", RGB)


def model(sides="1,3,12,14", nodes=NODES, kind="float", **options):
    return save_model(
        "m.onnx", f"({kind}[{sides}] x) => (float[N,4] y) {{{nodes}}}", **{"w": W, "b": B, "v": V} | options
    )


def convolved(image, weights=W):
    bank = weights.transpose(0, 2, 3, 1)
    return cl.conv(np.atleast_3d(image), bank, strides=(2, 1), padding=((1, 1), (0, 1))) + B


def layer(shell, options):
    shell.ok(f"maps a.png --model m.onnx -o out.npy --layer {options}")
    return np.load("out.npy")


def rows(shell, options=""):
    return {each["name"]: each for each in json.loads(shell.ok(f"net m.onnx --json {options}"))["layers"]}


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("sides", ["1,3,12,14", "N,3,H,W", "N,C,H,14", "4,3,12,14"])
def test_each_layer_gives_its_maps(shell, sides, external):
    model(sides, external=external, names=["/stem/Conv"])
    maps = convolved((RGB / 255 - (0.4, 0.5, 0.6)) / 0.25)
    options = "--mean 0.4,0.5,0.6 --std 0.25"
    assert_allclose(layer(shell, f"/stem/Conv {options}"), maps, atol=1e-4)
    assert_allclose(layer(shell, f"c {options} --pick 3,1"), maps[..., [3, 1]], atol=1e-4)
    assert_allclose(layer(shell, f"y {options}"), [[V @ maps.clip(0).mean(axis=(0, 1))]], atol=1e-4)


@pytest.mark.parametrize("sides", ["N,12,14,3", "N,H,W,C"])
def test_channels_last_inside_and_out(shell, sides):
    nodes = "s = Neg(x) t = Transpose<perm=[0,3,1,2]>(s)" + NODES.replace("(x,", "(t,")
    model(sides, nodes + "u = Transpose<perm=[0,2,3,1]>(c) a = Abs(u)")
    assert_allclose(layer(shell, "s"), -(RGB / 255), atol=1e-6)
    assert_allclose(layer(shell, "c"), convolved(-(RGB / 255)), atol=1e-5)
    assert_allclose(layer(shell, "a"), abs(convolved(-(RGB / 255))), atol=1e-5)
    assert [rows(shell, "--input 12x14")[name]["output"] for name in "sca"] == [[12, 14, 3], [6, 14, 5], [6, 14, 5]]


@pytest.mark.parametrize("sides", ["1,1,12,14", "N,12,14,1", "N,12,14", "12,14,1"])
def test_a_grey_model_gets_grey(shell, sides):
    model(sides, "t = Reshape(x, shape)" + NODES.replace("(x,", "(t,"), w=W[:, :1], shape=[-1, 1, 12, 14])
    assert_allclose(layer(shell, "c"), convolved(cl.imread("a.png", gray=True), W[:, :1]), atol=1e-5)


def test_float16_and_8_bit_inputs(shell):
    model(kind="float16", nodes="t = Cast<to=1>(x)" + NODES.replace("(x,", "(t,"))
    assert_allclose(layer(shell, "c"), convolved((RGB / 255).astype(np.float16)), atol=1e-5)
    model(kind="uint8", nodes="t = Cast<to=1>(x)" + NODES.replace("(x,", "(t,"))
    assert_allclose(layer(shell, "c"), convolved(RGB), atol=1e-3)
    assert "scales them itself" in shell.refused("maps a.png --model m.onnx --layer c --mean 0.5")


def test_the_whole_picture_is_resized_to_the_model(shell):
    halves = np.zeros((60, 200, 3), np.uint8)
    halves[:, 100:] = (255, 51, 0)
    cl.imwrite("a.png", halves)
    for sides, size in (("1,3,12,14", ""), ("N,3,H,W", "--input 12x14")):
        model(sides, "i = Identity(x)" + NODES)
        said = shell.ok(f"maps a.png --model m.onnx --layer i -o out.npy {size}")
        assert said == "out.npy: 3 maps of 12 x 14, from the picture resized to 12 x 14\n"
        assert_allclose(np.load("out.npy")[:, [0, 5, 8, 13]], [[(0, 0, 0)] * 2 + [(1, 0.2, 0)] * 2] * 12, atol=1e-6)


@pytest.mark.parametrize("name", ["c", "y"])
def test_figures(shell, name):
    model(names=["$\\a$", "twin", "twin"])
    shell.ok(f"maps a.png --model m.onnx --layer {name} --mean imagenet --std imagenet")
    assert cl.imread("maps.png").std() > 10
    assert list(rows(shell)) == ["$\\a$", "r", "p", "f", "y"]


def test_net_counts_as_for_the_same_typed_stack(shell):
    nodes = """
        c = Conv<strides=[2,2], auto_pad="SAME_UPPER">(x, w, b)
        d = Conv<group=5, dilations=[2,1]>(c, depthwise)
        p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(d)
        f = Flatten(p)
        y = MatMul(f, v)
    """
    model("N,3,H,W", nodes, depthwise=np.ones((5, 1, 3, 3), "f4"), v=np.ones((5 * 6 * 4, 4), "f4"))
    stack = "conv 5 3x2 stride=2 pad=same, conv 3x3 groups=5 dilation=2x1 bias=no, maxpool 2, dense 4 bias=no"
    typed = json.loads(shell.ok(f"net '{stack}' --input 32x20x3 --json"))["layers"]
    found = rows(shell, "--input 32x20")
    for name, wanted in zip("cdpy", typed, strict=True):
        assert found[name] | {"name": "", "kind": ""} == wanted | {"name": "", "kind": ""}


def test_branches_shared_weights_and_sizes_that_only_a_run_gives(shell):
    nodes = """
        a = Conv<pads=[1,1,1,1]>(x, k)
        c = Conv<pads=[1,1,1,1]>(a, k)
        s = Add(x, c)
        n = BatchNormalization(s, one, two, one, one)
        size = Shape(n)
        real = Cast<to=1>(size)
        grown = Mul(real, scales)
        whole = Cast<to=7>(grown)
        y = Resize(n, , , whole)
    """
    ones = np.ones(3, "f4")
    model(nodes=nodes, k=np.ones((3, 3, 3, 3), "f4"), one=ones, two=ones, scales=np.array([1, 1, 2, 2], "f4"))
    found = rows(shell)
    assert {name: each["parameters"] for name, each in found.items()} == {"a": 81, "c": 0, "s": 0, "n": 6, "y": 0}
    assert (found["n"]["receptive_field"], found["y"]["output"]) == ([5, 5], [24, 28, 3])
    assert shell.ok("net m.onnx").splitlines()[6].split()[:4] == ["y", "Resize", "24x28x3", "?"]


def test_net_gives_the_sizes_of_a_run_where_inference_errs(shell):
    model("N,3,H,W", "p = MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x) y = Relu(p)")
    assert rows(shell, "--input 5")["y"]["output"] == [*layer(shell, "y --input 5").shape] == [3, 3, 3]
    model("N,3,H,W", "y = Conv<strides=[2,2]>(x, w)")
    assert "does not run on an input of (1, 3, 2, 2)" in shell.refused("net m.onnx --input 2")


def test_the_first_convolution_settles_open_channels(shell):
    model("N,C,H,W", "y = Conv(x, w)", w=np.ones((4, 8, 3, 3), "f4"))
    assert json.loads(shell.ok("net m.onnx --input 9 --json"))["input"] == [9, 9, 8]
    assert "fixed at HxWx8" in shell.refused("net m.onnx --input 9x9x3")


def test_a_models_own_functions(shell):
    graph = "(float[1,3,12,14] x) => (float[1] y) {{ y = own.Block({}) }}"
    graph += '<domain: "own", opset_import: ["": {}]> Block(a, k) => (r) {{ c = Conv(a, k) r = Relu(c) }}'
    for opset in (19, 14):  # only one of the model's own opset is expanded
        save_model("m.onnx", graph.format("x, w", opset), w=W)
        assert_allclose(layer(shell, "y"), cl.conv(RGB / 255, W.transpose(0, 2, 3, 1)).clip(0), atol=1e-5)
    save_model("m.onnx", graph.format("x, w, w", 19), w=W)
    assert "not a valid ONNX model" in shell.refused("net m.onnx")


@pytest.mark.parametrize("name", ["m.h5", "m.keras", "m.tflite"])
def test_a_keras_file_gets_the_way_to_convert_it(shell, name):
    Path(name).write_bytes(b"PK\3\4")
    for line in (f"net {name}", f"kernels {name}", f"maps a.png -k {name}:w", f"maps a.png --model {name}"):
        assert "convert the model to ONNX" in shell.refused(line)


def test_layers_before_one_that_cannot_run_still_can(shell):
    graph = "(float[1,3,12,14] x, float[1] mask) => (float[1] y) { c = Conv(x, w) o = own.Odd(c) y = Mul(c, mask) }"
    save_model("m.onnx", graph, w=W)
    assert layer(shell, "c").shape == (10, 13, 5)
    assert "ONNX Runtime cannot load it" in shell.refused("maps a.png --model m.onnx --layer o")
    assert "also needs the input 'mask'" in shell.refused("maps a.png --model m.onnx --layer y")
    assert rows(shell)["o"]["output"] is None


def test_without_a_layer_they_are_listed(shell):
    model("N,3,H,W")
    status, out, err = shell.run("maps a.png --model m.onnx")
    assert (status, err) == (1, "convlens: m.onnx: name one of its 5 layers, as in --layer c\n")
    assert out == shell.ok("net m.onnx --input 12x14")


def test_weights_outside_the_models_folder_are_not_run(shell):
    model(external=True)
    Path("inner").mkdir()
    Path("weights.data").rename("weights.d")
    Path("inner/m.onnx").write_bytes(Path("m.onnx").read_bytes().replace(b"weights.data", b"../weights.d"))
    assert "leads out of the model's folder" in shell.refused("maps a.png --model inner/m.onnx --layer r")
    assert "6x14x5" in shell.ok("net inner/m.onnx")


@pytest.mark.parametrize(
    ("sides", "line", "message"),
    [
        ("N,3,H,W", "net m.onnx", "may have any size; give one, as in --input"),
        ("1,3,12,14", "net m.onnx --input 20", "fixed at 12x14x3"),
        ("1,10", "net m.onnx", "no input is a picture"),
        ("N,3,H,W", "--layer c --input 20000", "over the limit of 500,000,000"),
        ("1,3,12,14", "--layer stem", "did you mean '/stem/Conv'?"),
        ("1,3,12,14", "--layer c --mean 1,2", "--mean must be one number, R,G,B or imagenet"),
        ("1,3,12,14", "--layer c --mean 123.7,116.3,103.5", "divide it and --std by 255"),
        ("1,3,12,14", "--layer c --std 0", "--std must be over 0"),
        ("1,3,12,14", "--layer c --stride 2", "--stride does not go with --model"),
        ("1,3,12,14", "--layer c -k sobel", "-k does not go with --model"),
        ("1,3,12,14", f"--layer c --nodata {RGB[0, 0, 0]}", "has missing or infinite pixels"),
        ("1,8,12,14", "--layer c", "does not give the 8 channels"),
    ],
)
def test_mistakes(shell, sides, line, message):
    model(sides, names=["/stem/Conv"])
    assert message in shell.refused(line if line.startswith("net") else f"maps a.png --model m.onnx {line}")
    assert not Path("maps.png").exists()


def test_a_damaged_model_gives_a_result_or_one_line(shell):
    whole = Path(model()).read_bytes()
    nodes = whole.index(W.tobytes())
    for _ in range(60):
        content = bytearray(whole)
        content[RANDOM.integers(-90, nodes)] = RANDOM.integers(12)
        Path("m.onnx").write_bytes(content)
        for line in ("net m.onnx", "maps a.png --model m.onnx --layer y -o out.npy"):
            status, _, err = shell.run(line)
            assert len(err.splitlines()) == status


def test_the_extra_is_asked_for(shell, python):
    model()
    program = """
        from convlens import cli, extras
        extras._MODULES["onnx"] = ("not_installed",)
        sys.stderr = sys.stdout
        assert cli.main(["net", "m.onnx"]) == cli.main(["kernels", "m.onnx:w"]) == 1
    """
    assert python(program).count(install_command("onnx")) == 2


def test_a_transpose_of_height_and_width_turns_the_field_and_the_maps(shell):
    nodes = "a = Conv(x, k) r = Relu(a) t = Transpose<perm=[0,1,3,2]>(r) s = Relu(t) y = Conv(s, k)"
    model(nodes=nodes, k=np.ones((3, 3, 1, 7), "f4"))
    found = rows(shell)
    assert [found[name]["receptive_field"] for name in "arty"] == [[1, 7], [1, 7], [1, 7], [7, 7]]
    assert [found[name]["output"][:2] for name in "artsy"] == [[12, 8], [12, 8], [8, 12], [8, 12], [8, 6]]
    assert_allclose(layer(shell, "t"), layer(shell, "a").transpose(1, 0, 2), 1e-6)


@pytest.mark.parametrize(("sides", "order"), [("1,3,12,14", "0,1,3,2"), ("1,12,14,3", "0,3,2,1")])
def test_a_model_that_begins_by_transposing_gets_the_picture_upright(shell, sides, order):
    model(
        sides,
        f"t = Transpose<perm=[{order}]>(x) y = Conv<strides=[1,2]>(t, w) z = Conv(y, k)",
        k=W[:1, :1].repeat(5, 1),
    )
    wanted = cl.conv((RGB / 255).transpose(1, 0, 2), W.transpose(0, 2, 3, 1), strides=(1, 2))
    assert_allclose(layer(shell, "y"), wanted, atol=1e-5)
    assert [rows(shell)[name]["receptive_field"] for name in "yz"] == [[2, 3], [4, 5]]


@pytest.mark.parametrize(
    "nodes",
    [
        "t = Transpose<perm=[0,2,1,3]>(r)",
        "u = Transpose<perm=[0,2,1,3]>(r) t = Relu(u)",
        "u = Transpose<perm=[0,1,3,2]>(r) t = Add(r, u)",
        "u = Transpose<perm=[0,2,3,1]>(r) n = LRN<size=3>(u) t = Transpose<perm=[0,3,1,2]>(n)",
        't = Pad<mode="wrap">(r, pads)',
    ],
)
def test_the_field_is_unknown_once_the_axes_are_mixed(shell, nodes):
    pool = "MaxPool<kernel_shape=[1,3]>"
    model(nodes=f"p = {pool}(x) r = Relu(p) {nodes} y = {pool}(t)", pads=[0, 0, 1, 1] * 2)
    found = rows(shell)
    assert (found["r"]["output"], found["r"]["receptive_field"]) == ([12, 12, 3], [1, 3])
    assert found["y"]["receptive_field"] is None


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("rule", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize(
    ("operator", "reduce"),
    [
        ("MaxPool<", np.nanmax),
        ("MaxPool<ceil_mode=1,", np.nanmax),
        ("AveragePool<", np.nanmean),
        ("AveragePool<count_include_pad=1,", lambda cells, axis: np.nansum(cells, axis) / 6),
        ("LpPool<", lambda cells, axis: np.sqrt(np.nansum(cells**2, axis))),
        ("Conv<group=3,", np.nansum),
    ],
)
def test_a_dilated_same_layer_follows_the_standard(shell, operator, reduce, rule, stride):
    settings = f'kernel_shape=[3,2], dilations=[4,3], strides=[{stride},{stride}], auto_pad="{rule}">'
    inputs = "n, k" if "Conv" in operator else "n"
    model(nodes=f"n = Neg(x) p = {operator} {settings}({inputs}) y = Neg(p)", k=np.ones((3, 1, 3, 2), "f4"))
    found = rows(shell)
    pads = np.array([(4, 4), (1, 2)] if stride == 1 else [(3, 4), (1, 1)])[:, :: 1 if rule == "SAME_UPPER" else -1]
    padded = np.pad(RGB / -255, [*pads, (0, 0)], constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (9, 4), (0, 1))[::stride, ::stride, :, ::4, ::3]
    assert found["p"]["padding"] == pads.tolist()
    assert found["y"]["output"] == [12 // stride, 14 // stride, 3]
    assert_allclose(layer(shell, "y"), -reduce(windows, axis=(3, 4)), atol=1e-5)


def test_dilated_same_pools_in_a_row_and_in_an_old_opset(shell):
    onnx = pytest.importorskip("onnx")
    pool = 'MaxPool<kernel_shape=[2,2], dilations=[3,3], strides=[2,2], auto_pad="SAME_UPPER">'
    model(nodes=f"p = {pool}(x) y = {pool}(p)")
    newer, older = layer(shell, "y"), onnx.load("m.onnx")
    older.opset_import[0].version = 10
    onnx.save(older, "m.onnx")
    assert rows(shell)["y"]["output"] == [*newer.shape] == [3, 4, 3]
    assert_allclose(layer(shell, "y"), newer)
