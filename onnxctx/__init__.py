"""Export classical ML pipelines to ONNX with the estimator's own answers, or a refusal that says why."""

from onnxctx import tracing  # noqa: F401  (it becomes the fallback of `call`)
from onnxctx.array import Value, op
from onnxctx.errors import GraphError, InputError, OnnxCtxError, UnsupportedError, VerificationError
from onnxctx.estimators import to_onnx
from onnxctx.export.calls import call
from onnxctx.export.chain import export_components
from onnxctx.export.frame import Frame
from onnxctx.export.registry import convention, exports, refuses
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.files import save
from onnxctx.graph.node import OnnxNode
from onnxctx.runner.session import Runner, load
from onnxctx.verification.checking import verify
from onnxctx.verification.report import Report
from onnxctx.version import __version__

__all__ = [
    "Frame",
    "GraphError",
    "InputError",
    "OnnxContext",
    "OnnxCtxError",
    "OnnxNode",
    "Report",
    "Runner",
    "UnsupportedError",
    "Value",
    "VerificationError",
    "__version__",
    "call",
    "convention",
    "export_components",
    "exports",
    "load",
    "op",
    "refuses",
    "save",
    "to_onnx",
    "verify",
]
