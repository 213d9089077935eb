from onnxctx.errors import UnsupportedError


def trace_method(estimator, method, x):
    raise UnsupportedError("it has no exporter.")
