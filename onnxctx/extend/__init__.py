"""The kit for writing exporters: what an adapter needs besides the names in ``onnxctx`` itself."""
