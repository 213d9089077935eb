"""Exporters for ``sklearn.gaussian_process``."""

from typing import Any

import numpy as np
import scipy.linalg
from scipy.special import erf
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process._gpc import COEFS, LAMBDAS, _BinaryGaussianProcessClassifierLaplace

from onnxctx import Frame, UnsupportedError, Value, call, exports
from onnxctx.extend import Array, Chunked, affine, filled, once, size_of, take_label
from onnxctx.extend.links import both_classes, vector_if_single
from onnxctx_adapters.sklearn.delegation import delegates
from onnxctx_adapters.sklearn.metrics.composed import composed_kernel, kernel_diagonal
from onnxctx_adapters.sklearn.metrics.pairwise import squared_norms

# Past this, multiplying by the inverse of a triangular factor loses digits that solving with the factor keeps.
_LARGEST_CONDITION = 100.0


delegates(GaussianProcessClassifier, "base_estimator_", ["predict"], prepare=lambda _, x: x.as_array())


@exports(GaussianProcessRegressor, "predict")
def _posterior(process: Any, x: Frame, *, return_std: bool = False, return_cov: bool = False) -> Any:
    if return_cov:
        raise UnsupportedError("return_cov gives a number for each pair of rows, not for each row. Use return_std.")
    mean = once(x, (_posterior_mean, id(process), x), lambda: _posterior_mean(process, x))
    return (mean, vector_if_single(np.sqrt(_posterior_variances(process, x)))) if return_std else mean


def _posterior_variances(process: GaussianProcessRegressor, x: Frame) -> Value:
    """The variance of each row's prediction, with a column for each target."""
    if not hasattr(process, "X_train_"):
        prior = 1.0 if process.kernel is None else kernel_diagonal(process.kernel, x.astype(float).dense())
        return filled(x.like, [size_of(x.like), process.n_targets or 1], prior)
    x.note_weights(process.L_)
    x.note_cancellation()  # Near a training row, the variance is the difference of two nearly equal numbers.
    kernel = composed_kernel(process.kernel_, process.X_train_)
    whitening = scipy.linalg.solve_triangular(process.L_, np.eye(len(process.L_)), lower=True).T

    def variance(rows: Value) -> Value:
        matrix = kernel.formula(rows)
        solved = matrix @ whitening
        if abs(whitening).max() * abs(process.L_).max() > _LARGEST_CONDITION:  # One step of iterative refinement.
            solved = solved + (matrix - solved @ process.L_.T) @ whitening
        return kernel_diagonal(process.kernel_, rows.astype(float)) - squared_norms(solved)

    scales: Array = np.ravel(process._y_train_std) ** 2
    return np.maximum(Chunked(variance, kernel.cells)(x), 0) * scales


def _posterior_mean(process: GaussianProcessRegressor, x: Frame) -> Value:
    if not hasattr(process, "X_train_"):  # An unfitted process predicts from its prior.
        mean = filled(x.like, [size_of(x.like), process.n_targets or 1], 0.0)
    else:
        x.note_weights(process.alpha_)
        weights = process.alpha_.reshape(len(process.alpha_), -1) * process._y_train_std
        mean = composed_kernel(process.kernel_, process.X_train_).dot(weights, process._y_train_mean)(x)
    return vector_if_single(mean)


@exports(GaussianProcessClassifier, "predict_proba")
def _probabilities(process: GaussianProcessClassifier, x: Frame) -> Value:
    if process.n_classes_ > 2 and process.multi_class == "one_vs_one":
        raise UnsupportedError(
            "multi_class='one_vs_one' gives no probabilities. Use 'one_vs_rest', or pass methods=['predict']."
        )
    return call(process.base_estimator_, "predict_proba", x.as_array())


@exports(_BinaryGaussianProcessClassifierLaplace, "predict")
def _binary_label(process: Any, x: Frame) -> Value:
    x.note_weights(process.pi_)
    latent = composed_kernel(process.kernel_, process.X_train_).dot(process.y_train_ - process.pi_)
    return take_label(process.classes_, latent(x))


@exports(_BinaryGaussianProcessClassifierLaplace, "predict_proba")
def _binary_probabilities(process: Any, x: Frame) -> Value:
    x.note_weights(process.pi_, process.L_)
    kernel = composed_kernel(process.kernel_, process.X_train_)
    whitening = scipy.linalg.solve_triangular(process.L_, np.diag(process.W_sr_), lower=True).T

    def moments(rows: Value) -> tuple[Value, Value]:
        matrix = kernel.formula(rows)
        variance = kernel_diagonal(process.kernel_, rows.astype(float)) - squared_norms(matrix @ whitening)
        return affine(matrix, (process.y_train_ - process.pi_)[:, None]), variance

    mean, variance = Chunked(moments, kernel.cells)(x)
    # scikit-learn approximates the logistic function by error functions, whose Gaussian averages have a closed form.
    averages = erf(mean * LAMBDAS.T / np.sqrt(1 + variance * (2 * LAMBDAS.T**2)))
    return both_classes(affine(averages, COEFS[:, 0] / 2, COEFS.sum() / 2))
