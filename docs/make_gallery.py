"""Remake the pictures and the catalogue's table in docs/kernels.md: python docs/make_gallery.py"""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import convlens as cl
from convlens.kernels import CATALOGUE, named_kernel

DOCS = Path(__file__).parent
ACROSS = 6
WEBP = {"quality": 80, "method": 6}


def gallery() -> Figure:
    """Each entry at its defaults on the sample photo, with its weights in the corner."""
    photo = cl.imread(cl.sample_photo(), gray=True)
    face = np.s_[105:345, 140:380]
    down = -(-len(CATALOGUE) // ACROSS)
    figure = Figure((2.05 * ACROSS, 2.3 * down), dpi=125, layout="constrained")
    for place, entry in enumerate(CATALOGUE.values(), 1):
        kernel = named_kernel(entry.name)
        member = place % len(kernel.bank)  # varied, since the gradient pairs look alike
        weights = kernel.bank[member]
        result = cl.filter2d(photo, weights)[face]
        limit = np.abs(np.quantile(result, [0.005, 0.995])).max()
        colours, low, high = ("gray", 0, 1) if abs(weights.sum() - 1) <= 0.01 else ("RdBu_r", -limit, limit)
        axes = figure.add_subplot(down, ACROSS, place, xticks=[], yticks=[])
        axes.imshow(result, colours, vmin=low, vmax=high)
        axes.spines[:].set_color("#c5cbd3")
        axes.set_title(entry.name, loc="left", size=11, weight="bold", pad=4)
        facts = "{} \N{MULTIPLICATION SIGN} {}".format(*weights.shape)
        if len(kernel.bank) > 1:
            facts = f"{kernel.members[member]}, {facts}"
        axes.set_title(facts, loc="right", size=8, color="#66707c", pad=4)
        corner = axes.inset_axes((0.025, 0.025, 0.28, 0.28), xticks=[], yticks=[], anchor="SW")
        reach = 1.3 * np.abs(weights).max()
        corner.imshow(weights, "RdBu_r", vmin=-reach, vmax=reach, interpolation="nearest")
        corner.spines[:].set_color("#66707c")
    return figure


def table() -> str:
    lines = ["| name | shape | parameters | what it does |", "|---|---|---|---|"]
    for entry in CATALOGUE.values():
        parameters = f"`{entry.parameters}`" if entry.defaults else ""
        lines.append(f"| `{entry.name}` | {entry.make().shape} | {parameters} | {entry.summary} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    gallery().savefig(DOCS / "images" / "gallery.webp", pil_kwargs=WEBP)
    cl.plot_kernel("sobel:x").savefig(DOCS / "images" / "kernel.webp", pil_kwargs=WEBP)
    page = DOCS / "kernels.md"
    text = re.sub(r"(?m)^\| name \| shape \|.*\n(\|.*\n)*", table(), page.read_text("utf-8"))
    page.write_text(text, "utf-8")
