"""The exporter for ``KernelRidge``."""

from sklearn.kernel_ridge import KernelRidge

from onnxctx import Frame, Value, exports
from onnxctx_adapters.sklearn.metrics.kernels import kernel_product
from onnxctx_adapters.sklearn.metrics.pairwise import result_dtype


@exports(KernelRidge, "predict")
def _predict(ridge: KernelRidge, x: Frame) -> Value:
    params = {"gamma": ridge.gamma, "degree": ridge.degree, "coef0": ridge.coef0}
    value = kernel_product(x, ridge.X_fit_, ridge.kernel, params, ridge.dual_coef_)
    return value.astype(result_dtype(x, ridge.X_fit_, ridge.dual_coef_))
