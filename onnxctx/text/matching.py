"""Runs a pattern's automata in the graph, to find where each match and each of its groups lies."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from onnxctx.array import Value, constant, op, take
from onnxctx.array.control import Pruned
from onnxctx.array.ops import remembered
from onnxctx.graph.types import Array
from onnxctx.text.machines import machine_of
from onnxctx.text.points import CodePoints, counts_before, flagged, previous
from onnxctx.text.programs import Regex

_LONGEST_MEMORY = 4  # symbols; an automaton that depends on no more than these needs no loop


@dataclass(frozen=True, eq=False)
class Matches:
    """What ``finditer`` gives for a vector of texts. Matches are numbered through all the texts, in order."""

    points: CodePoints
    marks: Value  # the bits of the marks that are set together, for each such event
    places: Value  # the position of each event among the characters

    @staticmethod
    @remembered
    def of(texts: Value, regex: Regex) -> Matches:
        machine, points = machine_of(regex), CodePoints.of(texts)
        kinds = points.kinds(machine.program.starts, machine.program.kinds, machine.terminator)
        symbols = _states(machine.backward, kinds[::-1], machine.terminator, points)[::-1]
        if classes := int(machine.behind.max()):
            symbols = symbols * (classes + 1) + previous(take(machine.behind, kinds), 0)
        cells = previous(_states(machine.forward, symbols, 0, points), 0) * machine.forward.shape[1] + symbols
        slots = machine.marks.shape[-1]
        table = machine.marks.reshape(-1, slots)
        eventful = flagged(take(table.any(axis=1), cells))
        marks = op.Gather(table, take(cells, eventful)).ravel()
        used = flagged(marks > 0)
        return Matches(points, take(marks, used), take(eventful, op.Div(used, slots)))

    def span(self, group: int = 0) -> tuple[Value, Value]:
        """Where the group starts and stops in each match, or -1 twice. One more match, of nothing, comes last."""
        return self._last_set(2 * group), self._last_set(2 * group + 1)

    def _sets(self, mark: int) -> Value:
        return op.BitwiseAnd(self.marks, 1 << mark) > 0

    def _last_set(self, mark: int) -> Value:
        places = self.places[self._sets(mark)]
        if mark < 2:  # every match sets these once
            return op.Concat(places, [-1], axis=0)
        owners = (self._sets(0).cumsum() - 1)[self._sets(mark)]
        return op.ScatterElements(np.full_like(self._last_set(0), -1), owners, places, reduction="max")

    @property
    def rows(self) -> Value:
        """The text that each match is in."""
        return take(self.points.rows, self.places[self._sets(0)])

    @property
    def counts(self) -> Value:
        """How many matches each text has."""
        return op.ScatterElements(np.zeros_like(self.points.stops), self.rows, np.ones_like(self.rows), reduction="add")

    @property
    def firsts(self) -> Value:
        """For each text, how many matches the texts before it have."""
        return counts_before(self.counts)

    def group(self, group: int, numbers: Value) -> tuple[Value, Value]:
        """The group's text in each of these matches, and whether it took part. Match -1 is the one of nothing."""
        starts, stops = (take(places, numbers) for places in self.span(group))
        return self.points.between(starts, stops), starts >= 0


def _memory(moves: Array) -> int | None:
    """How many of the latest symbols settle the state, if a few do."""
    distinct = np.unique(moves, axis=1)
    doubts = {frozenset(range(len(moves)))}
    for depth in range(1, _LONGEST_MEMORY + 1):
        images = {frozenset(image) for doubt in doubts for image in distinct[list(doubt)].T.tolist()}
        doubts = {image for image in images if len(image) > 1}
        if not doubts or len(doubts) > 256:
            return None if doubts else depth
    return None


def _states(moves: Array, symbols: Value, reset: int, points: CodePoints) -> Value:
    """An automaton's state after each symbol. It starts in state 0, to which the symbol ``reset`` leads from any."""
    width = moves.shape[1]
    memory = _memory(moves)
    if memory is None:
        return _in_lanes(moves, symbols, reset, points)
    states = take(moves[0], symbols)
    for _ in range(memory - 1):
        states = take(moves.ravel(), previous(states, 0) * width + symbols)
    return states


def _in_lanes(moves: Array, symbols: Value, reset: int, points: CodePoints) -> Value:
    """The symbols are cut into lanes as long as the longest text, which are all read at once.

    A lane first reads the one before it. That holds the end of a text, so the state is right when its own part begins.
    """
    width, total = moves.shape[1], op.Shape(symbols)
    length = op.ReduceMax(op.Concat(points.lengths, [0], axis=0)) + 1
    lanes = op.Max(op.Div(total + length - 1, length), 1)
    pads = op.Concat(length, lanes * length - total, axis=0)
    padded = op.Reshape(op.Pad(symbols, pads, np.int64(reset)), op.Concat(lanes + 1, length, axis=0))
    both = op.Concat(*(padded.declared([None, None])[part] for part in (np.s_[:-1], np.s_[1:])), axis=1)
    inputs = op.Transpose(op.Slice(both, op.Where(lanes > 1, 0, length), [2**62], [1]).declared([None, None]))

    body = symbols.ctx.subgraph()
    state, symbol = (Value(body, body.add_input_variable(name, np.int64, [None])) for name in ("state", "symbol"))
    after = op.GatherElements(constant(body, moves.ravel() * width), op.Add(state, symbol))
    for output in (after, op.Identity(after)):
        body.add_output_variable(output.name)
    types = [(np.int64, [None]), (np.int64, [None, None])]
    first = op.Expand(np.int64(0), lanes).declared([None])
    _, states = op.Scan(first, inputs, body=Pruned(body), num_scan_inputs=1, types=types, check=False)
    own = op.Transpose(op.Slice(states, -length, [2**62], [0]).declared([None, None])).ravel()
    return op.Div(op.Slice(own, [0], total).declared([None]), width)
