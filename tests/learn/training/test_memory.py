import pytest

from convlens.learn.training import memory
from convlens.networks import measure, network


@pytest.mark.parametrize(
    ("stack", "batch", "pictures", "advice"),
    [
        ("input 200, wide: dense 5000, dense 2", 1, 10, "layer wide has 200,005,000 parameters"),
        ("input 200, conv 64 1x1, gap, dense 2", 500, 500, "the maps of 500 pictures, so give a smaller batch"),
        ("input 200, dense 2", 1, 50_000, "the 50,000 pictures, so give fewer"),
    ],
)
def test_a_refusal_names_the_largest_part(monkeypatch, stack, batch, pictures, advice):
    monkeypatch.setattr(memory, "available", lambda: 10**9)
    with pytest.raises(ValueError, match=f"1.0 GB are free; .*{advice}"):
        memory.check_fits(measure(network(stack)), batch, pictures)


@pytest.mark.parametrize(("limit", "is_binding"), [("1000", True), ("max", False)])
def test_a_containers_limit_counts(monkeypatch, tmp_path, limit, is_binding):
    (tmp_path / "memory.max").write_text(f"{limit}\n")
    monkeypatch.setattr(memory, "_CGROUP_LIMITS", [tmp_path / "absent", tmp_path / "memory.max"])
    assert (memory.available() < 1000) == is_binding
