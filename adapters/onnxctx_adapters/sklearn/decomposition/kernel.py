"""The exporter for ``KernelPCA``."""

import numpy as np
from sklearn.decomposition import KernelPCA

from onnxctx import Frame, Value, exports
from onnxctx.extend import Array
from onnxctx_adapters.sklearn.metrics.kernels import kernel_product
from onnxctx_adapters.sklearn.metrics.pairwise import result_dtype


@exports(KernelPCA, "transform")
def _components(pca: KernelPCA, x: Frame) -> Value:
    x.note_weights(pca.eigenvectors_, pca._centerer.K_fit_rows_)
    params = {"gamma": pca.gamma_, "degree": pca.degree, "coef0": pca.coef0}
    value = kernel_product(x, pca.X_fit_, pca.kernel, params, *projection(pca))
    return value.astype(result_dtype(x, pca.X_fit_, pca.eigenvectors_))


def projection(pca: KernelPCA) -> tuple[Array, Array]:
    """Weights and biases that centre a row of the kernel and project it, in one step."""
    lengths, centerer = np.sqrt(pca.eigenvalues_), pca._centerer
    axes = (pca.eigenvectors_ / np.where(lengths == 0, np.inf, lengths)).astype(float)
    return axes - axes.mean(axis=0), (centerer.K_fit_all_ - centerer.K_fit_rows_.astype(float)) @ axes
