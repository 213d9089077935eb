"""The ``onnxctx.*`` metadata: what a client needs to know besides the graph's inputs and outputs."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias

from onnx import ModelProto

from onnxctx.errors import GraphError
from onnxctx.graph.files import FORMAT_KEY
from onnxctx.graph.metadata import PREFIX
from onnxctx.runner.records import Field

FORMAT = 2

# What onnxruntime's Python binding makes of NaN, None and pd.NA. A model reads each of them as a missing value.
MISSING_SPELLINGS = ("nan", "None", "<NA>")
# From format 2 on, this before one of those spellings marks it as real text. Unicode reserves it for internal use.
ESCAPE = "\ufdd0"

# Ways to hold rows that `load` could convert, but that the estimator may answer differently.
Form: TypeAlias = Literal[
    "precision",  # numbers that the estimator would compute with in another float type
    "rounding",  # numbers that lose digits on the way into the input
    "rounded records",  # the same for numbers in dicts, which otherwise count as having the input's dtype
    "sparse",
    "dense",
    "stored zeros",  # of a sparse matrix
    "categories",  # a category dtype, where the sample had none
    "codes",  # no category dtype, where the sample had one
    "frames",  # named columns, where the sample was a matrix that holds the codes of categories
    "durations",  # where the sample held datetimes
    "datetimes",  # where the sample held durations
    "index",  # pandas rows whose labels are not 0 to n - 1
    "nan",  # missing text, held as this value
    "None",
    "<NA>",
]

# When a column must not have a dtype: if it holds a missing value, or a number of at least this magnitude. 0 is always.
DtypeLimit: TypeAlias = int | Literal["missing"]
WITH_GAPS: DtypeLimit = "missing"


@dataclass(frozen=True)
class Interface:
    """Each field is one metadata key. Text is stored as it is, and the rest as JSON."""

    # "array": one input; "columns": one for each column; "matrix": one for each dtype; "records": one for each key
    layout: str = ""
    matrix_columns: dict[str, list[str]] = field(default_factory=dict)  # the columns of each input that is a matrix
    input_dtype: str = ""  # in which all numbers enter, where that was chosen apart from the sample
    missing_string: str = "nan"
    methods: dict[str, str] = field(default_factory=dict)  # the output that holds each method's answer
    classes: list[Any] | None = None
    feature_names: list[str] | None = None
    feature_names_out: list[str] | None = None
    output_container: str = ""  # "pandas" or "polars" where transform returns a data frame
    datetime_units: dict[str, str] = field(default_factory=dict)
    datetime_zones: dict[str, str] = field(default_factory=dict)
    numbers_as_text: list[int] = field(default_factory=list)  # the numeric columns of a mixed object array
    record_fields: dict[str, Field] = field(default_factory=dict)  # what each input takes from a list of dicts
    whole_batch: bool = False  # a row's answer depends on the other rows
    rewired: bool = False  # the graph was edited after export, so that a row's answer may depend on the other rows
    refused_forms: dict[Form, list[str]] = field(default_factory=dict)  # the inputs that must not be given each form
    refused_dtypes: dict[str, dict[str, DtypeLimit]] = field(default_factory=dict)  # by dtype, and then by input
    listed_categories: dict[str, list[Any]] = field(default_factory=dict)  # what a category dtype must list, in order
    text_outputs: list[str] = field(default_factory=list)  # methods whose text may hold missing values
    position_outputs: list[str] = field(default_factory=list)  # methods that give a label's position in `classes`
    target: str = ""  # "portable", or empty for onnxruntime
    working_cells: int = 0  # the most numbers that a variable holds for one row, where the graph has no chunks
    valid_output: str = ""  # the output that is false for a rejected row, where such a row does not fail the run
    format: int = FORMAT  # written last, so that a file that lost the end of its metadata is noticed

    @property
    def escapes_text(self) -> bool:
        """Whether the model tells the text "None" from a missing value."""
        return self.format >= 2 and self.layout in ("array", "columns", "matrix")

    def write_to(self, model: ModelProto) -> None:
        """Store this in a model, in place of what it held under these keys."""
        others = [(entry.key, entry.value) for entry in model.metadata_props if not entry.key.startswith(PREFIX)]
        del model.metadata_props[:]
        for key, value in (*others, *((PREFIX + name, value) for name, value in vars(self).items() if value)):
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
            model.metadata_props.add(key=key, value=text.encode(errors="backslashreplace"))

    @classmethod
    def of(cls, model: ModelProto) -> Interface:
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        version = metadata.get(FORMAT_KEY, str(FORMAT))
        if version not in map(str, range(1, FORMAT + 1)):
            raise GraphError(
                f"the model has metadata format {version}, and this onnxctx reads up to {FORMAT}. Upgrade onnxctx."
            )
        stored = [(f, metadata[PREFIX + f.name]) for f in fields(cls) if PREFIX + f.name in metadata]
        try:
            values: dict[str, Any] = {f.name: text if f.type == "str" else json.loads(text) for f, text in stored}
        except json.JSONDecodeError as error:
            raise GraphError(f"the model's onnxctx metadata is damaged ({error}). Export it again.") from None
        return cls(**values)
