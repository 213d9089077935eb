from onnxctx.graph.context import OnnxContext
