"""skl2onnx and onnxmltools at their best: float32, no ZipMap, CDist for neighbours, and the C locale for text."""

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import skl2onnx
import xgboost
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
from skl2onnx.common import data_types, shape_calculator
from sklearn.base import is_classifier
from sklearn.feature_extraction.text import CountVectorizer

for _library, _prefix, _converter in ((lightgbm, "LGBM", convert_lightgbm), (xgboost, "XGB", convert_xgboost)):
    skl2onnx.update_registered_converter(
        getattr(_library, f"{_prefix}Classifier"),
        f"{_prefix}Classifier",
        shape_calculator.calculate_linear_classifier_output_shapes,
        _converter,
        options={"nocl": [True, False], "zipmap": [True, False]},
    )
    skl2onnx.update_registered_converter(
        getattr(_library, f"{_prefix}Regressor"),
        f"{_prefix}Regressor",
        shape_calculator.calculate_linear_regressor_output_shapes,
        _converter,
        options={"split": None},
    )


def export(estimator, X):
    """The peer's model of a fitted estimator."""
    options = {}
    for step in [step for _, step in getattr(estimator, "steps", [("", estimator)])]:
        chosen = {"zipmap": False} if is_classifier(step) else {}
        chosen |= {"optim": "cdist"} if type(step).__name__.startswith("KNeighbors") else {}
        chosen |= {"locale": "C"} if isinstance(step, CountVectorizer) else {}
        options |= {id(step): chosen} if chosen else {}
    columns = {name: X[name].to_numpy() for name in X} if isinstance(X, pd.DataFrame) else {"X": X}
    types = [
        (name, _tensor_type(values)([None, values.shape[1] if values.ndim == 2 else 1]))
        for name, values in columns.items()
    ]
    return skl2onnx.convert_sklearn(
        estimator, initial_types=types, options=options, target_opset={"": 21, "ai.onnx.ml": 3}
    )


def _tensor_type(values):
    return data_types.StringTensorType if values.dtype.kind in "OU" else data_types.FloatTensorType


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def inputs_for(session, X):
    """Ready-made arrays for either side's model, so that a timed run is onnxruntime's alone."""
    dtypes = {
        "tensor(float)": np.float32,
        "tensor(double)": np.float64,
        "tensor(string)": object,
        "tensor(int64)": np.int64,
    }
    inputs = {}
    for spec in session.get_inputs():
        array = np.array(X[spec.name] if isinstance(X, pd.DataFrame) else X, dtype=dtypes[spec.type], order="C")
        inputs[spec.name] = array[:, None] if array.ndim < len(spec.shape) else array
    return inputs
