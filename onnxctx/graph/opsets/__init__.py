"""Converts a model to other opsets where its meaning is known to stay the same, and refuses it otherwise."""

from onnxctx.graph.opsets.conversion import convert, opsets_of

__all__ = ["convert", "opsets_of"]
