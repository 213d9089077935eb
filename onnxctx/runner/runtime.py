"""An onnxruntime session that survives Ctrl-C, a fork and pickling."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # `signal` wraps it, and adds 15 µs to each run
import copy
import ctypes
import hashlib
import os
import tempfile
import threading
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onnx import ModelProto, TensorProto

from onnxctx.errors import GraphError, require
from onnxctx.graph import files
from onnxctx.graph.types import Array
from onnxctx.graph.walking import all_tensors

_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


class Session:
    """Runs ``model``, which was opened from ``source``."""

    def __init__(
        self, model: ModelProto, source: ModelProto | files.PathLike, threads: int | None, reads_text: bool
    ) -> None:
        self._threads, self._reads_text = threads, reads_text
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._content = self._stored(model, source)
        self._digest = _digest_of(self._content) if isinstance(self._content, Path) and not self._folder else None
        self._native: Any = self._started(threads)
        self._single: Any = None  # a session without threads of its own, for callers that bring theirs
        self._starting = threading.Lock()
        self._echoed = {info.name for info in model.graph.input} & {info.name for info in model.graph.output}

    def _stored(self, model: ModelProto, source: ModelProto | files.PathLike) -> bytes | Path:
        if not isinstance(source, ModelProto):
            return Path(source).resolve() if data_files(model) else model.SerializeToString()
        if files.stored_size(model) <= files.INLINE_LIMIT:
            return bytes(model.SerializeToString())
        self._folder = tempfile.TemporaryDirectory()
        files.save(model, path := Path(self._folder.name) / "model.onnx")
        return path

    def _started(self, threads: int | None) -> Any:
        runtime = require("onnxruntime", "runtime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads or 0, 4
        try:
            native = runtime.InferenceSession(self._content, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise GraphError(f"onnxruntime {runtime.__version__} cannot load the model: {error}") from None
        # onnxruntime's Python wrapper looks for missing inputs in quadratic time: 22 ms a call with 2,000 of them.
        # None is ever missing here, and the runtime itself would say so.
        native._validate_input = lambda names: None
        _sessions.add(self)
        return native

    @property
    def native(self) -> Any:
        """The ``InferenceSession``. An unpickled or forked copy starts its own."""
        if self._native is None:
            self._native = self._restarted(self._threads)
        return self._native

    @property
    def threads(self) -> int:
        """How many threads may work on one call. A model with data files is too large to load a second time."""
        if isinstance(self._content, Path):
            return 1
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self._threads or cores or 1

    def _restarted(self, threads: int | None) -> Any:
        if isinstance(self._content, Path) and self._digest and _digest_of(self._content) != self._digest:
            raise GraphError(f"{self._content} has changed since this model was loaded from it. Load it again.")
        return self._started(threads)

    def run(self, outputs: list[str], inputs: Mapping[str, Array], alone: bool = False) -> list[Any]:
        """``alone`` keeps the run on the calling thread."""
        answers = self._run(outputs, inputs, alone)
        if self._echoed:  # For an input that is also an output, onnxruntime 1.21 returns memory that it does not keep.
            return [copy.deepcopy(a) if name in self._echoed else a for name, a in zip(outputs, answers, strict=True)]
        return answers

    def _run(self, outputs: list[str], inputs: Mapping[str, Array], alone: bool) -> list[Any]:
        if alone:
            with self._starting:
                self._single = self._single or self._restarted(1)
        native = self._single if alone else self._native or self.native
        handler = signal.getsignal(signal.SIGINT) if self._reads_text else None
        if not callable(handler) or threading.get_ident() != threading.main_thread().ident:
            return list(native.run(outputs, inputs))
        # onnxruntime crashes if KeyboardInterrupt is raised while it reads text, so Ctrl-C waits for the run to end.
        interrupts: list[Any] = []
        signal.signal(signal.SIGINT, lambda *arguments: interrupts.append(arguments))
        try:
            return list(native.run(outputs, inputs))
        finally:
            signal.signal(signal.SIGINT, handler)
            if interrupts:
                handler(*interrupts[0])

    def abandon_threads(self) -> None:
        """A fork does not copy the session's threads, and freeing it would wait for them for ever."""
        if self._threads != 1 and self._native is not None:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._native._sess))
            self._native = None
        self._starting = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        if self._folder is not None:
            raise GraphError("a model above 2 GB is pickled as its path. Save it, and load it from the file.")
        return {**vars(self), "_native": None, "_single": None, "_starting": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _starting=threading.Lock())
        self._native = self.native  # so that a changed file is refused at once


def data_files(model: ModelProto) -> list[str]:
    external = (tensor for tensor in all_tensors(model) if tensor.data_location == TensorProto.EXTERNAL)
    return sorted({entry.value for tensor in external for entry in tensor.external_data if entry.key == "location"})


def _digest_of(path: Path) -> list[bytes]:
    """Identifies the content of a model file and of its data files."""
    digests = []
    for file in (path, *(path.parent / name for name in data_files(files.open_model(path, load_data=False)))):
        with file.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").digest())
    return digests


def _after_fork() -> None:
    for session in _sessions:
        session.abandon_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
