"""Exporters for ``SparseCoder`` and the dictionary learners."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.decomposition import DictionaryLearning, MiniBatchDictionaryLearning, SparseCoder

from onnxctx import Frame, Value, exports
from onnxctx.extend import Array, by_row_chunks
from onnxctx_adapters.sklearn.decomposition.coding.descent import lasso_by_descent
from onnxctx_adapters.sklearn.decomposition.coding.greedy import least_angle, matching_pursuit

_WORKING_CELLS = 1 << 19  # This is the size of the largest array that a solver may use.


@exports((SparseCoder, DictionaryLearning, MiniBatchDictionaryLearning), "transform")
def _encode(coder: Any, x: Frame) -> Value:
    atoms = _atoms(coder)
    x.note_weights(atoms)
    x, atoms = x.floats(), atoms if atoms.dtype == np.float32 else atoms.astype(float)
    if coder.transform_algorithm == "threshold":
        overlaps, penalty = x.project(atoms.T).dense(), _penalty(coder)
        codes = overlaps - (np.minimum(overlaps, penalty) if coder.positive_code else overlaps.clip(-penalty, penalty))
    else:
        codes = _solved(coder, x, atoms)
    return np.hstack([np.maximum(codes, 0), np.maximum(-codes, 0)]).astype(float) if coder.split_sign else codes


@exports((SparseCoder, DictionaryLearning, MiniBatchDictionaryLearning), "inverse_transform")
def _decode(coder: Any, x: Frame) -> Frame:
    atoms = _atoms(coder)
    return x.project(np.vstack([atoms, -atoms]) if coder.split_sign else atoms)


def _atoms(coder: Any) -> Array:
    return np.asarray(coder.dictionary if isinstance(coder, SparseCoder) else coder.components_)


def _penalty(coder: Any) -> float:
    return float(getattr(coder, "alpha", 1.0) if coder.transform_alpha is None else coder.transform_alpha)


def _solved(coder: Any, x: Frame, atoms: Array) -> Value:
    """Run the solver in float64, so that it adds no rounding error to that of a float32 estimator."""
    algorithm, count, sweeps = coder.transform_algorithm, len(atoms), coder.transform_max_iter
    gram, weights = (atoms @ atoms.T).astype(x.dtype).astype(float), atoms.T.astype(float)
    most = coder.transform_n_nonzero_coefs or int(min(max(x.width / 10, 1), count))
    lasso = {"penalty": _penalty(coder), "positive": coder.positive_code}

    def solve(rows: Value) -> Value:
        overlaps = rows @ weights
        if algorithm == "omp":
            return matching_pursuit(gram, overlaps, most, float(np.finfo(x.dtype).eps))
        if algorithm == "lasso_cd":
            return lasso_by_descent(gram, overlaps, (rows * rows).sum(axis=1), sweeps, **lasso)
        path = partial(least_angle, gram, overlaps, x.width, np.finfo(np.result_type(x.dtype, atoms.dtype)).precision)
        return path(most) if algorithm == "lars" else path(sweeps, **lasso)

    depth = {"lasso_cd": 1, "lasso_lars": 2 * min(count, x.width)}.get(algorithm, most)
    codes = by_row_chunks(solve, x.dense().astype(float), rows=max(_WORKING_CELLS // (count * depth), 1))
    return codes.astype(x.dtype if algorithm == "omp" else atoms.dtype)
