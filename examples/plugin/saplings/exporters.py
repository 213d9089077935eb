import numpy as np

from onnxctx import convention, exports
from onnxctx.extend.trees import Trees, sum_leaves

from . import Booster, Rows

# Verification now calls booster.predict(Rows(X)).
convention(Booster, container=Rows)


def describe(booster):
    def field(name):
        return np.array([getattr(node, name) for nodes in booster.trees_ for node in nodes])

    trees = Trees.from_nodes(
        counts=[len(nodes) for nodes in booster.trees_],
        feature=field("column"),
        threshold=np.nextafter(field("threshold"), -np.inf),  # The library tests "below", and Trees tests "at most".
        nan_left=np.zeros(len(field("column")), dtype=bool),
        left=field("left"),
        right=field("right"),
        values=field("value"),
        cover=field("count"),  # With this, shap_values(trees, x) gives reason codes too.
        reads=np.float32,
    )
    return trees.after(np.array([booster.start_]))


@exports(Booster, "predict")
def _predict(booster, x):
    return sum_leaves(describe(booster), x)[:, 0]
