"""Copies of code objects in which chosen operations call hooks.

Python lets a class intercept ``a + b``, but not ``a is b``, ``a in some_set``, ``some_dict[a]``, an f-string or a call
of a C function. The tracer must see those too. It works on bytecode since many functions have no source: those typed
at a prompt, made by ``exec``, or unpickled by value.

Every hook is called in the same way, as ``(operands...) @ hook``, because the instructions for a tuple and for ``@``
mean the same in every version of Python, and those for a call do not.
"""

from __future__ import annotations

import dis
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

# The versions whose instructions this module knows.
OLDEST, NEWEST = (3, 11), (3, 14)
_EXTENDED_ARG = dis.opmap["EXTENDED_ARG"]
_MARK = object()  # the last constant of every copy


class Hook:
    """A function as a constant of a code object. It is given ``fixed`` and then the operands."""

    def __init__(self, function: Callable[..., Any], *fixed: Any) -> None:
        self.function, self.fixed = function, fixed

    def __rmatmul__(self, operands: tuple[Any, ...]) -> Any:
        return self.function(*self.fixed, *operands)


@dataclass(eq=False)
class Instruction:
    name: str
    arg: int = 0
    value: Any = None  # what the argument stands for: a name, an operator's symbol or a new constant
    caches: int = 0  # the words that the interpreter reserves after it
    target: Instruction | None = None  # of a jump
    handler: tuple[Instruction, int] | None = None  # where an exception goes, and the stack depth as it is encoded
    line: int | None = None
    offset: int = 0
    # What a rewrite puts in its place. A jump to it goes to the first of these.
    replacement: list[Instruction] | None = field(default=None, repr=False)


def is_rewritten(code: CodeType) -> bool:
    return bool(code.co_consts) and code.co_consts[-1] is _MARK


def decode(code: CodeType) -> list[Instruction]:
    """The instructions, with jumps and exception handlers pointing at instructions instead of offsets."""
    listed = list(dis.get_instructions(code))
    ends = [item.offset for item in listed[1:]] + [len(code.co_code)]
    at: dict[int, Instruction] = {}
    decoded, jumps, starts = [], [], []
    for item, end in zip(listed, ends, strict=True):
        starts.append(item.offset)
        if item.opcode == _EXTENDED_ARG:
            continue
        value = item.argrepr if item.opname == "BINARY_OP" else item.argval
        line = item.positions.lineno if item.positions else None
        own = Instruction(item.opname, item.arg or 0, value, (end - item.offset) // 2 - 1, line=line, offset=starts[0])
        decoded.append(own)
        at |= dict.fromkeys(starts, own)
        starts = []
        if item.opcode in dis.hasjrel:
            jumps.append(own)
    for jump in jumps:
        jump.target = at[jump.value]
    for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        for offset in range(entry.start, entry.end, 2):
            if offset in at:
                at[offset].handler = at[entry.target], entry.depth << 1 | entry.lasti
    return decoded


# This interpreter's own form of the instructions that have caches.
_SAMPLES = {item.name: item for item in decode(compile("while a:\n a, b = a @ b\n if a: b = a", "", "exec"))}


def like_sample(name: str, arg: int | None = None) -> Instruction:
    sample = _SAMPLES[name]
    return Instruction(name, sample.arg if arg is None else arg, caches=sample.caches)


def unpack(count: int) -> Instruction:
    """Put the items of a sequence on the stack, with the first on top."""
    return like_sample("UNPACK_SEQUENCE", count)


def load(value: Any) -> Instruction:
    return Instruction("LOAD_CONST", -1, value)


def call(count: int, function: Callable[..., Any], *fixed: Any) -> list[Instruction]:
    """Replace the top ``count`` items of the stack with what the function returns for them."""
    return [Instruction("BUILD_TUPLE", count), load(Hook(function, *fixed)), like_sample("BINARY_OP")]


def pass_through(depth: int, function: Callable[..., Any], *fixed: Any) -> list[Instruction]:
    """Replace the item at this depth of the stack, where 1 is the top, with what the function returns for it."""
    if depth == 1:
        return call(1, function, *fixed)
    return [Instruction("SWAP", depth), *call(1, function, *fixed), Instruction("SWAP", depth)]


def to_bool() -> list[Instruction]:
    """From Python 3.13 on, a conditional jump takes only True or False, and after ``in`` nothing converts for it."""
    return [like_sample("TO_BOOL")] if "TO_BOOL" in _SAMPLES else []


def as_callable() -> list[Instruction]:
    """Lay out the top of the stack as a call expects a function that is not a method."""
    null = Instruction("PUSH_NULL")
    return [null] if sys.version_info >= (3, 13) else [null, Instruction("SWAP", 2)]


def callee_depth(instruction: Instruction) -> int | None:
    """How deep in the stack the function lies, if this instruction is a call."""
    null_above = sys.version_info >= (3, 13)
    if instruction.name == "CALL_FUNCTION_EX":
        return 2 + null_above + (sys.version_info >= (3, 14) or instruction.arg & 1)
    if instruction.name in ("CALL", "CALL_KW"):
        return instruction.arg + 1 + null_above + (instruction.name == "CALL_KW")
    return None


def encode(code: CodeType, decoded: Sequence[Instruction], constants: Sequence[Any], extra_stack: int) -> CodeType:
    """A copy of ``code`` with each instruction's replacement in its place."""
    pool, instructions, first = list(constants), [], {}
    for old in decoded:
        group = old.replacement or [old]
        first[old] = group[0]
        for new in group:
            new.line, new.handler = old.line, old.handler
            if new.name == "LOAD_CONST" and new.arg < 0:
                new.arg = len(pool)
                pool.append(new.value)
        instructions += group
    _place(instructions, first)
    return code.replace(
        co_code=b"".join(map(_words, instructions)),
        co_consts=(*pool, _MARK),
        co_stacksize=code.co_stacksize + extra_stack,
        co_linetable=bytes(_line_table(instructions, code.co_firstlineno)),
        co_exceptiontable=bytes(_exception_table(instructions, first)),
    )


def _size(instruction: Instruction) -> int:
    """In words of two bytes. Each further byte of the argument takes a prefix."""
    return max(1, (instruction.arg.bit_length() + 7) // 8) + instruction.caches


def _place(instructions: list[Instruction], first: dict[Instruction, Instruction]) -> None:
    """Give each instruction its offset in words. A jump that grows moves the others, so repeat until none changes."""
    changed = True
    while changed:
        offset, changed = 0, False
        for instruction in instructions:
            instruction.offset = offset
            offset += _size(instruction)
        for jump in instructions:
            if jump.target is not None:
                size = _size(jump)
                jump.arg = abs(first.get(jump.target, jump.target).offset - jump.offset - size)
                changed |= _size(jump) != size


def _words(instruction: Instruction) -> bytes:
    *high, low = instruction.arg.to_bytes(_size(instruction) - instruction.caches, "big")
    prefixes = b"".join(bytes([_EXTENDED_ARG, part]) for part in high)
    return prefixes + bytes([dis.opmap[instruction.name], low]) + bytes(2 * instruction.caches)


def _six_bit_groups(number: int) -> list[int]:
    """The lowest first."""
    return [number >> shift & 63 for shift in range(0, max(number.bit_length(), 1), 6)]


def _continued(groups: list[int]) -> list[int]:
    return [group | 64 for group in groups[:-1]] + groups[-1:]


def _line_table(instructions: list[Instruction], line: int) -> Iterator[int]:
    """CPython's location table. An entry covers up to 8 words, and has a line only (kind 13) or nothing (kind 15)."""
    for instruction in instructions:
        for start in range(0, _size(instruction), 8):
            length = min(8, _size(instruction) - start)
            yield 128 | (15 if instruction.line is None else 13) << 3 | length - 1
            if instruction.line is not None:
                step, line = instruction.line - line, instruction.line
                yield from _continued(_six_bit_groups(abs(step) << 1 | (step < 0)))


def _exception_table(instructions: list[Instruction], first: dict[Instruction, Instruction]) -> Iterator[int]:
    for handler, group in itertools.groupby(instructions, lambda instruction: instruction.handler):
        if handler is not None:
            covered = list(group)
            fields = covered[0].offset, sum(map(_size, covered)), first[handler[0]].offset, handler[1]
            head, *rest = (part for number in fields for part in _continued(_six_bit_groups(number)[::-1]))
            yield from (head | 128, *rest)
