"""Every workload beside its peer, as the peer's time over ours. `run.py TEXT` runs those whose names hold TEXT."""

from timing import geometric_mean, race  # isort: skip

import json
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import onnxctx
import peers
from workloads import WORKLOADS

COLUMNS = ("f32 10,000", "f64 10,000", "f32 one", "f64 one", "export", "verified")
RESULTS = Path(__file__).parents[1] / "build" / "workloads.json"


def measure(workload, large):
    """The ratio for each column, and the seconds that verification adds to an export."""
    figures = {}
    for dtype, label in ((np.float32, "f32"), (np.float64, "f64")):
        estimator, train, test = workload.fit(dtype, large)
        unverified = partial(onnxctx.to_onnx, estimator, train, verify=False)
        if dtype == np.float32:
            rivals = partial(peers.export, estimator, train), unverified, partial(onnxctx.to_onnx, estimator, train)
            peer, plain, verified = race(*rivals)
            figures |= {"export": peer / plain, "verified": peer / verified, "verification": verified - plain}
        theirs = peers.session_of(peers.export(estimator, train))
        for rows, count, batch_size in ((test, "10,000", None), (test[:1], "one", 1)):
            ours = peers.session_of(unverified(batch_size=batch_size))
            check(ours, estimator, rows)
            peer, own = race(runner(theirs, rows), runner(ours, rows), seconds=0.4, rounds=9)
            figures[f"{label} {count}"] = peer / own
    return figures


def runner(session, rows):
    inputs = peers.inputs_for(session, rows)
    return lambda: session.run(None, inputs)


def check(session, estimator, rows):
    """Our answers on all the timed rows. Near a tie, rounding may choose the other label."""
    for output, got in zip(session.get_outputs(), runner(session, rows)(), strict=True):
        want = getattr(estimator, output.name)(rows)
        if want.dtype.kind == "f":
            single = any(array.dtype == np.float32 for array in (*peers.inputs_for(session, rows).values(), got, want))
            np.testing.assert_allclose(got, want, rtol=0, atol=(1e-5 if single else 1e-9) * np.abs(want).max())
        else:
            np.testing.assert_array_equal(got, want)


def summarize(results):
    workloads = {name: WORKLOADS[name.rpartition(", ")[0]] for name in results}
    summaries = {
        "Geometric mean": (geometric_mean, list(results)),
        "The same without polynomial + ridge": (geometric_mean, [name for name in results if "polynomial" not in name]),
        "The same for the trees alone": (geometric_mean, [name for name in results if workloads[name].trees]),
        "Worst": (min, list(results)),
    }
    for label, (summary, names) in summaries.items():
        print_row(f"**{label}**", {column: summary([results[name][column] for name in names]) for column in COLUMNS})
    least, median, most = np.quantile([row["verification"] for row in results.values()], [0, 0.5, 1])
    print(f"\nVerification takes {least:.2f} to {most:.2f} s, and {median:.2f} s in the median.")


def print_row(name, figures):
    print(f"| {name} | {' | '.join(f'{figures[column]:.2f}' for column in COLUMNS)} |", flush=True)


def main(only):
    warnings.simplefilter("ignore")
    print(f"| Workload | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    results = {}
    for name in (name for name in WORKLOADS if not only or any(text in name for text in only)):
        for large, size in enumerate(("small", "large")):
            row = results[f"{name}, {size}"] = measure(WORKLOADS[name], large)
            print_row(f"{name}, {size}", row)
    if not only:
        summarize(results)
        RESULTS.parent.mkdir(exist_ok=True)
        RESULTS.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main(sys.argv[1:])
