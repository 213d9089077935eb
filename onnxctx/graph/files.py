"""Saves and opens model files, with external data where protobuf's 2 GB limit needs it."""

from __future__ import annotations

import contextlib
import gc
import math
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

import onnx
from google.protobuf.message import DecodeError, EncodeError  # type: ignore[import-untyped,unused-ignore]
from onnx import AttributeProto, ModelProto, TensorProto, numpy_helper

from onnxctx.errors import GraphError
from onnxctx.graph.assembly import Placer, copy_placing
from onnxctx.graph.constants import Fields
from onnxctx.graph.scope import Scope
from onnxctx.graph.types import DTYPES
from onnxctx.graph.walking import all_nodes, all_tensors

PathLike: TypeAlias = str | os.PathLike[str]

# protobuf's limit, less room for everything that is not a tensor or a long list.
INLINE_LIMIT = 2**31 - 2**27
# Shape inference cannot read external tensors, so those that may describe a shape stay inline.
_SMALLEST_EXTERNAL = 4096
_ALIGNMENT = 4096  # lets runtimes map the data
_ABANDONED_AFTER = 24 * 3600  # seconds
# An export marks its graph, and writes this key last, so that a file that lost the end of its metadata is noticed.
EXPORT_MARK = "Exported by onnxctx"
FORMAT_KEY = "onnxctx.format"


def save(model: ModelProto, path: PathLike) -> None:
    """Write a model atomically. Above 2 GB its tensors go to a data file beside it.

    >>> import onnxctx, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     onnxctx.save(onnxctx.OnnxContext().make_model(), f"{folder}/model.onnx")
    """
    if not isinstance(model, ModelProto):
        raise GraphError(f"save takes a ModelProto, not {type(model).__name__}. Make one with to_onnx or make_model.")
    refuse_unloaded_data(model)
    write(lambda place: copy_placing(model, ModelProto(), place) if place else model, stored_size(model), path)


def stored_size(model: ModelProto) -> int:
    """About how many bytes the model takes. ``ByteSize`` serialises, and fails where it matters."""
    tensors = sum(
        t.ByteSize() if t.string_data else math.prod(t.dims) * DTYPES.get(t.data_type, DTYPES[1]).itemsize
        for t in all_tensors(model)
    )
    return tensors + _lists_size(a for node in all_nodes(model.graph.node) for a in node.attribute)


def scope_size(scope: Scope) -> int:
    """About how many bytes the scope's model will take."""
    attributes = [attribute for form in scope.nodes.forms for attribute in form.attributes]
    tensors = [*scope.constants.values(), *(a["t"] for a in attributes if isinstance(a, dict) and "t" in a)]
    size = sum(len(t["raw_data"]) if "raw_data" in t else TensorProto(**t).ByteSize() for t in tensors)
    size += sum(graph.ByteSize() for form in scope.nodes.forms for graph in form.subgraphs)
    return size + _lists_size(a for a in attributes if not isinstance(a, dict))


def _lists_size(attributes: Iterable[AttributeProto]) -> int:
    return sum(4 * len(a.ints) + 5 * len(a.floats) + (a.ByteSize() if a.strings else 0) for a in attributes)


def write(build: Callable[[Placer | None], ModelProto], size: int, path: PathLike) -> None:
    """Save the model that ``build`` makes.

    Each save writes its data under a new name, so replacing the model file is the one step that switches versions.
    """
    target = Path(os.path.realpath(path))
    token = secrets.token_hex(8)
    data, draft = (target.with_name(f"{target.name}.{token}.{suffix}") for suffix in ("data", "partial"))
    try:
        with _durable(draft) as output:  # first, since it marks this save as under way
            if size <= INLINE_LIMIT:
                model = build(None)
            else:
                gc.collect()  # the context that made the model may still hold a copy of the weights
                with _durable(data) as stream:
                    model = build(lambda tensor: _move_out(tensor, stream, data.name))
            output.write(_serialized(model))
        written = draft.stat()
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except BaseException as error:
        # An interrupt may land just after the switch, when the data is in use.
        if draft.exists() or not isinstance(error, KeyboardInterrupt):
            for unfinished in (data, draft):
                with contextlib.suppress(OSError):
                    unfinished.unlink()
        if isinstance(error, OSError) and error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    with contextlib.suppress(OSError):  # the model is saved; leftovers can wait for the next save
        _remove_leftovers(target, token, written)


def _remove_leftovers(target: Path, own: str, written: os.stat_result) -> None:
    """Delete the files of earlier and of killed saves, but none of a save that is under way or has overtaken ours."""
    pattern = re.compile(rf"{re.escape(target.name)}\.([0-9a-f]{{16}})\.(data|partial)")
    found = {file: match[1] for file in target.parent.iterdir() if (match := pattern.fullmatch(file.name))}
    drafts = [file for file in found if file.suffix == ".partial"]
    spared = {own, *(found[file] for file in drafts if time.time() - file.stat().st_mtime < _ABANDONED_AFTER)}
    if os.path.samestat(target.stat(), written):
        for file, token in found.items():
            if token not in spared:
                file.unlink(missing_ok=True)


@contextlib.contextmanager
def _durable(path: Path) -> Iterator[BinaryIO]:
    with path.open("xb") as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())


def _serialized(model: ModelProto) -> bytes:
    with contextlib.suppress(EncodeError, MemoryError, ValueError):
        content: bytes = model.SerializeToString()
        if len(content) <= onnx.checker.MAXIMUM_PROTOBUF:
            return content
    raise GraphError("the model's text and list attributes pass 2 GB, and ONNX cannot store those outside the file.")


def _move_out(tensor: Fields, stream: BinaryIO, location: str) -> Fields:
    if tensor["data_type"] == TensorProto.STRING or math.prod(tensor["dims"]) < _SMALLEST_EXTERNAL:
        return tensor
    content = tensor.get("raw_data") or numpy_helper.from_array(numpy_helper.to_array(TensorProto(**tensor))).raw_data
    stream.write(bytes(-stream.tell() % _ALIGNMENT))
    entries = {"location": location, "offset": stream.tell(), "length": len(content)}
    stream.write(content)
    return {
        **{name: value for name, value in tensor.items() if not name.endswith("_data")},
        "data_location": TensorProto.EXTERNAL,
        "external_data": [{"key": key, "value": str(value)} for key, value in entries.items()],
    }


def open_model(source: ModelProto | PathLike, *, load_data: bool = True) -> ModelProto:
    """A model from a file, whose external data is checked to be whole and inside its folder; or the model given."""
    if isinstance(source, ModelProto):
        refuse_unloaded_data(source)
        return source
    if not isinstance(source, str | os.PathLike):
        raise GraphError(f"expected a ModelProto or the path of one, not {type(source).__name__}.")
    path = Path(source)
    try:
        if path.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:
            raise DecodeError
        model: ModelProto = ModelProto.FromString(path.read_bytes())
        _check_whole(model)
    except DecodeError:
        raise GraphError(f"{path} is cut short or is not an ONNX model. Copy or export it again.") from None
    for tensor in all_tensors(model):
        if tensor.data_location == TensorProto.EXTERNAL:
            file, offset, length = _locate(tensor, path)
            if load_data:
                with file.open("rb") as stream:
                    stream.seek(offset)
                    tensor.raw_data = stream.read(length)
                tensor.ClearField("data_location")
                tensor.ClearField("external_data")
    return model


def _check_whole(model: ModelProto) -> None:
    """A file that is cut between two fields still parses. The opsets, then the metadata, follow the graph."""
    imported = {o.domain or "ai.onnx" for o in model.opset_import}
    used = {node.domain or "ai.onnx" for node in model.graph.node}
    keys = [entry.key for entry in model.metadata_props]
    lost_metadata = model.graph.doc_string.startswith(EXPORT_MARK) and FORMAT_KEY not in keys
    if not model.HasField("graph") or not imported or not used <= imported or lost_metadata:
        raise DecodeError


def _locate(tensor: TensorProto, model_path: Path) -> tuple[Path, int, int]:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, folder = entries.get("location", ""), model_path.resolve().parent
    where = f"{model_path}: the data of tensor {tensor.name!r}, {location!r},"
    file = folder if "\0" in location else (folder / location).resolve()
    if os.path.isabs(location) or folder not in file.parents:
        raise GraphError(f"{where} lies outside the model's folder. Keep data files beside their model.")
    if not file.is_file():
        raise GraphError(f"{where} is missing. Copy it along with the model.")
    size = file.stat().st_size
    offset, length = entries.get("offset", "0"), entries.get("length")
    if not offset.isdecimal() or not (length or "0").isdecimal():
        raise GraphError(f"{where} has an offset or a length that is not a number.")
    dtype = DTYPES.get(tensor.data_type)
    least = math.prod(tensor.dims) * dtype.itemsize if dtype is not None and dtype.itemsize > 1 else 0
    count = int(length) if length else size - int(offset)
    if count < least or int(offset) + count > size:
        raise GraphError(f"{where} is cut short. Copy or export it again.")
    return file, int(offset), count


def refuse_unloaded_data(model: ModelProto) -> None:
    for tensor in all_tensors(model):
        if tensor.data_location == TensorProto.EXTERNAL:
            raise GraphError(f"tensor {tensor.name!r} has external data that is not loaded. Pass the model's path.")
