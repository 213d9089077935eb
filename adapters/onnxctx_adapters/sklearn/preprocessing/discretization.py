"""The exporter for ``KBinsDiscretizer``."""

import numpy as np
from sklearn.preprocessing import KBinsDiscretizer

from onnxctx import Frame, exports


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
    parts = [
        Frame.one_hot(codes[:, [j]], edges.shape[1] + 1, np.arange(count), x.dtype) for j, count in enumerate(counts)
    ]
    return Frame.concat(parts, "sparse" if binner.encode == "onehot" else "array")
