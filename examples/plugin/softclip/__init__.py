"""A transformer that knows nothing of ONNX. Its loop over single numbers cannot be traced."""

import math

import numpy as np


class SoftClip:
    def fit(self, X, y=None):
        self.limit_ = np.nanmax(np.abs(X), axis=0)
        return self

    def transform(self, X):
        rows = [[limit * math.tanh(value / limit) for value, limit in zip(row, self.limit_, strict=True)] for row in X]
        return np.array(rows, dtype=X.dtype)
