"""The exporter for ``KNNImputer``."""

from functools import partial

import numpy as np
from sklearn.impute import KNNImputer

from onnxctx import Frame, UnsupportedError, Value, exports
from onnxctx.extend import Chunked, amend_cells, amend_rows, take
from onnxctx_adapters.sklearn.impute.simple import with_indicator
from onnxctx_adapters.sklearn.metrics.distances import distances
from onnxctx_adapters.sklearn.metrics.screening import smallest
from onnxctx_adapters.sklearn.neighbors.voting import neighbour_weights


@exports(KNNImputer, "transform")
def _impute(imputer: KNNImputer, x: Frame) -> Frame:
    if callable(imputer.weights):
        raise UnsupportedError("weights given as a function have no ONNX form here. Use 'uniform' or 'distance'.")
    x, valid = x.floats(), imputer._valid_mask
    x.note_weights(imputer._fit_X)
    x.note_cancellation()
    gaps = x.is_missing(imputer.missing_values).dense()
    matrix = np.where(gaps, np.nan, x.dense())
    filled = amend_rows(matrix, ~gaps.any(axis=1), partial(_from_donors(imputer), shortcut=False), matrix)
    filled = np.where(valid, filled, 0) if imputer.keep_empty_features else filled[:, valid]
    return with_indicator(imputer, x, Frame.of(filled))


def _from_donors(imputer: KNNImputer) -> Chunked:
    """Fill each missing value from the nearest fitted rows that have that column.

    If none of them has an observed column in common with the input row, the column's mean is used.
    """
    absent = imputer._mask_fit_X
    metric = distances(np.where(absent, np.nan, imputer._fit_X), imputer.metric)
    donors, barred = np.where(absent, 0, imputer._fit_X).T.astype(float), np.where(absent, np.inf, 0).T
    means = donors.sum(axis=1) / np.maximum((~absent).sum(axis=0), 1)

    def fills(x: Value, row: Value, column: Value) -> Value:
        lengths = metric.formula(x)
        lengths = take(np.where(np.isnan(lengths), np.inf, lengths), row, axis=0) + take(barred, column, axis=0)
        lengths, positions = smallest(lengths, min(imputer.n_neighbors, len(absent)))
        weights = neighbour_weights(lengths, imputer.weights)
        weights = (lengths < np.inf).astype(float) if weights is None else weights
        values, total = take(donors, column[:, None] * len(absent) + positions), weights.sum(axis=1)
        return np.where(total > 0, (values * weights).sum(axis=1) / total, take(means, column))

    return Chunked(lambda x: amend_cells(x, np.isnan(x), partial(fills, x)), metric.cells)
