"""The table and the ROC plot, from whichever results there are."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score, roc_curve

from examples.faces.files import replacing
from examples.faces.metrics import ROWS

TITLES = {"eigenfaces": "eigenfaces", "gabor": "Gabor bank", "lbp": "high-dimensional LBP", "learned": "modern-face"}
SCORES = {"cosine": "cosine", "metric": "learned metric"}


def table(orl, lfw):
    """Markdown. ORL: mean and standard deviation over the splits. LFW: mean and standard error over the folds."""
    lines = ["| features | score | ORL error, % | LFW accuracy, % | LFW ROC area | setting chosen for LFW |"]
    lines.append("|---|---|---:|---:|---:|---|")
    for method in filter((orl | lfw).__contains__, TITLES):
        for row in ROWS:
            identified = orl_cells(orl[method], row) if method in orl else [""]
            verified = lfw_cells(lfw[method], row) if method in lfw else ["", "", ""]
            lines.append(f"| {' | '.join([TITLES[method], SCORES[row], *identified, *verified])} |")
    for dataset, results in {"ORL": orl, "LFW": lfw}.items():
        if result := results.get("learned"):
            epochs, times = result["epochs"] or "the default", ", ".join(f"{s:.0f}" for s in result["training_seconds"])
            lines.append(
                f"\n{TITLES['learned']} on {dataset}: {epochs} epochs, seed {result['seed']}, {times} s to train."
            )
    return "\n".join(lines) + "\n"


def orl_cells(result, row):
    errors = 100 * np.array(result["rows"][row]["errors"])
    return [f"{errors.mean():.1f} ± {errors.std(ddof=1):.1f}"]


def lfw_cells(result, row):
    accuracies = 100 * np.array(result["rows"][row]["accuracies"])
    error = accuracies.std(ddof=1) / np.sqrt(len(accuracies))
    area = roc_auc_score(np.ravel(result["same"]), np.ravel(result["rows"][row]["scores"]))
    return [f"{accuracies.mean():.1f} ± {error:.1f}", f"{area:.3f}", *result["rows"][row]["settings"]]


def plot_roc(lfw, path):
    figure = Figure(figsize=(6.4, 5.6), layout="constrained")
    axes = figure.subplots()
    for method, result in lfw.items():
        same, colour = np.ravel(result["same"]), f"C{list(TITLES).index(method)}"
        for row, style in zip(ROWS, ("--", "-"), strict=True):
            false, true, _ = roc_curve(same, np.ravel(result["rows"][row]["scores"]))
            axes.plot(false, true, style, color=colour, linewidth=1.3, label=f"{TITLES[method]}, {SCORES[row]}")
    axes.plot([0, 1], [0, 1], ":", color="grey", linewidth=1)
    axes.set(xlim=(0, 1), ylim=(0, 1), title=f"LFW: {len(same):,} pairs of people not seen in training")
    axes.set(xlabel="pairs of two people accepted", ylabel="pairs of one person accepted")
    axes.grid(alpha=0.25)
    axes.legend(loc="lower right", framealpha=1)
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=110)
