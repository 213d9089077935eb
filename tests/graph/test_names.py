"""A plain set of every name is the oracle."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onnxctx.graph.names import Names

NAMES = ["a", "a0", "a1", "a2", "a00", "a01", "a10", "a11", "b", "0", "1", "a٣"]


ACTIONS = ["take"] * 6 + ["add", "ask", "release", "fail", "copy"]


@settings(max_examples=1000)
@given(st.lists(st.tuples(st.sampled_from(ACTIONS), st.sampled_from(NAMES), st.sampled_from([1, 1, 2, 13]))))
def test_a_name_is_taken_from_when_it_is_given_out_until_it_is_released(steps):
    """Asking about a name changes how names are kept, so most steps ask nothing."""
    names, taken = Names(), set()
    for action, name, repeats in steps:
        if action == "take":
            for _ in range(repeats):
                given_out = names.take(name)
                assert given_out not in taken
                assert given_out.startswith(name) and (given_out == name) == (name not in taken)
                taken.add(given_out)
        elif action == "add":
            names.add(name)
            taken.add(name)
        elif action == "ask":
            assert (name in names) == (name in taken)
        elif action == "fail":
            with pytest.raises(KeyError), names.undone_on_error():
                raise KeyError([names.take(name) for _ in range(repeats)])
        elif action == "copy":
            names = copy.deepcopy(names)
        elif name in taken:
            names.release(name)
            taken.remove(name)
    following = {name + digit for name in (*NAMES, *taken) for digit in "0123456789"}
    assert {name for name in (*NAMES, *taken, *following) if name in names} == taken


def test_suffixes_count_up_and_pass_over_what_is_taken():
    names = Names(["x", "x1"])
    assert [names.take("x") for _ in range(11)] == ["x0", *(f"x{number}" for number in range(2, 12))]
    assert [names.take("x1") for _ in range(2)] == ["x12", "x13"]
    assert names.take("x") == "x14"
    assert "x" + "9" * 5000 not in names
