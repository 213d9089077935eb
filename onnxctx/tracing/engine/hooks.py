"""What traced code does in place of the operations that Python does not let a stand-in intercept."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np

from onnxctx.errors import UnsupportedError
from onnxctx.tracing.engine import bytecode, paths
from onnxctx.tracing.engine.bytecode import Instruction, call, pass_through
from onnxctx.tracing.engine.calling import CONTAINERS, WORKSPACE, callee, is_users, package, writing
from onnxctx.tracing.engine.exceptions import Paused, RejectedPath
from onnxctx.tracing.engine.loops import append, gathered
from onnxctx.tracing.engine.replacements import method_replacement_of
from onnxctx.tracing.engine.symbolic import Traced, holds_traced, refuse

_CONVERSIONS = (None, str, repr, ascii)  # by their number in an f-string's instruction
_AND_TEST_THE_RESULT = 16  # a comparison's flag. The test is split off, so that a guard is recognised.
_MATCH_THEMSELVES = (bool, int, float, str, list, dict, tuple)  # `case int(n)` binds the subject itself


def attribute(name: str, owner: Any) -> Any:
    owner = gathered(owner)
    if isinstance(owner, Traced):
        return owner._attribute(name)
    return WORKSPACE.get().attribute(owner, name)


def _of_super(name: str, two_arguments: bool, function: Any, cls: Any, owner: Any) -> Any:
    return attribute(name, function(cls, owner) if two_arguments or function is super else function())


def set_attribute(name: str, value: Any, owner: Any) -> None:
    if isinstance(writing(owner), Traced):
        owner._store(name, gathered(value))
    else:
        WORKSPACE.get().set_attribute(owner, name, value)


def subscript(container: Any, key: Any) -> Any:
    container, key = gathered(container), gathered(key)
    if not isinstance(container, Traced) and holds_traced(key):
        if replacement := method_replacement_of(type(container), "__getitem__"):
            return replacement(container, key)
        if package(type(container)) == "pandas":
            refuse("this way of indexing a fixed table by the rows", "Use map or merge.")
        if is_users(type(container)) and not isinstance(container, type):
            return callee(container.__getitem__)(key)
    return container[key]


def _slice(container: Any, start: Any, stop: Any) -> Any:
    return subscript(container, slice(start, stop))


def _store(value: Any, container: Any, key: Any) -> None:
    container, value = writing(gathered(container)), gathered(value)
    replacement = None if isinstance(container, Traced) else method_replacement_of(type(container), "__setitem__")
    if replacement and holds_traced([key, value]):
        replacement(container, key, value)
    else:
        container[key] = value


def _store_slice(value: Any, container: Any, start: Any, stop: Any) -> None:
    _store(value, container, slice(start, stop))


def _changing(target: Any) -> Any:
    """The left side of ``+=`` and its kind, which changes a container and makes a new number or text."""
    mutable = isinstance(target, Traced) and target.mutable
    return writing(target) if mutable or isinstance(target, (*CONTAINERS, np.ndarray)) else target


def _rebinding_a_name() -> None:
    """A ``global`` or ``nonlocal`` variable is about to be set."""
    writing(None)


def contains(negated: bool, item: Any, container: Any) -> Any:
    container = gathered(container)
    if isinstance(container, Traced):
        found = container._contains(item)
    elif holds_traced(item) and (replacement := method_replacement_of(type(container), "__contains__")):
        found = replacement(container, item)
    else:
        found = item in container
    if isinstance(found, Traced):
        return found._operate("xor", True, False) if negated else found
    return bool(found) != negated


def _identical(negated: bool, left: Any, right: Any) -> bool:
    workspace = WORKSPACE.get()
    if left is not None and right is not None:
        left, right = (item._identity() if isinstance(item, Traced) else workspace.real(item) for item in (left, right))
        for ours, other in ((left, right), (right, left)):
            plain = isinstance(other, int | float | str) and other == other and not isinstance(other, bool)
            if isinstance(ours, Traced) and plain and ours._is_instance(type(other)):
                refuse("comparing a value with `is`", "Use ==.")
    return (left is right) != negated


def _modulo(left: Any, right: Any) -> Any:
    if isinstance(left, str) and holds_traced(right):
        return callee(left.__mod__)(right)
    return left % right


def _converted(conversion: int, value: Any) -> Any:
    return callee(_CONVERSIONS[conversion])(value) if conversion else value


def _formatted(conversion: int, value: Any, spec: Any = "") -> Any:
    return callee(format)(_converted(conversion, value), spec)


def _joined(*parts: Any) -> Any:
    return callee("".join)(parts) if holds_traced(parts) else "".join(parts)


def _append(item: Any, items: list[Any]) -> None:
    if not append(items, item):
        items.append(item)


def _class_pattern(subject: Any, cls: Any, names: Any) -> Sequence[Any]:
    """The operands of ``case cls(...)``, in reverse, with a class that matches if the real subject would."""
    cls = WORKSPACE.get().real(cls)
    if isinstance(subject, Traced):
        matches = subject._is_instance(cls)
        members = {"__match_args__": ("itself",)} if cls in _MATCH_THEMSELVES else {}
        cls = type("Pattern", (), members)
        if matches:
            found = {name: subject._attribute(name) for name in names} | {"itself": subject}
            subject = cls()
            vars(subject).update(found)
    return names, cls, subject


def _structure_pattern(subject: Any) -> Any:
    if isinstance(subject, Traced) and subject._is_instance((list, tuple, dict)):
        refuse(f"matching a {subject.noun} against a pattern of items")
    return subject


def _caught(error: BaseException) -> BaseException:
    if isinstance(error, RejectedPath | Paused):
        raise error
    WORKSPACE.get().caught(error)
    return error


def _hooked(item: Instruction, code: CodeType) -> list[Instruction] | None:
    """The instructions that take this one's place, or None if it stays."""
    drop = Instruction("POP_TOP")
    match item.name, item.value:
        case "LOAD_ATTR" | "LOAD_METHOD", name:
            for_a_call = item.name == "LOAD_METHOD" or (sys.version_info >= (3, 12) and item.arg & 1)
            return call(1, attribute, name) + (bytecode.as_callable() if for_a_call else [])
        case ("BINARY_SUBSCR", _) | ("BINARY_OP", "[]"):
            return call(2, subscript)
        case "BINARY_SLICE", _:
            return call(3, _slice)
        case "STORE_SUBSCR", _:
            return [*call(3, _store), drop]
        case "LOAD_SUPER_ATTR", name:
            return call(3, _of_super, name, bool(item.arg & 2)) + (bytecode.as_callable() if item.arg & 1 else [])
        case "STORE_ATTR", name:
            return [*call(2, set_attribute, name), drop]
        case "DELETE_ATTR", _:
            return [*pass_through(1, writing), item]
        case "DELETE_SUBSCR", _:
            return [*pass_through(2, writing), item]
        case "STORE_SLICE", _:
            return [*call(4, _store_slice), drop]
        case "STORE_GLOBAL" | "STORE_DEREF", name if item.name == "STORE_GLOBAL" or name in code.co_freevars:
            return [*call(0, _rebinding_a_name), drop, item]
        case "BINARY_OP", "%":
            return call(2, _modulo)
        case "BINARY_OP", symbol if symbol.endswith("="):
            return [*pass_through(2, _changing), item]
        case "CONTAINS_OP", _:
            return [*call(2, contains, bool(item.arg)), *bytecode.to_bool()]
        case "COMPARE_OP", _ if sys.version_info >= (3, 13) and item.arg & _AND_TEST_THE_RESULT:
            return [Instruction(item.name, item.arg ^ _AND_TEST_THE_RESULT, caches=item.caches), *bytecode.to_bool()]
        case "IS_OP", _:
            return call(2, _identical, bool(item.arg))
        case "FORMAT_VALUE", _:
            return call(2 if item.arg & 4 else 1, _formatted, item.arg & 3)
        case "FORMAT_SIMPLE" | "FORMAT_WITH_SPEC", _:
            return call(1 if item.name == "FORMAT_SIMPLE" else 2, _formatted, 0)
        case "CONVERT_VALUE", _:
            return call(1, _converted, item.arg)
        case "BUILD_STRING", _:
            return call(item.arg, _joined)
        case "BUILD_LIST" | "BUILD_SET" | "BUILD_MAP" | "BUILD_CONST_KEY_MAP", _:
            return [item, *call(1, paths.created)]
        case "LIST_APPEND", _:
            return [Instruction("COPY", item.arg + 1), *call(2, _append), drop]
        case "GET_ITER" | "RETURN_VALUE" | "UNPACK_SEQUENCE", _:
            return [*call(1, gathered), item]
        case "MATCH_CLASS", _:
            return [*call(3, _class_pattern), bytecode.unpack(3), item]
        case "MATCH_SEQUENCE" | "MATCH_MAPPING", _:
            return [*call(1, _structure_pattern), item]
        case "PUSH_EXC_INFO", _:
            return [item, *call(1, _caught)]
    return None


def rewritten(code: CodeType) -> CodeType:
    """A copy of the code, and of the functions that it defines, that calls the hooks."""
    if not bytecode.OLDEST <= sys.version_info[:2] <= bytecode.NEWEST:
        newest = ".".join(map(str, bytecode.NEWEST))
        raise UnsupportedError(f"tracing needs Python {newest} or earlier. Export with such a version.")
    return _rewritten(code, code.co_filename)


@lru_cache(maxsize=1024)
def _rewritten(code: CodeType, filename: str) -> CodeType:
    """Code objects that differ only in their file are equal, so the file is part of the cache's key."""
    instructions = bytecode.decode(code)
    for position, item in enumerate(instructions):
        item.replacement = _hooked(item, code)
        if item.name == "IS_OP" and instructions[position - 1].name == "LOAD_COMMON_CONSTANT":
            item.replacement = call(2, lambda *_: False)  # Python 3.14 would inline any, all or tuple, and not call it
        if depth := bytecode.callee_depth(item):
            while instructions[position - 1].name in ("PRECALL", "KW_NAMES"):  # these must stay next to the call
                position -= 1
            first = instructions[position]
            first.replacement = [*pass_through(depth, callee), first]
    constants = [rewritten(item) if isinstance(item, CodeType) else item for item in code.co_consts]
    return bytecode.encode(code, instructions, constants, extra_stack=4)
