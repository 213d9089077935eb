"""Made-up loans for the tests of other libraries, and a comparison for answers beyond the usual methods."""

import warnings

import numpy as np
import pandas as pd
import pytest

import onnxctx
from agreement import assert_same, run

_rng, _COUNT, _FITTED = np.random.default_rng(0), 400, 300
_ALL = pd.DataFrame(
    {
        "age": _rng.integers(18, 70, _COUNT).astype(float),
        "amount": _rng.lognormal(1, 0.5, _COUNT),
        "ratio": _rng.normal(size=_COUNT),
        "job": _rng.choice(["clerk", "farmer", "nurse", "pilot"], _COUNT),
        "home": _rng.choice(["owner", "rent"], _COUNT),
    }
)
_RISK = (_ALL.amount - _ALL.age / 15 + _ALL.ratio + (_ALL.job == "pilot") + _rng.normal(size=_COUNT)).to_numpy()
_DIRTY = _ALL.copy()
_DIRTY.loc[::11, "amount"], _DIRTY.loc[::13, "job"], _DIRTY.loc[_FITTED + 1 :: 17, "job"] = np.nan, np.nan, "poet"

NUMERIC = ["age", "amount", "ratio"]
LOSS = np.exp(_RISK[:_FITTED] / 4)
BAD = (_RISK[:_FITTED] > 1).astype(int)
GRADE = np.array(["a", "b", "c"])[np.digitize(_RISK[:_FITTED], [-0.5, 1.5])]


def loans(kind="mixed"):
    """Rows to fit on, and new ones. The dirty ones have missing values, and among the new ones an unseen category."""
    X = {"mixed": _ALL, "dirty": _DIRTY, "numbers": _ALL[NUMERIC], "array": _ALL[NUMERIC].to_numpy()}[kind]
    return X[:_FITTED].copy(), X[_FITTED:].copy()


def assert_answers(estimator, sample, test, **functions):
    """Export each function of the estimator and the rows, and compare on `test`."""
    model = onnxctx.to_onnx(estimator, sample, methods=functions)
    got = run(model, test)
    for name, function in functions.items():
        with warnings.catch_warnings(action="ignore"):
            want = getattr(estimator, function)(test) if isinstance(function, str) else function(estimator, test)
        assert_same(got[name], np.asarray(want))
    return model


def assert_both_reject(answer, model, rows):
    with pytest.raises(Exception):  # noqa: B017  (each library has errors of its own)
        answer(rows)
    with pytest.raises(onnxctx.InputError):
        onnxctx.load(model).run(rows)
