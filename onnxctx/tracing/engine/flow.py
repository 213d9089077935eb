"""What the control flow of a function says about the instruction that it is running."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from types import CodeType, FrameType

from onnxctx.tracing.engine.bytecode import Instruction, decode, is_rewritten

_RAISES = ("RAISE_VARARGS", "RERAISE")
_RETURNS = ("RETURN_VALUE", "RETURN_CONST")
_ALWAYS_JUMPS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")


class Flow:
    """The control-flow graph of a list of instructions."""

    def __init__(self, instructions: list[Instruction]) -> None:
        self.instructions = instructions
        self.position = {instruction: position for position, instruction in enumerate(instructions)}
        self._offsets = [instruction.offset for instruction in instructions]

    def at(self, offset: int) -> Instruction:
        return self.instructions[bisect.bisect_right(self._offsets, offset) - 1]

    def following(self, instruction: Instruction) -> Instruction:
        return self.instructions[self.position[instruction] + 1]

    def successors(self, instruction: Instruction, *, handlers: bool = True) -> Iterator[Instruction]:
        if instruction.name not in (*_RAISES, *_RETURNS, *_ALWAYS_JUMPS):
            yield self.following(instruction)
        if instruction.target:
            yield instruction.target
        if handlers and instruction.handler:
            yield instruction.handler[0]

    def reachable(self, start: Instruction, stops: Iterable[Instruction] = ()) -> set[Instruction]:
        """The instructions that can run from ``start`` on, without passing one of ``stops``."""
        blocked, pending = set(stops), [start]
        found: set[Instruction] = set()
        while pending:
            instruction = pending.pop()
            if instruction not in found and instruction not in blocked:
                found.add(instruction)
                pending += self.successors(instruction)
        return found

    @cached_property
    def _can_return(self) -> set[Instruction]:
        found = {item for item in self.instructions if item.name in (*_RETURNS, "YIELD_VALUE")}
        count = 0
        while count != len(found):
            count = len(found)
            for item in reversed(self.instructions):
                if not found.isdisjoint(self.successors(item)):
                    found.add(item)
        return found

    def guard(self, test: Instruction) -> tuple[bool, int | None] | None:
        """If one answer to this test can only end in an exception: that answer, and the line where it leads."""
        jump = self.following(test) if test.name == "TO_BOOL" else test
        if not jump.name.startswith("POP_JUMP") or jump.target is None:
            return None
        taken = jump.name.endswith("TRUE")
        for answer, side in ((taken, jump.target), (not taken, self.following(jump))):
            if side not in self._can_return:
                raises = [item.line for item in self.reachable(side) if item.name == "RAISE_VARARGS" and item.line]
                return answer, min(raises, default=side.line)
        return None

    def loop_body(self, head: Instruction) -> set[Instruction]:
        """The instructions of a ``for`` loop: those that follow its FOR_ITER and can come back to it."""
        inside = self.reachable(self.following(head), [head, *([head.target] if head.target else [])])
        body, count = {head}, 0
        while count != len(body):
            count = len(body)
            body |= {item for item in inside if not body.isdisjoint(self.successors(item))}
        return body

    def is_read_after(self, start: Instruction, variable: str) -> bool:
        """Whether the value that the variable has at ``start`` may still be read."""
        stores = [item for item in self.instructions if variable in stored(item)]
        before_a_store = self.reachable(start, stores)
        return any(variable in _loaded(item) for item in before_a_store)


def _names(instruction: Instruction) -> tuple[str, ...]:
    """The local variables that an instruction names. From Python 3.13 on, one instruction can name two."""
    if not any(word in instruction.name for word in ("_FAST", "_DEREF", "_CLOSURE")):
        return ()
    return instruction.value if isinstance(instruction.value, tuple) else (instruction.value,)


def stored(instruction: Instruction) -> tuple[str, ...]:
    if instruction.name == "STORE_FAST_LOAD_FAST":
        return _names(instruction)[:1]
    return _names(instruction) if instruction.name.startswith(("STORE", "DELETE")) else ()


def _loaded(instruction: Instruction) -> tuple[str, ...]:
    if instruction.name == "STORE_FAST_LOAD_FAST":
        return _names(instruction)[1:]
    saving = instruction.name == "LOAD_FAST_AND_CLEAR"  # a comprehension sets its variable's old value aside
    return _names(instruction) if instruction.name.startswith("LOAD") and not saving else ()


@lru_cache(maxsize=256)
def flow_of(code: CodeType) -> Flow:
    return Flow(decode(code))


def running(frame: FrameType) -> Instruction:
    return flow_of(frame.f_code).at(frame.f_lasti)


def users_frames(frame: FrameType | None, until: FrameType | None = None) -> Iterator[FrameType]:
    """The frames of traced code on the stack, from ``frame`` outwards, and including ``until``."""
    while frame is not None:
        if is_rewritten(frame.f_code):
            yield frame
        frame = None if frame is until else frame.f_back
