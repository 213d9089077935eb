"""A plain set of every name is the oracle."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onnxctx.graph.names import Names

NAMES = ["a", "a0", "a1", "a2", "a00", "a01", "a10", "a11", "b", "0", "1", "a٣"]


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(["take"] * 3 + ["add", "release", "fail"]), st.sampled_from(NAMES))))
def test_a_name_is_taken_from_when_it_is_given_out_until_it_is_released(steps):
    names, taken = Names(), set()
    for action, name in steps:
        if action == "take":
            given_out = names.take(name)
            assert given_out not in taken
            assert given_out.startswith(name) and (given_out == name) == (name not in taken)
            taken.add(given_out)
        elif action == "add":
            names.add(name)
            taken.add(name)
        elif action == "fail":
            with pytest.raises(KeyError), names.undone_on_error():
                raise KeyError([names.take(name) for _ in range(3)])
        elif name in taken:
            names.release(name)
            taken.remove(name)
        assert {name for name in (*NAMES, *taken) if name in names} == taken


def test_suffixes_count_up_and_pass_over_what_is_taken():
    names = Names(["x", "x1"])
    assert [names.take("x") for _ in range(11)] == ["x0", *(f"x{number}" for number in range(2, 12))]
    assert [names.take("x1") for _ in range(2)] == ["x12", "x13"]
    assert names.take("x") == "x14"
    assert "x" + "9" * 5000 not in names
