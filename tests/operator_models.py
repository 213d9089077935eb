"""The models with which onnx tests its operators, each with inputs and the right outputs."""

import functools
import warnings

import onnx
from onnx.backend.test.case.node import collect_testcases


@functools.cache
def operator_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def is_valid(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True
