"""Runs a function of a column of Values in onnxruntime, and compares it with a Python function of one item."""

import numpy as np
import onnxruntime
from hypothesis import given, settings

from onnxctx import OnnxContext
from onnxctx.array import Value

QUICK = settings(max_examples=20, derandomize=True, deadline=None, database=None)


def compiled(function, dtype=object):
    """A Python function of a list that runs ``function`` in a model. Two outputs are values and where they exist."""
    ctx = OnnxContext()
    outputs = function(Value(ctx, ctx.add_input_variable("x", dtype, ["N", 1])))
    for output in outputs if isinstance(outputs, tuple) else [outputs]:
        if output is not None:
            ctx.add_output_variable(output.name)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(ctx.make_model(prune=True).SerializeToString(), options)

    def run(items):
        values, *present = session.run(None, {"x": np.array(items, dtype=dtype).reshape(-1, 1)})
        assert values.shape == (len(items), 1)
        return (np.where(present[0], values.astype(object), None) if present else values).ravel().tolist()

    return run


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except (IndexError, ValueError):
        return None


def check_against(function, oracle, batches, dtype=object):
    run = compiled(function, dtype)

    @QUICK
    @given(batches)
    def agrees(items):
        assert repr(run(items)) == repr([attempt(oracle, item) for item in items])

    agrees()
