"""Every workload beside its peer, as the peer's time over ours. `run.py TEXT` runs those whose names hold TEXT."""

from timing import geometric_mean, race  # isort: skip

import json
import sys
import warnings
from pathlib import Path

import numpy as np

import building
import chart
import onnxctx
import peers
from workloads import WORKLOADS

COLUMNS = ("export", "verified", "f32 10,000", "f32 one", "f64 10,000", "f64 one")
RESULTS = Path(__file__).parents[1] / "build" / "benchmark.json"


def measure(workload, large):
    ratios = {}
    for dtype, label in ((np.float32, "f32"), (np.float64, "f64")):
        estimator, train, test = workload.fit(dtype, large)
        ours = onnxctx.to_onnx(estimator, train)
        check(ours, estimator, test)
        if dtype == np.float32:
            peer, plain, verified = race(
                lambda: peers.export(estimator, train),  # noqa: B023
                lambda: onnxctx.to_onnx(estimator, train, verify=False),  # noqa: B023
                lambda: onnxctx.to_onnx(estimator, train),  # noqa: B023
            )
            ratios |= {"export": peer / plain, "verified": peer / verified}
        sessions = [peers.session_of(model) for model in (peers.export(estimator, train), ours)]
        for rows, count in ((test, "10,000"), (test[:1], "one")):
            peer, own = race(*(runner(session, rows) for session in sessions), seconds=0.6, rounds=9)
            ratios[f"{label} {count}"] = peer / own
    return ratios


def runner(session, rows):
    inputs = peers.inputs_for(session, rows)
    return lambda: session.run(None, inputs)


def check(model, estimator, rows):
    """Our answers on all the timed rows. Near a tie, rounding may choose the other label."""
    session = peers.session_of(model)
    for output, got in zip(session.get_outputs(), runner(session, rows)(), strict=True):
        want = getattr(estimator, output.name)(rows)
        if want.dtype.kind == "f":
            single = any(array.dtype == np.float32 for array in (*peers.inputs_for(session, rows).values(), got, want))
            np.testing.assert_allclose(got, want, rtol=0, atol=(1e-5 if single else 1e-9) * np.abs(want).max())
        else:
            np.testing.assert_array_equal(got, want)


def targets(results, built):
    """Each measure, its figure and its target."""
    trees = {name: row for name, row in results.items() if WORKLOADS[name.rpartition(", ")[0]].trees}

    def over(rows, column, summary=geometric_mean):
        return summary([row[column] for row in rows.values()])

    return [
        ("Building by name, nine styles", built["by name"], 2),
        ("Building with `op` and `Value`, four styles", built["on Values"], 0.8),
        ("Export, all workloads", over(results, "export"), 4),
        ("Export, trees", over(trees, "export"), 10),
        ("Export with verification, trees", over(trees, "verified"), 3),
        ("Run, float32, 10,000 rows", over(results, "f32 10,000"), 3),
        ("Run, float32, one row", over(results, "f32 one"), 1.3),
        ("Run, float32, worst at 10,000 rows", over(results, "f32 10,000", min), 1),
        ("Run, float64, 10,000 rows", over(results, "f64 10,000"), 2),
        ("Run, float64, one row", over(results, "f64 one"), 1.1),
        ("Run, float64, worst at 10,000 rows", over(results, "f64 10,000", min), 0.5),
    ]


def main(only):
    warnings.simplefilter("ignore")
    print(f"| Workload | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    results = {}
    for name in (name for name in WORKLOADS if not only or any(text in name for text in only)):
        for large, size in enumerate(("small", "large")):
            row = results[f"{name}, {size}"] = measure(WORKLOADS[name], large)
            print(f"| {name}, {size} | {' | '.join(f'{row[column]:.2f}' for column in COLUMNS)} |", flush=True)
    if only:
        return
    built = building.ratios()
    print("\n| Measure | Ratio | Target |\n|---|--:|--:|")
    for name, figure, target in targets(results, built):
        print(f"| {name} | {figure:.2f} | {target}{'' if figure >= target else ' (missed)'} |")
    print("\nBuilding:", "; ".join(f"{style} {ratio:.2f}" for style, ratio in built.items()))
    RESULTS.parent.mkdir(exist_ok=True)
    RESULTS.write_text(json.dumps(results, indent=1))
    chart.draw(results, RESULTS.with_suffix(".svg"))


if __name__ == "__main__":
    main(sys.argv[1:])
