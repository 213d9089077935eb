"""Draws the results that `run.py` and `estimators.py` left in `build/`, as `docs/speed.svg`."""

import json
from pathlib import Path

import numpy as np
from matplotlib import rcParams
from matplotlib.figure import Figure

ROOT = Path(__file__).parents[1]
PANELS = {
    "10,000 rows": {"f32 10,000": "float32", "f64 10,000": "float64"},
    "One row, batch_size=1": {"f32 one": "float32", "f64 one": "float64"},
    "Export": {"export": "verify=False", "verified": "verified"},
}
BATCHES = ("One row", "100 rows", "10,000 rows")


def draw_workloads(figure, results):
    figure.suptitle("Against skl2onnx and onnxmltools")
    for axes, (title, series) in zip(figure.subplots(1, 3, sharey=True), PANELS.items(), strict=True):
        for (column, label), marker in zip(series.items(), "ox", strict=True):
            axes.plot([row[column] for row in results.values()], list(results), marker, label=label)
        axes.set(title=title, ylim=(len(results), -1))
        finish(axes)


def draw_estimators(figure, results):
    figure.suptitle("Every supported scikit-learn class against its own method")
    axes = figure.subplots()
    for label, ratios in zip(BATCHES, zip(*results.values(), strict=True), strict=True):
        axes.plot(sorted(ratios, reverse=True), np.linspace(0, 100, len(ratios)), label=label)
    axes.set(ylabel="% of cases at this ratio or above")
    finish(axes)


def finish(axes):
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="their time ÷ ours")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper right")


def main(path=ROOT / "docs" / "speed.svg"):
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "onnxctx", "font.size": 9})
    figure = Figure(figsize=(10, 10), layout="constrained")
    upper, lower = figure.subfigures(2, height_ratios=(3, 7))
    draw_estimators(upper, json.loads((ROOT / "build" / "estimators.json").read_text()))
    draw_workloads(lower, json.loads((ROOT / "build" / "workloads.json").read_text()))
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    main()
