"""`convlens filter` on a 4K JPEG, as a whole process, beside ImageMagick and the `vips` command."""

import contextlib
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from matplotlib import cbook
from PIL import Image

import convlens as cl


def _commands(spec, kernel):
    """Each writes quality 95 without chroma subsampling, as convlens does."""
    rows = [" ".join(f"{weight:.9f}" for weight in row) for row in kernel]
    Path("kernel.mat").write_text("\n".join([f"{kernel.shape[1]} {kernel.shape[0]} 1 0", *rows]))
    gaussian, saved = spec.startswith("gaussian"), "out.jpg[Q=95,subsample-mode=off]"
    yield (
        "convlens",
        [str(Path(sys.executable).with_name("convlens")), "filter", "in.jpg", "-k", spec, "-o", "out.jpg"],
    )
    if magick := shutil.which("magick") or shutil.which("convert"):
        custom = ["-morphology", "Correlate", f"{kernel.shape[1]}x{kernel.shape[0]}: " + " ".join(rows)]
        step = ["-blur", f"{len(kernel) // 2}x2"] if gaussian else custom
        yield "ImageMagick", [magick, "in.jpg", *step, "-quality", "95", "-sampling-factor", "1x1", "out.jpg"]
    if shutil.which("vips"):
        whole = np.array_equal(kernel, kernel.round())
        step = (
            ["gaussblur", "in.jpg", saved, "2", "--min-ampl", "0.005"]
            if gaussian
            else ["conv", "in.jpg", saved, "kernel.mat"]
        )
        yield "vips", ["vips", *step, "--precision", "integer" if whole or gaussian else "float"]


def run(rounds):
    print("| kernel | command | seconds | times convlens's | mean error, grey levels |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        photo = Image.open(cbook.get_sample_data("grace_hopper.jpg"))
        Image.fromarray(np.tile(np.asarray(photo), (4, 8, 1))[:2160, :3840]).save("in.jpg", quality=92)
        for spec in ("sharpen", "gaussian:sigma=2", "disk:radius=5"):
            kernel = cl.kernel(spec)
            exact = cl.filter2d(cl.imread("in.jpg"), kernel).clip(0, 255)
            commands, times, errors = dict(_commands(spec, kernel)), {}, {}
            for _ in range(2 * rounds + 1):
                for name, command in commands.items():
                    Path("out.jpg").unlink(missing_ok=True)
                    start = time.perf_counter()
                    subprocess.run(command, check=True, capture_output=True)
                    times.setdefault(name, []).append(time.perf_counter() - start)
                    if name not in errors:
                        errors[name] = np.abs(cl.imread("out.jpg") - exact).mean()
            for name in commands:
                assert errors[name] < 1.5 * errors["convlens"] + 0.5, f"{name} gave another picture"
                seconds, own = statistics.median(times[name]), statistics.median(times["convlens"])
                print(f"| {spec} | {name} | {seconds:.2f} | {seconds / own:.2f} | {errors[name]:.2f} |", flush=True)
