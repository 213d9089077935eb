"""Asks CatBoost for what it only writes to files: a model as JSON, and the hashes of category names."""

from __future__ import annotations

import json
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from catboost import CatBoostRegressor, Pool

from onnxctx import UnsupportedError
from onnxctx.extend import Array


def as_json(model: Any, pool: Any = None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        model.save_model(str(path), format="json", pool=pool)
        document: dict[str, Any] = json.loads(path.read_bytes())
    return document


def hashes_of(names: list[str]) -> Array:
    """Each name's 32-bit hash, with a sign, as the model's tables hold it."""
    found: dict[str, int] = {}
    pending = names
    while pending:  # a dump lists one name for each hash, so names that collide take another turn
        pool = Pool(np.array(pending, dtype=object)[:, None], cat_features=[0], thread_count=1)
        listed = as_json(_model_of_one_category(), pool)["features_info"]["cat_features_hash"]
        found |= {item["value"]: item["hash"] for item in listed}
        left = [name for name in pending if name not in found]
        if len(left) == len(pending):
            raise UnsupportedError(f"CatBoost does not give the hash of the category {left[0]!r}. Rename it.")
        pending = left
    return np.array([found[name] for name in names], np.uint32).view(np.int32).astype(np.int64)


@cache
def _model_of_one_category() -> Any:
    """A dump lists the hashes of any data that fits its model's columns."""
    model = CatBoostRegressor(iterations=1, thread_count=1, silent=True, allow_writing_files=False)
    return model.fit([["a"], ["b"]], [0, 1], cat_features=[0])
