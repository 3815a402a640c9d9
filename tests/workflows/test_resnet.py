"""A real network, timm's ResNet-18, against PyTorch. The weights are downloaded once."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import convlens as cl
from convlens.images.sample import sample_photo

REPOSITORY, FILE = "timm/resnet18.a1_in1k", "model.safetensors"
torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def weights_file():
    hub = pytest.importorskip("huggingface_hub")
    if isinstance(cached := hub.try_to_load_from_cache(REPOSITORY, FILE), str):
        return cached
    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(REPOSITORY, FILE), timeout=3)  # a download would try again and again
        return hub.hf_hub_download(REPOSITORY, FILE)
    except Exception as error:
        pytest.skip(f"{REPOSITORY} cannot be downloaded: {type(error).__name__}")


@pytest.fixture
def weights(weights_file):
    from safetensors.torch import load_file

    return load_file(weights_file)


@pytest.fixture
def photo(shell):
    pixels = cl.imread(sample_photo())[100:324, 140:364]
    cl.imwrite("photo.png", pixels)
    return torch.tensor(pixels / 255, dtype=torch.float32).permute(2, 0, 1)[None]


class ResNet18(torch.nn.Module):
    def __init__(self, weights):
        super().__init__()
        self.weights = weights

    def conv(self, x, name, norm, stride=1):
        kernels = self.weights[f"{name}.weight"]
        x = torch.conv2d(x, kernels, stride=stride, padding=kernels.shape[-1] // 2)
        parts = (self.weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        return torch.nn.functional.batch_norm(x, *parts)

    def features(self, x):
        x = torch.max_pool2d(self.conv(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for block in (f"layer{stage}.{place}" for stage in (1, 2, 3, 4) for place in (0, 1)):
            shrinks = f"{block}.downsample.0.weight" in self.weights
            inner = self.conv(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks).relu()
            skip = self.conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
            x = (self.conv(inner, f"{block}.conv2", f"{block}.bn2") + skip).relu()
        return x

    def forward(self, x):
        pooled = self.features(x).mean((2, 3))
        return torch.nn.functional.linear(pooled, self.weights["fc.weight"], self.weights["fc.bias"])


def test_the_first_layers_kernels(shell, weights_file, weights, photo):
    shell.ok(f"maps photo.png -k '{weights_file}:conv1.weight' --stride 2 --padding 3 -o maps.npy")
    kernels = weights["conv1.weight"].double()
    wanted = torch.conv2d(photo.double(), kernels, stride=2, padding=3)[0].permute(1, 2, 0)
    scale = kernels.abs().sum((1, 2, 3)).numpy()
    assert_allclose(np.load("maps.npy") / scale, wanted.numpy() / scale, atol=1e-5, rtol=0)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_deep_layers_of_its_export(shell, weights, photo):
    pytest.importorskip("onnxruntime")
    network = ResNet18(weights).eval()
    torch.onnx.export(network, (photo,), "resnet.onnx", dynamo=False)
    report = json.loads(shell.ok("net resnet.onnx --json"))
    last_relu = [each for each in report["layers"] if each["kind"] == "Relu"][-1]
    assert (last_relu["output"], last_relu["receptive_field"]) == ([7, 7, 512], [435, 435])
    assert report["multiply_adds"] == 1_814_073_344

    mean, std = (torch.tensor(each).view(3, 1, 1) for each in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    x = (photo - mean) / std
    for layer, wanted in ((last_relu, network.features(x)), (report["layers"][-1], network(x)[..., None, None])):
        shell.ok(f"maps photo.png --model resnet.onnx --layer {layer['name']} --mean imagenet --std imagenet -o a.npy")
        assert_allclose(np.load("a.npy"), wanted[0].permute(1, 2, 0), atol=2e-4)
