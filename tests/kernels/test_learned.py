import io
import pickle
import tracemalloc
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx_models import save_model
from safetensors.numpy import save_file

import convlens as cl
from convlens.kernels import named_kernel
from convlens.kernels.analysis import colour_share, strongest_wave
from convlens.kernels.learned import banks_in, learned_kernel

# Eighths, which every type holds exactly.
COLOUR = (np.random.default_rng(0).integers(-16, 16, (4, 3, 2, 5)) / 8).astype(np.float32)
EXPECTED = COLOUR.transpose(0, 2, 3, 1)
GRAPH = "(float[1,3,8,8] x) => (float[1,4,7,4] y) { y = Conv(x, w) }"
FORMATS = ["safetensors", "npz", "onnx"]


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(format, **tensors):
    path = f"model.{format}"
    tensors = {name: np.ascontiguousarray(each) for name, each in tensors.items()}
    if format == "onnx":
        return save_model(path, GRAPH, **tensors)
    save_file(tensors, path) if format == "safetensors" else np.savez_compressed(path, **tensors)
    return path


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_each_format_and_type_gives_the_bank_that_conv_takes(format, dtype):
    path = save(format, w=COLOUR.astype(dtype))
    weights = cl.kernel(f"{path}:w")
    assert weights.dtype == np.float64
    assert_array_equal(weights, EXPECTED)
    assert banks_in(Path(path).rename("upload")) == [("w", (4, 3, 2, 5), np.dtype(dtype).name)]


@pytest.mark.parametrize("format", FORMATS)
def test_only_banks_that_fit_a_picture_are_listed(format):
    others = {"deep": np.ones((4, 8, 3, 3)), "dense": np.ones((4, 4)), "bias": np.ones(4)}
    path = save(format, w=COLOUR, depthwise=COLOUR[:, :1], **others)
    assert {info.name for info in banks_in(path)} == {"w", "depthwise"}
    assert_array_equal(cl.kernel(f"{path}:depthwise"), COLOUR[:, 0])
    assert named_kernel(f"{path}:deep").channels == 8
    for unnamed in (path, f"{path}:", Path(path)):
        with pytest.raises(ValueError, match=r"fit a picture: w \(4, 3, 2, 5\), depthwise \(4, 1, 2, 5\)$"):
            cl.kernel(unnamed)
    with pytest.raises(ValueError, match="did you mean 'depthwise'"):
        cl.kernel(f"{path}:depthwize")
    with pytest.raises(ValueError, match=r"bias is \(4,\), but kernels have 2 to 4 axes"):
        cl.kernel(f"{path}:bias")


def test_an_npz_of_plain_kernels():
    path = save("npz", sobel=cl.kernel("sobel").astype(np.int8), box=cl.kernel("box"))
    assert [info.name for info in banks_in(path)] == ["sobel", "box"]
    assert named_kernel(f"{path}:sobel").is_gradient_pair


@pytest.mark.parametrize("order", ["HWCF", "hwio", "FHWC", "HWFC", "OIHW"])
def test_orders(order):
    letters = order.upper().replace("O", "F").replace("I", "C")
    path = save("npz", w=COLOUR.transpose(["FCHW".index(letter) for letter in letters]))
    assert_array_equal(cl.kernel(f"{path}:w", order=order), EXPECTED)
    assert len(banks_in(path, order)) == 1


def test_keras_weights_are_never_misread_without_a_word():
    path = save("npz", w=np.ones((3, 3, 3, 64)))
    with pytest.raises(ValueError, match="looks like Keras's"):
        cl.kernel(f"{path}:w")
    assert cl.kernel(f"{path}:w", order="FCHW").shape == (3, 3, 64, 3)
    with pytest.raises(ValueError, match="some do if the order is given as HWCF"):
        cl.kernel(save("npz", w=np.ones((7, 7, 3, 64))))
    with pytest.raises(ValueError, match=r"^order must be"):
        cl.kernel(f"{path}:w", order="NHWC")


@pytest.mark.parametrize("shape", [(3, 3, 64, 64), (1, 1, 3, 16), (5, 5, 1, 6)])
def test_every_usual_keras_layer_needs_an_order(shape):
    path = save("npz", first=np.ones((3, 3, 3, 64)), w=np.ones(shape))
    with pytest.raises(ValueError, match="looks like Keras's"):
        cl.kernel(f"{path}:w")
    with pytest.raises(ValueError, match="some do if the order is given as HWCF"):
        cl.kernel(path)
    assert (banks_in(path), banks_in(path, "HWCF")[0].name) == ([], "first")


@pytest.mark.parametrize("shape", [(1, 1, 31, 31), (1, 1, 1, 31), (1, 1, 3, 5), (3, 3, 5, 5), (64, 3, 16, 16)])
def test_usual_pytorch_layers_need_none(shape):
    assert named_kernel(save("npz", w=np.ones(shape)) + ":w").size == shape[2:]


def test_the_order_holds_for_a_bank_of_three_axes():
    path = save("npz", w=COLOUR[:, 0].transpose(1, 2, 0))
    assert_array_equal(cl.kernel(f"{path}:w", order="HWCF"), COLOUR[:, 0])
    assert_array_equal(cl.kernel(f"{path}:w"), COLOUR[:, 0].transpose(1, 2, 0))


@pytest.mark.parametrize("name", ["onnx::Conv_193", "conv/kernel:0", "/stem/0.weight", "größe 1"])
@pytest.mark.parametrize("file", ["m.safetensors", r"C:\nets\m.safetensors", "12:30.safetensors", "upload"])
def test_colons_and_slashes_on_both_sides(file, name, tmp_path):
    file = file if Path(file).name == file else str(tmp_path / "m.safetensors")  # on Windows, a real drive
    Path("C").touch()
    save_file({name: COLOUR}, file)
    assert_array_equal(cl.kernel(f"{file}:{name}"), EXPECTED)


def test_a_missing_model_is_named():
    with pytest.raises(FileNotFoundError, match=r"^C:\\nets\\m\.onnx: no such model file"):
        cl.kernel(r"C:\nets\m.onnx:onnx::Conv_1")


def test_a_layer_names_its_weights():
    assert_array_equal(cl.kernel(save("npz", **{"conv1.weight": COLOUR}) + ":conv1"), EXPECTED)
    assert_array_equal(cl.kernel(save_model("m.onnx", GRAPH, names=["/stem/Conv"], w=COLOUR) + ":/stem/Conv"), EXPECTED)


def test_a_convolution_names_weights_that_are_converted_on_their_way():
    nodes = "same = Identity(w) wide = Cast<to=1>(same) y = Conv(x, wide) q = DequantizeLinear(k, s) z = Conv(x, q)"
    weights = {"w": COLOUR.astype(np.float16), "k": COLOUR.astype(np.int8), "s": np.float32(1)}
    path = save_model("m.onnx", GRAPH.replace("y = Conv(x, w)", nodes), **weights)
    assert_array_equal(cl.kernel(f"{path}:y"), EXPECTED)
    with pytest.raises(ValueError, match="quantised"):
        cl.kernel(f"{path}:z")


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def as_torch_saves():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps(Trap()))
    return content.getvalue()


PICKLES = [pickle.dumps({"w": Trap()}, protocol) for protocol in range(6)] + [as_torch_saves()]


@pytest.mark.parametrize(
    ("name", "content"),
    [(f"m.{suffix}", b"1 2 3") for suffix in ("pt", "PTH", "bin", "ckpt", "pkl")]
    + [(name, content) for name in ("m.safetensors", "m.npz", "m.onnx", "m") for content in PICKLES],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_pickles_are_refused_by_name_and_by_content(name, content):
    Path(name).write_bytes(content)
    for read in (banks_in, cl.kernel, lambda name: cl.kernel(f"{name}:w")):
        with pytest.raises(ValueError, match=r"a pickle.*safetensors\.torch\.save_file"):
            read(name)
    assert not Path("sprung").exists()


def test_object_arrays_are_refused():
    np.savez("m.npz", w=np.array([[Trap()]]))
    for text in ("m.npz", "m.npz:w"):
        with pytest.raises(ValueError, match="a pickle"):
            cl.kernel(text)
    assert not Path("sprung").exists()


def test_a_safetensors_header_may_begin_as_a_pickle_does():
    for padding in range(700):
        save_file({"w": COLOUR}, "m.safetensors", {"note": "x" * padding})
        if Path("m.safetensors").read_bytes().startswith(b"\x80\x02"):
            return assert_array_equal(cl.kernel("m.safetensors:w"), EXPECTED)
    pytest.fail("no header had that length")


def test_a_compressed_npz_is_not_expanded_past_the_limit():
    np.savez_compressed("m.npz", w=np.zeros((26, 1, 1000, 1000), np.uint8))
    with zipfile.ZipFile("header.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("w.npy", b"\x93NUMPY\2\0\xff\xff\xff\x7f" + bytes(20_000_000))
    with zipfile.ZipFile("bzip.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("w.npy", bytes(100))
    tracemalloc.start()
    for name, message in (("m", "over the limit"), ("header", "header"), ("bzip", "compressed in a way")):
        with pytest.raises(ValueError, match=message):
            learned_kernel(f"{name}.npz", "w")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000


def test_external_data_is_read_only_when_asked_and_only_from_the_models_folder():
    Path("inside").mkdir()
    path = save_model("inside/m.onnx", GRAPH, external=True, w=COLOUR)
    assert [info.name for info in banks_in(path)] == ["w"]
    with pytest.raises(ValueError, match="in another file, which is not read here"):
        learned_kernel(path, "w")
    assert_array_equal(cl.kernel(f"{path}:w"), EXPECTED)

    outside = Path("inside/weights.data").rename("weights.d").absolute()
    with pytest.raises(ValueError, match="which is missing"):
        cl.kernel(f"{path}:w")
    Path("inside/weights.data").symlink_to(outside)
    Path("inside/up.onnx").write_bytes(Path(path).read_bytes().replace(b"weights.data", b"../weights.d"))
    for model in (path, "inside/up.onnx"):
        with pytest.raises(ValueError, match="leads out of the model's folder"):
            cl.kernel(f"{model}:w")


@pytest.mark.parametrize("format", FORMATS)
def test_a_damaged_file_gives_weights_or_a_message_with_its_name(format):
    path, random = Path(save(format, w=COLOUR)), np.random.default_rng(1)
    whole, messages = path.read_bytes(), []
    for trial in range(300):
        content = bytearray(whole[: trial * 7 % len(whole)] if trial < 40 else whole)
        if trial >= 40:
            content[random.integers(-100, 100)] = random.integers(256)
        path.write_bytes(content)
        try:
            banks_in(path)
            assert np.isfinite(learned_kernel(path, "w").weights).all()
        except ValueError as error:
            messages.append(str(error))
    assert len(messages) > 40
    assert all(message.startswith(f"{path}: ") for message in messages)


def test_weights_that_would_mislead_are_refused():
    with pytest.raises(ValueError, match="quantised"):
        cl.kernel(save("safetensors", w=COLOUR.astype(np.int8)) + ":w")
    with pytest.raises(ValueError, match="must be finite"):
        cl.kernel(save("npz", w=COLOUR * np.nan) + ":w")
    with pytest.raises(ValueError, match="over one channel"):
        cl.kernels.compose(save("npz", w=COLOUR) + ":w", "box")
    Path("m.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ValueError, match="git lfs pull"):
        cl.kernel("m.onnx:w")


def test_what_a_kernel_answers_to():
    assert (
        strongest_wave(cl.kernel("gabor:frequency=0.125,orientations=4")[2])
        == "stripes 8.0 pixels apart, at 90 degrees"
    )
    assert strongest_wave(cl.kernel("gabor:frequency=0.125,orientations=4")[1]).endswith("at 45 degrees")
    assert strongest_wave(np.ones((1, 3, 8))) == "flat areas"
    shares = [colour_share(np.array([[colour]], float)) for colour in [(2, 2, 2), (1, -1, 0), (1, 0, 0)]]
    assert shares == pytest.approx([0, 1, 2 / 3])


@pytest.mark.parametrize("order", ["FCHW", "HWCF", "FHWC"])
def test_the_order_holds_for_arrays_and_npy_files(order):
    stored = COLOUR.transpose(["FCHW".index(letter) for letter in order])
    np.save("w.npy", stored)
    for source in (stored, stored.tolist(), "w.npy"):
        assert_array_equal(cl.kernel(source, order=order), EXPECTED)
    assert_array_equal(cl.kernel(EXPECTED), EXPECTED)
    drawn, wanted = cl.plot_kernel(stored, order=order), cl.plot_kernel(EXPECTED)
    assert_array_equal(drawn.axes[0].images[0].get_array(), wanted.axes[0].images[0].get_array())


@pytest.mark.parametrize("source", [np.ones((3, 3)), np.ones((2, 1, 3, 3)), "sobel", "1 2"])
def test_a_wrong_order_is_always_refused(source):
    with pytest.raises(ValueError, match=r"^order must be"):
        cl.kernel(source, order="nonsense")


def test_an_onnx_convolution_has_one_order():
    graph = "(float[1,3,9,9] x) => (float[1] y) { k = Identity(w) y = Conv(x, k) }"
    save_model("m.onnx", graph, w=COLOUR.astype("f4"), other=COLOUR.transpose(2, 3, 1, 0))
    for name in ("w", "y"):
        assert_array_equal(cl.kernel(f"m.onnx:{name}", order="FCHW"), EXPECTED)
        with pytest.raises(ValueError, match="ONNX convolution, which is always FCHW; leave out order"):
            cl.kernel(f"m.onnx:{name}", order="HWCF")
    assert_array_equal(cl.kernel("m.onnx:other", order="HWCF"), EXPECTED)
    assert [info.name for info in banks_in("m.onnx", "HWCF")] == ["other"]


def test_masked_weights_are_refused():
    with pytest.raises(ValueError, match="masked"):
        cl.kernel(np.ma.masked_equal([1, 9, 1], 9))


def test_a_long_list_of_tensors_counts_the_rest():
    path = save("npz", **{f"w{number}": COLOUR for number in range(11)})
    with pytest.raises(ValueError, match=r"w7 \(4, 3, 2, 5\) and 3 more$"):
        cl.kernel(path)


def test_an_empty_tensor_is_no_kernel():
    assert banks_in(save("npz", w=COLOUR[:0])) == []


def test_zeros_respond_to_nothing():
    assert strongest_wave(np.zeros((3, 3))) == "nothing"
