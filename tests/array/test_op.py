"""``op`` counts outputs, shares only what is the same, and reports every argument that it cannot use."""

import inspect
import pydoc

import numpy as np
import pytest

from agreement import run
from onnxctx import GraphError, OnnxContext, UnsupportedError, Value, op

ROWS = np.arange(12, dtype=np.float32).reshape(2, 6)


def start(shape=("N", 6), **options):
    ctx = OnnxContext(**options)
    return ctx, Value(ctx, ctx.add_input_variable("x", np.float32, list(shape)))


def results(*values):
    ctx = values[0].ctx
    names = [ctx.add_output_variable(value.name, name=f"out{i}") for i, value in enumerate(values)]
    found = run(ctx.make_model(), {"x": ROWS})
    return [found[name].tolist() for name in names]


def body_of(ctx, inputs, formula):
    body = ctx.subgraph()
    for value in formula(*(Value(body, body.add_input_variable("in", *kind)) for kind in inputs)):
        body.add_output_variable(value.name)
    return body


@pytest.mark.parametrize("opset", [11, 13, 18, 21])
@pytest.mark.parametrize(
    ("keywords", "cuts"),
    [({"num_outputs": 3}, [2, 4]), ({"outputs": 2}, [3]), ({"split": [1, 2, 3]}, [1, 3]), ({"num_outputs": 1}, [])],
)
def test_split_gives_a_tuple_of_its_parts(opset, keywords, cuts):
    _, x = start(opset=opset)
    parts = op.Split(x, axis=1, **keywords)
    assert isinstance(parts, tuple)
    assert results(*parts) == [part.tolist() for part in np.split(ROWS, cuts, axis=1)]


def test_split_counts_sizes_that_are_computed():
    _, x = start()
    assert len(op.Split(x, op.Shape(x) // np.array([1, 3]) + np.array([0, 2]), axis=1)) == 2


def test_if_counts_the_outputs_of_its_branches():
    ctx, x = start()
    double, negative = x * 2, -x
    yes, no = body_of(ctx, [], lambda: (double, negative)), body_of(ctx, [], lambda: (negative, double))
    first, second = op.If(False, then_branch=yes, else_branch=no.make_graph())
    assert results(first, second) == [(-ROWS).tolist(), (2 * ROWS).tolist()]


def test_loop_counts_its_state_and_its_stacks():
    ctx, x = start()
    inputs = [(np.int64, []), (bool, []), (np.float32, ["N", 6])]
    total, steps = op.Loop(3, True, x, body=body_of(ctx, inputs, lambda i, going, total: (going, total + x, i)))
    assert results(total.declared(["N", 6]), steps) == [(4 * ROWS).tolist(), [0, 1, 2]]


def test_scan_counts_its_state_and_its_stacks():
    ctx, x = start()
    body = body_of(ctx, [(np.float32, [6])] * 2, lambda total, row: (total + row, total))
    total, earlier = op.Scan(np.zeros(6, np.float32), x, body=body, num_scan_inputs=1)
    assert results(total, earlier) == [ROWS.sum(axis=0).tolist(), [[0] * 6, ROWS[0].tolist()]]


def test_types_apply_to_a_node_that_is_shared():
    _, x = start()
    assert op.NonZero(x).shape == (2, None)
    assert op.NonZero(x, types=[(np.int64, [2, "found"])]).shape == (2, "found")
    with pytest.raises(GraphError, match="declared as"):
        op.NonZero(x, types=[(np.float32, [2, None])])


def test_an_input_can_be_named_after_a_skipped_one():
    _, x = start()
    assert results(op.Clip(x, None, None, max=3)) == [np.minimum(ROWS, 3).tolist()]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: op.Split(x, axis=1), "size of each part"),
        (lambda x: op.Split(x, axis=1, num_outputs="2"), "size of each part"),
        (lambda x: op.Split(x, [3, 3], axis=1, num_outputs=2), "not both"),
        (lambda x: op.Split(x, [3, 3], axis=1, outputs=3), "2 outputs here, not 3"),
        (lambda x: op.If(x, then_branch=x.ctx.subgraph(), else_branch=x.ctx.subgraph()), "has no output"),
        (lambda x: op.If(x.sum() > 0, then_branch=lambda: x), "then_branch"),
        (lambda x: op.Relu(x, outputs=0), "1 or more"),
        (lambda x: op.Relu(x, outputs=["y"]), "number of outputs"),
        (lambda x: op.Relu(x, outputs=2), "not valid"),
        (lambda x: op.Relu(x, types=np.float32), "a dtype and a shape"),
        (lambda x: op.Relu(x, types=[(np.float32, None)], outputs=2), "describes 1 outputs"),
        (lambda x: op.Relu(x, check=False), "needs types"),
        (lambda x: op.Relu(x, name=3), "must be text"),
        (lambda x: op.Relu(x, domain=["ai.onnx"]), "must be text"),
        (lambda x: op.Relu(x, ctx="model"), "must be an OnnxContext"),
        (lambda x: op.Relu(x, ctx=start()[0]), "different contexts"),
        (lambda x: op.Relu(x, x), "not valid"),
        (lambda x: op.Relu(object(), ctx=x.ctx), "only numbers or only text"),
        (lambda x: op.Concat([x, x], axis=0), "list that holds Values"),
        (lambda x: op.Reshape(x, [x.sum(), 1]), "list that holds Values"),
        (lambda x: op.ReduceSum(x, [0], axes=[1]), "given twice"),
        (lambda x: op.Softmax(x, axis=None), "axis"),
        (lambda x: op.Softmax(x, axsi=1), "Did you mean 'axis'"),
        (lambda x: op.Sofmax(x), "Did you mean Softmax"),
        (lambda x: op[3](x), "non-empty str"),
    ],
)
def test_a_mistake_is_named(call, message):
    _, x = start()
    with pytest.raises(GraphError, match=message):
        call(x)


def test_operators_can_be_listed_and_read_about():
    assert {"Softmax", "TreeEnsemble"} <= set(dir(op))
    page = pydoc.render_doc(op.Softmax, renderer=pydoc.plaintext)
    assert "Softmax(input, *, axis=-1, **options)" in page
    assert "normalized exponential" in page
    assert all(op[name].__doc__ and inspect.signature(op[name]) for name in dir(op) if name != "GroupNormalization")


def test_reshape_takes_the_name_of_a_size():
    _, x = start()
    cube, flat = x.reshape(x.shape[0], 2, 3), x.reshape(x.shape[0], -1)
    assert (cube.shape, flat.shape) == (("N", 2, 3), ("N", 6))
    assert results(cube) == [ROWS.reshape(2, 2, 3).tolist()]


def test_fixed_sizes_are_numbers():
    _, x = start((2, 6))
    assert (len(x), x.size) == (2, 12)
    assert results(round(x / 5, 1)) == [np.round(ROWS / 5, 1).tolist()]


@pytest.mark.parametrize(
    "use",
    [
        len,
        complex,
        lambda x: x.size,
        lambda x: x.tolist(),
        lambda x: x.__setitem__(0, 1),
        lambda x: x.astype(int) << 1,
        lambda x: x + None,
        lambda x: x * {},
        lambda x: x.reshape(None, 6),
        lambda x: x.reshape(x.shape[0] * 2, 3),
        lambda x: np.broadcast_to(x[:, :1], x.shape),
        lambda x: x.sum(axes=1),
    ],
)
def test_what_a_value_cannot_do_is_refused_in_words(use):
    with pytest.raises(UnsupportedError):
        use(start()[1])
