"""The ``onnxctx.*`` metadata: what a client needs to know besides the graph's inputs and outputs."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from onnxctx.errors import GraphError
from onnxctx.graph.files import FORMAT_KEY
from onnxctx.runner.records import Field

FORMAT = 1
PREFIX = "onnxctx."


@dataclass(frozen=True)
class Interface:
    """Each field is one metadata key. Text is stored as it is, and the rest as JSON."""

    layout: str = ""  # "array": one input; "columns": one for each column; "records": one for each key
    missing_string: str = "nan"
    methods: dict[str, str] = field(default_factory=dict)  # the output that holds each method's answer
    classes: list[Any] | None = None
    feature_names: list[str] | None = None
    feature_names_out: list[str] | None = None
    output_container: str = ""  # "pandas" or "polars" where transform returns a data frame
    datetime_units: dict[str, str] = field(default_factory=dict)
    numbers_as_text: list[int] = field(default_factory=list)  # the numeric columns of a mixed object array
    record_fields: dict[str, Field] = field(default_factory=dict)  # what each input takes from a list of dicts
    whole_batch: bool = False  # a row's answer depends on the other rows

    def to_metadata(self) -> dict[str, str]:
        entries = {
            PREFIX + name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
            for name, value in asdict(self).items()
            if value
        }
        return {**entries, FORMAT_KEY: str(FORMAT)}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> Interface:
        version = metadata.get(FORMAT_KEY, str(FORMAT))
        if version != str(FORMAT):
            raise GraphError(
                f"the model has metadata format {version}, and this onnxctx reads {FORMAT}. Upgrade onnxctx."
            )
        stored = [(f, metadata[PREFIX + f.name]) for f in fields(cls) if PREFIX + f.name in metadata]
        try:
            values: dict[str, Any] = {f.name: text if f.type == "str" else json.loads(text) for f, text in stored}
        except json.JSONDecodeError as error:
            raise GraphError(f"the model's onnxctx metadata is damaged ({error}). Export it again.") from None
        return cls(**values)
