"""Exporters for ``KBinsDiscretizer``."""

import numpy as np
from sklearn.preprocessing import KBinsDiscretizer

from onnxctx import Frame, Value, call, exports
from onnxctx.extend import take
from onnxctx_adapters.sklearn.base import require_width
from onnxctx_adapters.sklearn.preprocessing.decoders import as_index


@exports(KBinsDiscretizer, "transform")
def _bins(binner: KBinsDiscretizer, x: Frame) -> Frame:
    x = x.floats() if binner.dtype is None else x.astype(binner.dtype)
    counts = [len(own) - 1 for own in binner.bin_edges_]
    edges = np.full((x.width, max(max(counts) - 1, 0)), np.inf)
    for row, own in zip(edges, binner.bin_edges_, strict=True):
        row[: len(own[1:-1])] = own[1:-1]
    x.note_thresholds(np.arange(x.width), edges.T)
    codes = np.searchsorted(edges, x.dense(), "right")
    if binner.encode == "ordinal":
        return Frame.of(codes.astype(x.dtype))
    parts = [Frame.one_hot(codes[:, [j]], edges.shape[1] + 1, np.arange(n), x.dtype) for j, n in enumerate(counts)]
    return Frame.concat(parts, "sparse" if binner.encode == "onehot" else "array")


@exports(KBinsDiscretizer, "inverse_transform")
def _bin_centres(binner: KBinsDiscretizer, x: Frame) -> Value:
    x = Frame.of(x if binner.encode == "ordinal" else call(binner._encoder, "inverse_transform", x)).floats()
    require_width(x, len(binner.bin_edges_))
    centres = [((edges[1:] + edges[:-1]) * 0.5).astype(x.dtype) for edges in binner.bin_edges_]
    return np.column_stack([take(own, as_index(x[:, j], len(own))) for j, own in enumerate(centres)])
