"""The exporter for scikit-lego's ``GroupedPredictor``, whose code splits the batch. Its other classes are traced."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from sklego.common import as_list
from sklego.meta import GroupedPredictor

from onnxctx import Frame, UnsupportedError, Value, call, exports
from onnxctx.extend import add_up, filled, lookup, require_all, size_of, take
from onnxctx_adapters.sklearn.base import require_fitted


def _group_numbers(keys: list[tuple[Any, ...]], columns: list[Frame], x: Frame) -> Value:
    """The position of each row's values among the keys, or their count if it is none of them."""
    found, wanted = filled(x.like, [size_of(x.like)], 0), [0] * len(keys)
    for place, column in enumerate(columns):
        codes = {value: code for code, value in enumerate(dict.fromkeys(key[place] for key in keys))}
        found = found * (len(codes) + 1) + column.encode(list(codes), list(codes.values()), len(codes))[:, 0]
        wanted = [own * (len(codes) + 1) + codes[key[place]] for own, key in zip(wanted, keys, strict=True)]
    return lookup(found, wanted, np.arange(len(keys)), len(keys))


def _by_group(method: str, model: Any, x: Frame) -> Value:
    """Every group's estimator answers every row, and each row keeps its own group's answer."""
    require_fitted(model)
    groups = as_list(model.groups)
    positions = x.positions(groups) if x.is_table else groups
    x.select(positions).require_present()
    columns, features = [x.column(place) for place in positions], x.select(np.delete(np.arange(x.width), positions))
    if model.check_X:
        features.floats().require_finite()
    # With shrinkage, there is an estimator for each prefix of a key, and the global one's key starts with a constant.
    skipped = int(model.shrinkage is not None and model.use_global_model)
    fitted = {(key if isinstance(key, tuple) else (key,))[skipped:]: own for key, own in model.estimators_.items()}

    def answer(depth: int) -> Value:
        keys = [key for key in fitted if len(key) == depth]
        members = [fitted[key] for key in keys] + ([model.fallback_] if model.fallback_ else [])
        if method != "predict" and len({tuple(member.classes_) for member in members}) > 1:
            raise UnsupportedError("its groups have different classes, so its columns depend on the batch.")
        number = _group_numbers(keys, columns[:depth], x)
        require_all(number < len(members), "a row's group was not seen in fitting")
        answers = [call(member, method, features, step=f"estimators_[{i}]") for i, member in enumerate(members)]
        chosen = np.minimum(number, len(members) - 1).reshape(-1, *[1] * answers[0].ndim)
        return np.take_along_axis(np.stack(answers, axis=1), chosen, axis=1)[:, 0]

    if model.shrinkage is None:
        return answer(len(groups))
    factors = np.array(list(model.shrinkage_factors_.values()))
    number = _group_numbers([key[skipped:] for key in model.shrinkage_factors_], columns, x)
    weights = take(factors, np.minimum(number, len(factors) - 1), axis=0)
    return add_up(answer(k + 1 - skipped) * weights[:, k] for k in range(factors.shape[1]))


for _method in ("predict", "predict_proba", "decision_function"):
    exports(GroupedPredictor, _method)(partial(_by_group, _method))
