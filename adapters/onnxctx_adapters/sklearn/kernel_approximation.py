"""Exporters for ``sklearn.kernel_approximation``."""

import copy
import math
from functools import reduce
from typing import Any

import numpy as np
from sklearn.kernel_approximation import (
    AdditiveChi2Sampler,
    Nystroem,
    PolynomialCountSketch,
    RBFSampler,
    SkewedChi2Sampler,
)

from onnxctx import Frame, UnsupportedError, Value, exports, op
from onnxctx.extend import Array, Chunked, affine, require_all
from onnxctx_adapters.sklearn.metrics.kernels import kernel_product
from onnxctx_adapters.sklearn.metrics.pairwise import result_dtype

_INTERVALS = {1: 0.8, 2: 0.5, 3: 0.4}

# Up to this size a matrix product is quicker than the DFT operator, and its matrix takes at most 8 MB.
_FEW_COMPONENTS = 1024


@exports(RBFSampler, "transform")
def _cosine_features(sampler: Any, x: Frame) -> Value:
    phases = x.project(sampler.random_weights_, sampler.random_offset_).dense()
    return np.cos(phases) * math.sqrt(2 / sampler.n_components)


@exports(SkewedChi2Sampler, "transform")
def _skewed_features(sampler: SkewedChi2Sampler, x: Frame) -> Value:
    shifted = x.floats().dense() + float(sampler.skewedness)
    require_all(shifted > 0, "SkewedChi2Sampler got a value at or below -skewedness")
    return _cosine_features(sampler, Frame.of(np.log(shifted)))


@exports(AdditiveChi2Sampler, "transform")
def _additive_features(sampler: AdditiveChi2Sampler, x: Frame) -> Frame:
    interval = float(sampler.sample_interval or _INTERVALS.get(sampler.sample_steps, 0))
    if not interval:
        raise UnsupportedError("more than 3 sample_steps need a sample_interval. Set one.")
    whole = x.dtype.kind in "iub" and not x.sparse
    if whole and x.dtype not in (np.int32, np.int64):
        raise UnsupportedError(f"scikit-learn writes its features into an array of {x.dtype}. Give it floats.")
    x = x.floats()
    require_all(x.map(lambda values: np.minimum(values, 0)).row_sums() == 0, "AdditiveChi2Sampler got a negative value")

    def wave(function: Any, j: int) -> Frame:
        height = 2 * interval / math.cosh(math.pi * j * interval)
        return x.map(lambda v: np.sqrt(v * height) * function(np.log(np.where(v == 0, 1, v)) * (j * interval)))

    waves = [wave(function, j) for j in range(1, sampler.sample_steps) for function in (np.cos, np.sin)]
    features = Frame.concat([x.map(lambda values: np.sqrt(values * interval)), *waves])
    return features.astype(np.int64) if whole else features  # scikit-learn keeps the input's dtype.


@exports(Nystroem, "transform")
def _landmark_features(nystroem: Nystroem, x: Frame) -> Value:
    twin = copy.copy(nystroem)
    twin.kernel_params = dict(nystroem.kernel_params or {})  # _get_kernel_params writes into this.
    features = kernel_product(x, twin.components_, twin.kernel, twin._get_kernel_params(), twin.normalization_.T)
    return features.astype(result_dtype(x, twin.components_, twin.normalization_))


@exports(PolynomialCountSketch, "transform")
def _tensor_sketch(sketch: PolynomialCountSketch, x: Frame) -> Frame | Value:
    """The circular convolution of ``degree`` count sketches."""
    count, degree = sketch.n_components, sketch.degree
    hashes = np.zeros((x.width + 1, degree, count))
    hashes[np.arange(sketch.bitHash_.shape[1]), np.arange(degree)[:, None], sketch.indexHash_] = sketch.bitHash_
    hashes *= np.sqrt([*[sketch.gamma] * x.width, sketch.coef0])[:, None, None]
    x = x.astype(np.float64)
    if degree > 1:
        x.note_cancellation()  # Its FFT rounds each column in proportion to the largest in the row.
    if degree > 1 and count <= _FEW_COMPONENTS and not x.sparse:
        return _convolved_by_products(x, hashes)
    sketches = x.project(hashes[:-1].reshape(x.width, -1), hashes[-1].ravel())
    return sketches if degree == 1 else _convolved_by_dft(sketches, degree, count)


def _convolved_by_products(x: Frame, hashes: Array) -> Value:
    """The Fourier transform is linear, so it is applied to the hashes in advance, and its inverse is a matrix."""
    spectra, count = np.fft.rfft(hashes).transpose(1, 0, 2), hashes.shape[2]
    units = np.eye(spectra.shape[2])

    def convolved(rows: Value) -> Value:
        factors = ([affine(rows, part[:-1], part[-1]) for part in (own.real, own.imag)] for own in spectra)
        return affine(np.hstack(reduce(_complex_product, factors)), np.fft.irfft(np.vstack([units, 1j * units]), count))

    return Chunked(convolved, 4 * count)(x)


def _convolved_by_dft(sketches: Frame, degree: int, count: int) -> Value:
    """DFT has full precision only if its length is a power of two, so we pad the sketches and wrap the result."""
    length = 1 << (degree * count - 1).bit_length()

    def convolved(rows: Value) -> Value:
        padded = op.Pad(rows.reshape(-1, degree, count, 1), [0, 0, 0, 0, 0, 0, length - count, 0])
        spectra = op.DFT(padded).declared([None, degree, length, 2])
        factors = ([spectra[:, k, :, 0], spectra[:, k, :, 1]] for k in range(degree))
        product = np.stack(reduce(_complex_product, factors), axis=-1)
        signal = op.DFT(product, inverse=1).declared([None, length, 2])[:, : degree * count, 0]
        return signal.reshape(-1, degree, count).sum(axis=1)

    sketches.ctx.check_opset_version(20, "PolynomialCountSketch")
    return Chunked(convolved, 2 * degree * length, needs_rows=True)(sketches, shortcut=False)


def _complex_product(a: list[Value], b: list[Value]) -> list[Value]:
    """Each number is a pair of its real and imaginary parts."""
    return [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]]
