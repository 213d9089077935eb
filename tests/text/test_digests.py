import hashlib

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from agreement import session_of
from onnxctx import OnnxContext, Value
from onnxctx.text.digests import md5


@pytest.fixture(scope="module")
def session():
    ctx = OnnxContext()
    ctx.add_output_variable(md5(Value(ctx, ctx.add_input_variable("texts", object, ["N"]))).name)
    return session_of(ctx.make_model())


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=150), max_size=6))
@example(["a" * length for length in (0, 1, 55, 56, 63, 64, 119, 120, 1000)])
@example(["\x00", "\x01", "\x7f\x80߿ࠀ￿\U00010000\U0010ffff", "é" * 28])
def test_md5_equals_hashlibs(session, texts):
    (digests,) = session.run(None, {"texts": np.array(texts, object)})
    assert [bytes(row.tolist()) for row in digests] == [hashlib.md5(text.encode()).digest() for text in texts]
