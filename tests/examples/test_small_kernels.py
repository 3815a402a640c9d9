import numpy as np
from idx_files import write_idx

from examples import small_kernels


def test_each_block_gets_its_row(tmp_path, capsys):
    labels = np.arange(20, dtype=np.uint8) % 2
    images = np.random.default_rng(0).integers(100, size=(20, 28, 28), dtype=np.uint8) + 150 * labels[:, None, None]
    for part in ("train", "t10k"):
        write_idx(tmp_path / f"{part}-images-idx3-ubyte.gz", images)
        write_idx(tmp_path / f"{part}-labels-idx1-ubyte.gz", labels)
    small_kernels.main([str(tmp_path), "--seeds", "1", "--epochs", "20"])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    assert [(row[0], row[2]) for row in rows] == [(name, "0.00%") for name in small_kernels.BLOCKS]
    assert [row[3] for row in rows] == ["7,442", "5,698", "5,666"]
