"""Time against kernel size on a 4K image, beside the peers, as a plot."""

from benchmarks import timing
from benchmarks.cases import UHD, Case

TAPS = (3, 5, 7, 9, 11, 15, 21, 31, 45, 63, 95, 127)


def run(peers, rounds, output):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.2), layout="constrained")
    colours = {name: f"C{n}" for n, name in enumerate(timing.libraries.PEERS)}
    for axes, kernel in zip(figure.subplots(1, 2, sharey=True), ("dense", "gaussian"), strict=True):
        curves = {}
        for taps in TAPS:
            own, others = timing.race(Case("", "filter", UHD, taps, kernel=kernel), peers, rounds)
            for each in (own, *others):
                if each.right:
                    curves.setdefault(each.library, {}).setdefault(taps, each.seconds * 1e3)
            ratio = f"{others[0].seconds / own.seconds:.2f}x {others[0].library}" if others else ""
            print(f"{kernel} {taps}x{taps}: {own.way} {own.seconds * 1e3:.1f} ms {ratio}")
        for library, curve in curves.items():
            style = {"color": colours[library]} if library in colours else {"color": "black", "linewidth": 2.5}
            axes.loglog(list(curve), list(curve.values()), marker="o", markersize=3.5, label=library, **style)
        axes.set(title="Gaussian" if kernel == "gaussian" else "Dense random weights", xlabel="kernel side, pixels")
        axes.set_xticks(TAPS, map(str, TAPS))
        axes.set_xticks([], minor=True)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("ms for a 4K float32 image (lower is faster)")
    figure.legend(*figure.axes[1].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(output, dpi=100)
