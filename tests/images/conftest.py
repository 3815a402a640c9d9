import numpy as np
import pytest

from convlens.workflows.streaming import choice


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def noise():
    random = np.random.default_rng(7)

    def make(*shape, dtype="uint8"):
        if np.dtype(dtype).kind == "f":
            return random.standard_normal(shape).astype(dtype)
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    return make


@pytest.fixture(params=["whole", "in pieces"])
def either_way(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(choice, "MOST_PIXELS_WHOLE", 0)
