"""Exporters for other libraries, found through the ``onnxctx.adapters`` entry points."""
