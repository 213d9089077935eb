"""Opens a fitted estimator's file, and says which columns it was fitted on."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from onnxctx.errors import InputError, OnnxCtxError, require


def _skops(path: Path, trust: bool) -> Any:
    skops = require("skops.io", "cli")
    unknown = skops.get_untrusted_types(file=path)
    if unknown and not trust:
        raise InputError(f"{path} holds types that skops does not know: {unknown}. If you trust them, pass --trust.")
    return skops.load(path, trusted=unknown)


def _pickle(path: Path, trust: bool) -> Any:
    if not trust:
        raise InputError(f"{path} is a pickle, so opening it runs any code in it. If you trust it, pass --trust.")
    return require("joblib", "cli").load(path)


def _lightgbm(path: Path, trust: bool) -> Any:
    return require("lightgbm", "lightgbm").Booster(model_str=path.read_text("utf-8-sig"))


def _xgboost(path: Path, trust: bool) -> Any:
    """As the class that saved it, since a wrapper stops at the best iteration and a Booster does not."""
    xgboost, content = require("xgboost", "xgboost"), bytearray(path.read_bytes())
    booster = xgboost.Booster(model_file=content)
    saved_by = booster.attr("scikit_learn")
    if saved_by is None:
        return booster
    wrappers = {"classifier": xgboost.XGBClassifier, "regressor": xgboost.XGBRegressor, "ranker": xgboost.XGBRanker}
    wrapper = wrappers.get(json.loads(saved_by).get("_estimator_type"), xgboost.XGBModel)()
    wrapper.load_model(content)
    return wrapper


def _catboost(path: Path, trust: bool) -> Any:
    """As the class that the file's labels and loss point to, since it does not record the one that saved it."""
    catboost, kind = require("catboost", "catboost"), "json" if path.suffix.lower() == ".json" else "cbm"
    model = catboost.CatBoost().load_model(str(path), format=kind)
    parameters = model.get_metadata().get("params", "")
    if not parameters:  # only training writes them, and sum_models gives a plain CatBoost
        return model
    if len(model.classes_):
        return catboost.CatBoostClassifier().load_model(str(path), format=kind)
    for convert in (catboost.to_regressor, catboost.to_classifier):
        try:
            return convert(model)
        except catboost.CatBoostError:  # its loss is of another kind
            continue
    return model


FORMATS: dict[str, tuple[Callable[[Path, bool], Any], tuple[str, ...]]] = {
    "skops": (_skops, (".skops",)),
    "lightgbm": (_lightgbm, (".txt",)),
    "xgboost": (_xgboost, (".json", ".ubj")),
    "catboost": (_catboost, (".cbm",)),
    "pickle": (_pickle, (".pkl", ".pickle", ".joblib")),
}


def open_estimator(path: Path, kind: str | None, trust: bool) -> Any:
    kind = kind or next((name for name, (_, suffixes) in FORMATS.items() if path.suffix.lower() in suffixes), None)
    if kind is None:
        raise InputError(f"the suffix of {path} does not say what it holds. Pass --format: {', '.join(FORMATS)}.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty. Save the model again.")
    try:
        return FORMATS[kind][0](path, trust)
    except OnnxCtxError:
        raise
    except ImportError as error:
        raise InputError(f"{path} needs a module ({error}). Install it, or add it to PYTHONPATH.") from None
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        raise InputError(f"{path} cannot be opened as {kind} ({cause}). Save it again, or pass --format.") from None


def fitted_columns(estimator: Any) -> tuple[list[str] | None, int | None]:
    """The names and the count of the estimator's columns, where it knows them."""
    if type(estimator).__name__ == "Booster" and hasattr(estimator, "num_feature"):
        names, count = estimator.feature_name(), estimator.num_feature()
    elif type(estimator).__name__ == "Booster":
        names, count = estimator.feature_names, estimator.num_features()
    else:
        names = getattr(estimator, "feature_names_in_", getattr(estimator, "feature_names_", None))
        count = getattr(estimator, "n_features_in_", None) if names is None else len(names)
    names = None if names is None else list(map(str, names))
    made_up = any(names == [f"{prefix}{position}" for position in range(count or 0)] for prefix in ("Column_", ""))
    return None if made_up else names, count


def stores_underscores(estimator: Any) -> bool:
    """Whether the fitted names come from LightGBM, which writes an underscore for each space."""
    if hasattr(estimator, "steps"):
        return stores_underscores(estimator.steps[0][1])
    estimator = getattr(estimator, "best_estimator_", estimator)
    return hasattr(getattr(estimator, "booster_", estimator), "num_feature")


def unnamed_categories(estimator: Any) -> list[int]:
    """The positions of the columns whose categories an XGBoost model knows by their codes alone, as before 3.1."""
    booster = estimator.get_booster() if hasattr(estimator, "get_booster") else estimator
    if not hasattr(booster, "get_categories") or not booster.get_categories().empty():
        return []
    return [position for position, kind in enumerate(booster.feature_types or ()) if kind == "c"]
