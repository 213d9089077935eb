"""Saves and opens model files, with external data where protobuf's 2 GB limit needs it."""

from __future__ import annotations

import contextlib
import gc
import hashlib
import math
import mmap
import os
import re
import secrets
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeAlias

import onnx
from google.protobuf.message import DecodeError, EncodeError  # type: ignore[import-untyped,unused-ignore]
from onnx import AttributeProto, ModelProto, SparseTensorProto, TensorProto, numpy_helper

from onnxctx.errors import GraphError
from onnxctx.graph.assembly import Placer, copy_placing
from onnxctx.graph.constants import Fields
from onnxctx.graph.scope import Scope
from onnxctx.graph.types import DTYPES
from onnxctx.graph.walking import all_nodes, all_tensors, graphs_in

PathLike: TypeAlias = str | os.PathLike[str]

# protobuf's limit, less room for everything that is not a tensor or a long list.
INLINE_LIMIT = 2**31 - 2**27
# Shape inference cannot read external tensors, so those that may describe a shape stay inline.
_SMALLEST_EXTERNAL = 4096
_ALIGNMENT = 4096  # lets runtimes map the data
_ABANDONED_AFTER = 24 * 3600  # seconds
_LONGEST_STEM = 100  # bytes; file systems allow names of 143 to 255
_FIRST_BYTE = b"\x08"  # of a model: the tag of its IR version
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
    tensors = sum(map(_tensor_size, all_tensors(model)))
    return tensors + _lists_size(a for node in all_nodes(model.graph.node) for a in node.attribute)


def scope_size(scope: Scope) -> int:
    """About how many bytes the scope's model will take."""
    attributes = [attribute for node in scope.nodes for attribute in node.attributes]
    size = sum(len(attribute.encoded) for attribute in attributes)
    size += sum(len(data) if isinstance(data, bytes) else _tensor_size(data) for _, data in scope.constants.values())
    size += _attributes_size([attribute.large for attribute in attributes if attribute.large])
    if not scope.is_body:
        size += stored_size(scope.shared.header) + sum(map(scope_size, scope.shared.function_bodies.values()))
    return size


def _attributes_size(attributes: list[AttributeProto]) -> int:
    size = _lists_size(attributes) + sum(_tensor_size(t) for a in attributes for t in (a.t, *a.tensors))
    for graph in graphs_in(attributes):
        size += sum(map(_tensor_size, graph.initializer))
        size += _attributes_size([attribute for node in graph.node for attribute in node.attribute])
    return size


def _tensor_size(tensor: TensorProto | SparseTensorProto) -> int:
    if isinstance(tensor, SparseTensorProto):
        return _tensor_size(tensor.values) + _tensor_size(tensor.indices)
    if tensor.string_data:
        return int(tensor.ByteSize())
    return math.prod(tensor.dims) * DTYPES.get(tensor.data_type, DTYPES[1]).itemsize


def _lists_size(attributes: Iterable[AttributeProto]) -> int:
    return sum(4 * len(a.ints) + 5 * len(a.floats) + (a.ByteSize() if a.strings else 0) for a in attributes)


def write(build: Callable[[Placer | None], ModelProto], size: int, path: PathLike) -> None:
    """Save the model that ``build`` makes.

    Each save writes its data under a new name, so replacing the model file is the one step that switches versions.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        _send(build, size, path)
        return
    target = Path(os.path.realpath(path))
    token = secrets.token_hex(8)
    data, draft = (target.with_name(f"{_stem(target)}.{token}.{suffix}") for suffix in ("data", "partial"))
    try:
        with _new_file(draft, like=target) as output:  # first, since it marks this save as under way
            if size <= INLINE_LIMIT:
                model = build(None)
            else:
                gc.collect()  # the context that made the model may still hold a copy of the weights
                with _new_file(data, like=target) as stream:
                    model = build(lambda tensor: _move_out(tensor, stream, data.name))
            output.write(_serialized(model))
        written = draft.stat()
        os.replace(draft, target)
    except BaseException as error:
        # An interrupt may land just after the switch, when the data is in use.
        if os.path.exists(draft) or not isinstance(error, KeyboardInterrupt):
            for unfinished in (data, draft):
                with contextlib.suppress(OSError):
                    unfinished.unlink()
        if isinstance(error, OSError) and error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    with contextlib.suppress(OSError):  # the model is saved; leftovers can wait for the next save
        _remove_leftovers(target, token, written)


def _send(build: Callable[[Placer | None], ModelProto], size: int, path: PathLike) -> None:
    """Write into a pipe, or a device such as /dev/null. Renaming a file over one would destroy it."""
    if not (Path(path).is_fifo() or Path(path).is_char_device()):
        raise GraphError(f"{path} is a folder, a disk or a socket. Give the name of a file.")
    if size > INLINE_LIMIT:
        raise GraphError(f"{path} is a pipe or a device, and a model this large needs a data file. Save it to a file.")
    content = _serialized(build(None))
    with open(path, "wb") as stream:
        stream.write(content)


def _stem(target: Path) -> str:
    """How the names of a model's draft and data begin. A long name is shortened, to leave room for the rest."""
    name = os.fsencode(target.name)
    start = name[:_LONGEST_STEM].decode(errors="ignore")
    return start if start == target.name else f"{start}~{hashlib.sha256(name).hexdigest()[:8]}"


def _remove_leftovers(target: Path, own: str, written: os.stat_result) -> None:
    """Delete the files of earlier and of killed saves.

    Those of a save that is under way or has overtaken ours stay, and so does data that a backup of the model reads.
    """
    pattern = re.compile(rf"{re.escape(_stem(target))}\.([0-9a-f]{{16}})\.(data|partial)")
    folder = list(target.parent.iterdir())
    found = {file: match[1] for file in folder if (match := pattern.fullmatch(file.name))}
    drafts = [file for file in found if file.suffix == ".partial"]
    spared = {own, *(found[file] for file in drafts if time.time() - file.stat().st_mtime < _ABANDONED_AFTER)}
    if not os.path.samestat(target.stat(), written):
        return
    for file, token in found.items():
        others = (other for other in folder if other not in found)
        if token not in spared and not (file.suffix == ".data" and any(_reads(other, file) for other in others)):
            file.unlink(missing_ok=True)


def _reads(file: Path, data: Path) -> bool:
    """Whether a file looks like a model, under any name, and holds the name of this data file."""
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        if stream.read(1) != _FIRST_BYTE:
            return False
        with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content.find(data.name.encode()) >= 0


@contextlib.contextmanager
def _new_file(path: Path, *, like: Path) -> Iterator[BinaryIO]:
    """A file that is flushed to disk at the end. From its first byte, it is as private as ``like``, if that exists."""
    replacing = like.exists()
    with open(path, "xb", opener=partial(os.open, mode=0o600 if replacing else 0o666)) as stream:
        if replacing:
            _copy_access(like, path)
        yield stream
        stream.flush()
        os.fsync(stream.fileno())


def _copy_access(source: Path, file: Path) -> None:
    """Give a file the owner, group, mode and access control list of another, as far as this user may."""
    before = source.stat()
    if hasattr(os, "chown"):
        for owner, group in ((-1, before.st_gid), (before.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(file, owner, group)
    shutil.copystat(source, file)
    os.utime(file)  # the times were copied too, and an old draft counts as abandoned
    if file.stat().st_gid != before.st_gid:  # the group that it has instead gets no more than everyone does
        file.chmod(stat.S_IMODE(before.st_mode) & (~stat.S_IRWXG | (before.st_mode & stat.S_IRWXO) << 3))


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
