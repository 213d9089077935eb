"""Writes the pages that follow from the code. `make docs` runs it, and a test checks that they are current."""

import importlib
import inspect
from collections import defaultdict
from pathlib import Path

from sklearn.experimental import enable_halving_search_cv, enable_iterative_imputer  # noqa: F401
from sklearn.utils import all_estimators

from onnxctx.array.value import FUNCTIONS, UFUNCS
from onnxctx.export import registry
from onnxctx.tracing import accessors, arrays, containers, dates, library, symbolic, tables

BOOSTERS = {
    "lightgbm": ["Booster", "LGBMClassifier", "LGBMRanker", "LGBMRegressor"],
    "xgboost": ["Booster", "XGBClassifier", "XGBRFClassifier", "XGBRFRegressor", "XGBRanker", "XGBRegressor"],
    "catboost": ["CatBoost", "CatBoostClassifier", "CatBoostRanker", "CatBoostRegressor"],
}
SUPPORTED = """# Supported estimators

`make docs` generates this page from the registry. It covers scikit-learn 1.8 to 1.10, LightGBM 4.6 and 4.7,
XGBoost 3.1.3 to 3.4, and CatBoost 1.2. A later release may change an estimator's formula, so keep verification on.
A method is exported where the estimator's settings offer it. Classes that give no answer for new rows, such as `TSNE`
and `DBSCAN`, have nothing to export. Subclasses and your own classes are [traced](own-code.md).

Some settings are refused although the class is supported, and the error says why. They are the ones that draw random
numbers (`IterativeImputer(sample_posterior=True)`, `NMF(shuffle=True)` without an integer seed), most that are Python
callables, and those listed under [trees](trees.md), [text](text.md) and [distances](distances.md).
"""
TRACED = """# The traced subset

`make docs` generates this page from the code. These operations work in [traced code](own-code.md), along with
arithmetic, comparisons, `@`, slices, integer and mask indexing, and assignment. Most of numpy's also work on a `Value`.
An argument that is not supported is refused, like an operation that is not listed.

| Where | Operations |
|---|---|
"""


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


def supported():
    classes = [(".".join(cls.__module__.split(".")[:2]), cls) for _, cls in all_estimators()]
    classes += [(m, getattr(importlib.import_module(m), name)) for m, names in BOOSTERS.items() for name in names]
    exported, refused = defaultdict(list), []
    for module, cls in classes:
        offered = [name for name in registry.METHODS if inspect.getattr_static(cls, name, None)]
        keys = {name: registry.find_key(cls, name) for name in offered or registry.METHODS}
        if methods := tuple(name for name, key in keys.items() if key and key not in registry.REFUSALS):
            exported[module, methods].append(cls.__name__)
        for name in offered:
            if keys[name] is None or keys[name] in registry.REFUSALS:
                reason = registry.REFUSALS.get(keys[name], "it has no exporter, so its code is traced or refused.")
                refused.append(f"| `{cls.__name__}.{name}` | {reason[0].upper()}{reason[1:]} |")
    rows = [
        f"| {module} | {listed(names)} | {listed(methods)} |" for (module, methods), names in sorted(exported.items())
    ]
    refusals = ["## Refused", "", "| Method | Why |", "|---|---|", *refused]
    exports = ["## Exported", "", "| Module | Classes | Methods |", "|---|---|---|", *rows]
    return "\n".join([SUPPORTED, *refusals, "", *exports, ""])


def members(cls):
    return {name for name in dir(cls) if not name.startswith("_")} - {*dir(symbolic.Traced), "title"}


def traced():
    groups = defaultdict(set)
    for name in UFUNCS:
        groups["numpy" if hasattr(importlib.import_module("numpy"), name) else "scipy.special"].add(name)
    for path in (*(name if name.startswith("scipy") else f"numpy.{name}" for name in FUNCTIONS), *library.REPLACEMENTS):
        module, _, name = path.rpartition(".")
        groups[module] |= set() if name.startswith("_") else {name}
    groups["numpy"].add("c_")
    rows = dict(sorted(groups.items()))
    shared = members(tables.Series) & members(tables.DataFrame)
    rows |= {
        "an array": members(arrays.Array),
        "a sparse matrix": members(containers.SparseMatrix),
        "a Series or DataFrame": shared,
        "a Series": members(tables.Series) - shared,
        "a DataFrame": members(tables.DataFrame) - shared,
        "`.dt` of datetimes": dates.FIELDS["M"],
        "`.dt` of durations": [*dates.FIELDS["m"], *members(accessors.Calendar)],
        "`.str`": members(accessors.Strings),
        "`.cat`": members(accessors.Categories),
        "a polars frame": members(containers.Handed),
    }
    return TRACED + "".join(f"| {where} | {listed(sorted(names))} |\n" for where, names in rows.items())


PAGES = {"supported.md": supported, "traced.md": traced}

if __name__ == "__main__":
    for name, write in PAGES.items():
        Path(__file__).with_name(name).write_text(write(), encoding="utf-8")
