"""Draws the ratios of `run.py`."""

from matplotlib import rcParams
from matplotlib.figure import Figure

PANELS = {
    "Export": {"export": "verify=False", "verified": "verified"},
    "Run, 10,000 rows": {"f32 10,000": "float32", "f64 10,000": "float64"},
    "Run, one row": {"f32 one": "float32", "f64 one": "float64"},
}


def draw(results, path):
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "onnxctx", "font.size": 9})
    figure = Figure(figsize=(10, 7), layout="constrained")
    for axes, (title, series) in zip(figure.subplots(1, 3, sharey=True), PANELS.items(), strict=True):
        for (column, label), marker in zip(series.items(), "ox", strict=True):
            axes.plot([row[column] for row in results.values()], list(results), marker, label=label)
        axes.axvline(1, color="black", linewidth=1)
        axes.set(title=title, xscale="log", xlabel="peer's time ÷ ours", ylim=(len(results), -1))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.grid(alpha=0.3)
        axes.legend(loc="upper right")
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
