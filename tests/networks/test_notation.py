import re

import pytest

from convlens.networks import Layer, network

LAYERS = (
    Layer("1", "conv", 8, (3, 5), stride=(2, 2), padding=((1, 1), (2, 2)), bias=True, then=("relu",)),
    Layer("2", "maxpool", None, (2, 2), stride=(2, 2)),
    Layer("3", "dense", 10, bias=True),
)


@pytest.mark.parametrize(
    "text",
    [
        "conv 8 3x5 stride=2 pad=1,2, relu, maxpool 2, dense 10",
        "Conv 3 \u00d7 5 8 stride 2 padding = 1x2; ReLU; pool 2x2; flatten; FC 10;",
        "conv 8 3x5 pad=1,1,2,2 stride=2,2 -> relu -> maxpool 2 stride=2 -> linear 10 bias=yes",
        "# a net, small\r\nconv 8 3x5 stride=2 pad=1, 2\r\nrelu\r\n\r\nmaxpool 2  # halves\r\ndense 10\r\n",
    ],
)
def test_ways_to_type_one_stack(text):
    assert network(text).layers == LAYERS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_layers(tmp_path, encoding):
    path = tmp_path / "net.txt"
    path.write_text("input 28x20x3\nFirst: conv 3x3 same\n", encoding=encoding)
    found = network(str(path))
    assert (found.name, found.input) == ("net.txt", (28, 20, 3))
    assert (found.layers[0].name, found.layers[0].padding) == ("First", ("same", "same"))


@pytest.mark.parametrize(
    ("size", "shape"),
    [(None, (224, 224, 3)), ("64", (64, 64, 3)), ("64x48", (64, 48, 3)), ("64, 48, 1", (64, 48, 1))],
)
def test_input_size_keeps_the_channels_unless_given(size, shape):
    assert network("VGG-16", size).input == shape


def test_channels_first_is_refused_with_both_ways_out():
    with pytest.raises(ValueError, match="write 224x224x3, or '3x224 channels=224'"):
        network("vgg16", "3x224x224")
    assert network("vgg16", "3x224 channels=224").input == (3, 224, 224)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no layers found"),
        ("lenet", "did you mean 'lenet5'?"),
        ("gone.txt", "no network or file is named 'gone.txt'"),
        ("conv 3x3, cnov 3x3", "in 'cnov 3x3': 'cnov' is no kind of layer"),
        ("cnov 3x3", "did you mean 'conv'?"),
        ("conv 3", "as in 'conv 16 3x3'"),
        ("conv 3 8 3x3", "as in 'conv 16 3x3'"),
        ("conv 0 3x3", "the number of filters must be"),
        ("conv 3x3 stride=0", "stride must be"),
        ("conv 3x3 pad=-1", "pad must be"),
        ("conv 3x3 pad=1 same", "pad is given twice"),
        ("conv 3x3 bias=maybe", "bias must be yes or no"),
        ("conv 3x3 relu", "put a comma before 'relu'"),
        ("relu maxpool 2", "separate layers with commas"),
        ("maxpool 2 groups=2", "maxpool takes stride, pad, dilation, not 'groups'"),
        ("dense 3x3", "as in 'dense 10'"),
        ("conv 3x3, input 8", "the input comes first"),
        ("conv 3x3 connections=a", "as in 0+1/1+2"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        network(text)
