"""The exporter for ``KernelPCA``."""

import numpy as np
from sklearn.decomposition import KernelPCA

from onnxctx import Frame, UnsupportedError, Value, exports
from onnxctx.extend import Array
from onnxctx_adapters.sklearn.base import require_width
from onnxctx_adapters.sklearn.metrics.kernels import kernel_product
from onnxctx_adapters.sklearn.metrics.pairwise import result_dtype


@exports(KernelPCA, "transform")
def _components(pca: KernelPCA, x: Frame) -> Value:
    x.note_weights(pca.eigenvectors_, pca._centerer.K_fit_rows_)
    value = kernel_product(x, pca.X_fit_, pca.kernel, _kernel_params(pca), *projection(pca))
    return value.astype(result_dtype(x, pca.X_fit_, pca.eigenvectors_))


@exports(KernelPCA, "inverse_transform")
def _preimage(pca: KernelPCA, x: Frame) -> Value:
    if not pca.fit_inverse_transform:
        raise UnsupportedError("it has learned no inverse. Fit it with fit_inverse_transform=True.")
    require_width(x, pca.X_transformed_fit_.shape[1])
    value = kernel_product(x, pca.X_transformed_fit_, pca.kernel, _kernel_params(pca), pca.dual_coef_)
    return value.astype(result_dtype(x, pca.X_transformed_fit_, pca.dual_coef_))


def _kernel_params(pca: KernelPCA) -> dict[str, float]:
    return {"gamma": pca.gamma_, "degree": pca.degree, "coef0": pca.coef0}


def projection(pca: KernelPCA) -> tuple[Array, Array]:
    """Weights and biases that centre a row of the kernel and project it, in one step."""
    lengths, centerer = np.sqrt(pca.eigenvalues_), pca._centerer
    axes = (pca.eigenvectors_ / np.where(lengths == 0, np.inf, lengths)).astype(float)
    return axes - axes.mean(axis=0), (centerer.K_fit_all_ - centerer.K_fit_rows_.astype(float)) @ axes
