"""The exporter for ``IterativeImputer``."""

from typing import Any

import numpy as np
from sklearn.impute._iterative import IterativeImputer  # Its public name needs a global opt-in.

from onnxctx import Frame, UnsupportedError, Value, call, exports
from onnxctx.extend import amend_cells, require_all
from onnxctx_adapters.sklearn.impute.simple import with_indicator


@exports(IterativeImputer, "transform")
def _impute_in_rounds(imputer: IterativeImputer, x: Frame) -> Frame:
    if imputer.sample_posterior:
        raise UnsupportedError(
            "with sample_posterior=True it draws new random values at each call. Fit with sample_posterior=False."
        )
    x = x.floats()
    filled = call(imputer.initial_imputer_, "transform", x).dense()
    gaps = x.is_missing(imputer.missing_values).dense()
    gaps = gaps & ~imputer._is_empty_feature if imputer.keep_empty_features else gaps[:, ~imputer._is_empty_feature]
    # If every value of the batch is missing, scikit-learn keeps the initial fills.
    if x.flags_rows and imputer.imputation_sequence_:
        require_all(~gaps.all(axis=1), "all values are missing, and the answer then depends on the batch", limit=True)
    else:
        gaps = gaps & ~gaps.all()
    for step in imputer.imputation_sequence_:
        filled = _guess_again(imputer, step, filled, gaps[:, step.feat_idx])
    return with_indicator(imputer, x, Frame.of(filled))


def _guess_again(imputer: IterativeImputer, step: Any, filled: Value, gaps: Value) -> Value:
    """Predict one column's missing values from the other columns. The estimator is given only the rows that need it."""
    low, high = imputer._min_value[step.feat_idx], imputer._max_value[step.feat_idx]

    def guesses(rows: Value, _: Value) -> Value:
        guessed = call(step.estimator, "predict", filled[rows][:, step.neighbor_feat_idx]).ravel()
        return np.clip(guessed, None if low == -np.inf else low, None if high == np.inf else high)

    return amend_cells(filled, gaps[:, None], guesses, start=int(step.feat_idx))
