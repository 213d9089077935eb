"""What exporters find out for verification and for ``load``. An int is the position of a column in the sample."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from onnxctx.graph.types import Array
from onnxctx.runner.interface import Form


class VerificationHints:
    """Where a difference is likely to show, and which rounding errors the estimator makes itself."""

    def __init__(self) -> None:
        self.thresholds: list[tuple[Array, Array]] = []  # Columns, and a value of each at which the answer changes.
        self.input_columns: dict[str, Array] = {}  # The columns in each numeric variable that the estimator is given.
        self.categories: dict[int, Array] = {}
        self.learned_gaps: set[int] = set()  # The columns in which a missing value is one of the categories.
        self.met_text: set[int] = set()  # The numeric columns that users' code compares only with text.
        self.batch_rows = 0  # The graph takes another path from this many rows on.
        # Answers whose columns are the terms of one sum, so that each has the rounding error of the largest.
        self.parts_of_a_sum: set[str] = set()
        self.weights: list[Array] = []  # Fitted arrays that libraries sum in different orders.
        self.precise_twins: dict[int, Any] = {}  # By a step's id, the same model with less rounding error.
        self.cancels_after: int | None = None  # How many calls had finished when a step first noted cancellation.

    def note_batch_path(self, rows: int) -> None:
        """Have verification run the path that the graph takes from this many rows on."""
        self.batch_rows = max(self.batch_rows, rows)


class LoadHints:
    """Which rows ``load`` may convert to the model's inputs without changing the estimator's answer."""

    def __init__(self) -> None:
        self.refused_forms: defaultdict[Form, set[int]] = defaultdict(set)
        self.fitted_names: list[str] | None = None  # The column names from fitting, if the sample is an array.
        self.gap_kinds: dict[int, str] = {}  # The kind of missing text that a step tells from the others.
        self.listed_categories: dict[int, Array] = {}  # The categories that a step knows only by their position.
        self.jumps: list[tuple[str, bool]] = []  # The variables that meet a threshold, and whether in float32.
        self.traced_columns: set[int] = set()  # Those that traced code is given. Its answer may follow their dtypes.
        self.needs_default_index = False  # Traced code pairs the input's index with one that counts from 0.
