"""Keeps the ``onnxctx.*`` metadata of an exported model true while its graph is edited.

``onnxctx.runner.interface`` describes the keys.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from onnx import ModelProto, StringStringEntryProto

PREFIX = "onnxctx."


def note_rewired(model: ModelProto) -> None:
    """Record that other nodes now lead to the outputs. They may mix rows, so a batch must no longer be split."""
    keys = [entry.key for entry in model.metadata_props]
    if PREFIX + "methods" in keys and PREFIX + "rewired" not in keys:
        # The format stays the last key.
        entry = StringStringEntryProto(key=PREFIX + "rewired", value="true")
        model.metadata_props.insert(keys.index(PREFIX + "methods"), entry)


def follow_rename(model: ModelProto, old: str, new: str, is_input: bool) -> None:
    """Say of the new name of an input or an output all that the metadata said of the old one."""
    entries = {entry.key.removeprefix(PREFIX): entry for entry in model.metadata_props if entry.key.startswith(PREFIX)}

    def read(key: str) -> Any:
        return json.loads(entries[key].value) if key in entries else {}

    def update(change: Callable[[Any], Any], *keys: str) -> None:
        for key in entries.keys() & keys:
            entries[key].value = json.dumps(change(read(key)), ensure_ascii=False)

    if is_input:
        layout = entries["layout"].value if "layout" in entries else ""
        is_column = layout in ("columns", "matrix") and old not in read("matrix_columns")
        described = ["datetime_units", "datetime_zones", "listed_categories"] if is_column or layout == "array" else []
        update(lambda own: _renamed(own, old, new), "matrix_columns", "record_fields", *described)
        refusals = "refused_forms", "refused_dtypes"
        update(lambda forms: {form: _renamed(names, old, new) for form, names in forms.items()}, *refusals)
        if is_column:
            update(lambda names: _renamed(names, old, new), "feature_names")
    # This holds for an output that was removed too, so that a new output of its name is not taken for it.
    if "valid_output" in entries and entries["valid_output"].value == old:
        entries["valid_output"].value = new
    if method := next((name for name, output in read("methods").items() if output == old), ""):
        update(lambda methods: _renamed(methods, method, new), "text_outputs", "position_outputs")
        update(lambda methods: _renamed(methods, method, new) | {new: new}, "methods")


def _renamed(names: Any, old: str, new: str) -> Any:
    """A list of names, or a dict by name."""
    renamed = [new if name == old else name for name in names]
    return dict(zip(renamed, names.values(), strict=True)) if isinstance(names, dict) else renamed
