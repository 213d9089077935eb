"""Writes the pages that follow from the code. `make docs` runs it, and a test checks that they are current."""

import importlib
import inspect
import json
from collections import defaultdict
from pathlib import Path

from sklearn.experimental import enable_halving_search_cv, enable_iterative_imputer  # noqa: F401
from sklearn.utils import all_estimators

import onnxctx
from onnxctx.array.value import FUNCTIONS, UFUNCS
from onnxctx.export import registry
from onnxctx.tracing.arrays.protocols import ARRAY_FUNCTIONS
from onnxctx.tracing.engine.replacements import METHOD_REPLACEMENTS, REPLACEMENTS
from onnxctx.tracing.engine.symbolic import Traced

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
PROVEN = Path(onnxctx.__file__).parents[1] / "tests" / "ecosystem" / "proven.json"
LIBRARIES = """## Other libraries

These classes export with no registration, through an adapter or by tracing. The lists come from the passing tests of
`make test-ecosystem`, which compare each model with the library. Other classes are traced too, and many of them export.
[Other libraries](libraries.md) has examples and limits.
"""
TRACED = """# The traced subset

`make docs` generates this page from the code. These operations work in [traced code](own-code.md), along with
arithmetic, comparisons, `@`, slices, integer and mask indexing, and assignment. Most of numpy's also work on a `Value`.
[Text and dates](text-and-dates.md) have a page of their own.

Each function and method is listed with the arguments that it takes, and an attribute with none. numpy's and scipy's
element-wise functions take their operands, `dtype`, `out` and `where`. Any other argument is refused, like an operation
that is not listed. So is a value that would drop, add or reorder rows, such as `axis=0` in `concat`.
"""
# The stand-ins that the page lists, by the name of their class.
STAND_INS = {
    "TracedArray": "A numpy array",
    "SparseMatrix": "A sparse matrix",
    "Table": "A pandas Series or DataFrame",
    "Series": "A pandas Series",
    "DataFrame": "A pandas DataFrame",
    "Categories": "`.cat`",
    "Row": "A row in `apply`",
    "RowVector": "A row of an array",
    "Number": "One row's number",
    "PolarsFrame": "A polars DataFrame",
    "PolarsSeries": "A polars Series",
}
INTERNAL = {"frame", "imitates", "value", "of", "as_column", "matrix", "cls", "settled"}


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
    return "\n".join([SUPPORTED, *refusals, "", *exports, "", LIBRARIES, *libraries()])


def libraries():
    for library, proven in json.loads(PROVEN.read_text(encoding="utf-8")).items():
        by_methods, by_reason = defaultdict(list), defaultdict(list)
        for cls, methods in proven["exported"].items():
            by_methods[listed(methods)].append(cls)
        for cls, (reason, *_) in proven["refused"].items():
            by_reason[f"Refused: {reason}"].append(cls)
        yield from (f"### {library} {proven['version']}", "", "| Classes | Methods tested |", "|---|---|")
        yield from (f"| {listed(names)} | {text} |" for text, names in (by_methods | by_reason).items())
        yield ""


def with_arguments(name, function, skipped=0):
    """The name with those of the parameters, as in ``clip(lower, upper, axis)``."""
    prefixes = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    parameters = list(inspect.signature(function).parameters.values())[skipped:]
    return f"{name}({', '.join(prefixes.get(parameter.kind, '') + parameter.name for parameter in parameters)})"


def has_named_parameters(function):
    kinds = {parameter.kind for parameter in inspect.signature(function).parameters.values()}
    return kinds.isdisjoint({inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD})


def implementation(path):
    """Of the functions that handle this name in turn, the first that does not just hand its arguments on."""
    name = path.removeprefix("numpy.")
    found = [own for own in (REPLACEMENTS.get(path), ARRAY_FUNCTIONS.get(name), FUNCTIONS.get(name)) if own]
    return next(filter(has_named_parameters, found), found[0])


def subclasses(cls):
    return {own.__name__: own for direct in cls.__subclasses__() for own in (direct, *subclasses(direct).values())}


def members(cls):
    for name, member in vars(cls).items():
        if name.startswith("_") or name in INTERNAL:
            continue
        if isinstance(member, property):
            yield name
        elif name in FUNCTIONS and inspect.isfunction(member) and member.__module__.endswith("arrays.array"):
            yield with_arguments(name, member if has_named_parameters(member) else implementation(f"numpy.{name}"), 1)
        elif inspect.isfunction(member):
            yield with_arguments(name, member, 1)


def traced():
    groups, methods = defaultdict(set), defaultdict(set)
    for name in UFUNCS:
        groups["numpy" if hasattr(importlib.import_module("numpy"), name) else "scipy.special"].add(name)
    functions = (name if name.startswith("scipy") else f"numpy.{name}" for name in (*FUNCTIONS, *ARRAY_FUNCTIONS))
    for path in (*functions, *REPLACEMENTS):
        module, _, name = path.rpartition(".")
        if not name.startswith("_"):
            groups[module].add(with_arguments(name, implementation(path)))
    groups["numpy"].add("c_")
    operators = {"__getitem__": "[key]", "__setitem__": "[key] = value", "__contains__": "in", "__mod__": "%"}
    for (cls, name), function in METHOD_REPLACEMENTS.items():
        if not cls.rpartition(".")[2].startswith("_") and "._" not in cls and not cls.startswith("_"):
            methods[f"`{cls.removeprefix('builtins.')}`"].add(operators.get(name) or with_arguments(name, function, 1))
    classes = subclasses(Traced)
    sections = {
        "Functions": dict(sorted(groups.items())),
        "The rows": {title: set(members(classes[name])) for name, title in STAND_INS.items() if name in classes},
        "Fitted objects that are given the rows": dict(sorted(methods.items())),
    }
    return TRACED + "".join(
        f"\n## {title}\n\n| Where | Operations |\n|---|---|\n"
        + "".join(f"| {where} | {listed(sorted(names))} |\n" for where, names in rows.items())
        for title, rows in sections.items()
    )


PAGES = {"supported.md": supported, "traced.md": traced}

if __name__ == "__main__":
    for name, write in PAGES.items():
        Path(__file__).with_name(name).write_text(write(), encoding="utf-8")
