import errno
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from sklearn.linear_model import LogisticRegression

import onnxctx
from onnxctx import GraphError, OnnxContext, Value, op
from onnxctx.graph import files

SIZE = 5000
OPENERS = [OnnxContext.from_model, onnxctx.load]


def adder(amount):
    """Large tensors in each place that can hold one: a constant, an attribute and a subgraph."""
    ctx = OnnxContext()
    x, third = Value(ctx, ctx.add_input_variable("x", np.float64, [1, 1])), np.full(SIZE, amount / 3)
    body = ctx.subgraph()
    body.add_output_variable(body.add_initializer(third))
    inner = op.If(np.True_, ctx=ctx, then_branch=body, else_branch=body)
    ctx.add_output_variable((x + third + op.Constant(ctx=ctx, value=third) + inner).name, name="y")
    return ctx


def amount_in(path):
    return onnxctx.load(path).y([[0.0]]).max()


@pytest.fixture(params=["context", "model"])
def save(request):
    return lambda ctx, path: ctx.save(path) if request.param == "context" else onnxctx.save(ctx.make_model(), path)


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(files, "INLINE_LIMIT", 1000)


def test_any_suffix_gets_protobuf(tmp_path, save):
    save(adder(3), tmp_path / "m.json")
    assert (os.listdir(tmp_path), amount_in(tmp_path / "m.json")) == (["m.json"], 3)


def test_saving_keeps_the_mode_and_follows_links(tmp_path, save):
    save(adder(3), tmp_path / "m.onnx")
    (tmp_path / "m.onnx").chmod(0o600)
    (tmp_path / "link.onnx").symlink_to("m.onnx")
    save(adder(6), tmp_path / "link.onnx")
    assert (amount_in(tmp_path / "m.onnx"), (tmp_path / "m.onnx").stat().st_mode & 0o777) == (6, 0o600)


def test_saving_again_replaces_the_data(tmp_path, save, monkeypatch):
    path, sizes = tmp_path / "m.onnx", []
    with monkeypatch.context() as patch:
        patch.setattr(files, "INLINE_LIMIT", 1000)
        for amount in (3, 6):
            save(adder(amount), path)
            (data,) = tmp_path.glob("*.data")
            sizes.append(data.stat().st_size)
            assert (amount_in(path), path.stat().st_size < 8 * SIZE) == (amount, True)
            onnx.checker.check_model(path)
    assert sizes[0] == sizes[1]
    OnnxContext.from_model(path).save(path)
    assert (os.listdir(tmp_path), amount_in(path)) == (["m.onnx"], 6)


@pytest.mark.parametrize("failing", [1, 2])
def test_a_full_disk_leaves_the_earlier_model(tmp_path, save, small_limit, monkeypatch, failing):
    save(adder(3), tmp_path / "m.onnx")
    before, calls = sorted(os.listdir(tmp_path)), []

    def flush(descriptor):
        calls.append(descriptor)
        if len(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", flush)
    with pytest.raises(OSError, match="No space"):
        save(adder(6), tmp_path / "m.onnx")
    assert (sorted(os.listdir(tmp_path)), amount_in(tmp_path / "m.onnx")) == (before, 3)


KILLED = """
import os, pathlib, signal, sys, numpy, onnxctx
ctx = onnxctx.OnnxContext.from_model(sys.argv[1])
ctx.set_initializer("{name}", numpy.full({size}, 4.0))
onnxctx.graph.files.INLINE_LIMIT = 1000
{step} = lambda *args, **options: os.kill(os.getpid(), signal.SIGKILL)
ctx.save(sys.argv[1])
"""


@pytest.mark.parametrize(("step", "amount"), [("os.fsync", 3), ("os.replace", 3), ("pathlib.Path.unlink", 6)])
def test_a_kill_leaves_a_whole_model(tmp_path, small_limit, step, amount):
    adder(3).save(path := tmp_path / "m.onnx")
    name = onnx.load(path).graph.initializer[-1].name
    script = KILLED.format(size=SIZE, step=step, name=name)
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert amount_in(path) == amount
    for leftover in tmp_path.glob("*.partial"):
        os.utime(leftover, (0, 0))
    adder(9).save(path)
    assert len(os.listdir(tmp_path)) == 2


def test_a_save_spares_another_that_is_under_way(tmp_path, small_limit, monkeypatch):
    path, replace = tmp_path / "m.onnx", os.replace

    def overtaken(draft, target):
        monkeypatch.setattr(os, "replace", replace)
        adder(6).save(path)
        replace(draft, target)

    monkeypatch.setattr(os, "replace", overtaken)
    adder(3).save(path)
    assert (amount_in(path), len(os.listdir(tmp_path))) == (3, 2)


def test_data_is_as_private_as_its_model_while_it_is_written(tmp_path, save, small_limit, monkeypatch):
    (path := tmp_path / "m.onnx").touch(0o640)
    modes = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: modes.append(os.fstat(descriptor).st_mode & 0o777))
    save(adder(3), path)
    assert modes == [file.stat().st_mode & 0o777 for file in tmp_path.iterdir()] == [0o640, 0o640]


@pytest.fixture
def shared_file(tmp_path):
    """A model's file that belongs to another group than new files do."""
    groups = [group for group in os.getgroups() if group != os.getgid()] or [1234] * (os.getuid() == 0)
    if not groups:
        pytest.skip("it needs a second group")
    (path := tmp_path / "m.onnx").touch(0o640)
    os.chown(path, -1, groups[0])
    return path


def test_saving_keeps_the_group(shared_file, save, small_limit):
    group = shared_file.stat().st_gid
    save(adder(3), shared_file)
    assert [file.stat().st_gid for file in shared_file.parent.iterdir()] == [group, group]


def test_a_group_that_cannot_be_kept_passes_its_rights_to_no_other(shared_file, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    monkeypatch.setattr(os, "chown", refuse)
    adder(3).save(shared_file)
    assert shared_file.stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path, save, monkeypatch):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_bytes)
        save(adder(3), pipe)
    assert amount_in(onnx.load_from_string(received.result())) == 3
    monkeypatch.setattr(files, "INLINE_LIMIT", 1000)
    with pytest.raises(GraphError, match="needs a data file"):
        save(adder(3), pipe)
    assert (pipe.is_fifo(), os.listdir(tmp_path)) == (True, ["pipe"])


@pytest.mark.parametrize("back_up", [os.rename, os.link, shutil.copy])
def test_a_backup_keeps_its_data(tmp_path, small_limit, back_up):
    adder(3).save(path := tmp_path / "m.onnx")
    back_up(path, backup := tmp_path / "yesterday.bak")
    for amount in (6, 9):
        adder(amount).save(path)
    assert (amount_in(backup), amount_in(path), len(list(tmp_path.glob("*.data")))) == (3, 9, 2)
    backup.unlink()
    adder(9).save(path)
    assert len(os.listdir(tmp_path)) == 2


@pytest.mark.parametrize("letter", ["m", "東"])
def test_the_longest_file_names(tmp_path, small_limit, letter):
    first, second = (tmp_path / (letter * (249 // len(letter.encode())) + end) for end in ("1.onnx", "2.onnx"))
    for amount, path in ((3, first), (6, second), (9, second)):
        adder(amount).save(path)
    assert (amount_in(first), amount_in(second), len(os.listdir(tmp_path))) == (3, 9, 4)


def test_a_missing_folder_is_named(tmp_path, save):
    with pytest.raises(FileNotFoundError, match=r"nowhere/m\.onnx'"):
        save(adder(3), tmp_path / "nowhere" / "m.onnx")


@pytest.mark.parametrize("open_", OPENERS)
def test_a_file_cut_at_any_byte_is_refused(tmp_path, open_):
    X = np.arange(4.0)[:, None]
    content = onnxctx.to_onnx(LogisticRegression().fit(X, list("aabb")), X, metadata={"k": "v"}).SerializeToString()
    for length in range(len(content)):
        (tmp_path / "cut.onnx").write_bytes(content[:length])
        with pytest.raises(GraphError, match="cut short"):
            open_(tmp_path / "cut.onnx")


@pytest.mark.parametrize("open_", OPENERS)
@pytest.mark.parametrize("fault", ["parent", "absolute", "link", "cut", "missing"])
def test_data_must_be_whole_and_beside_the_model(tmp_path, small_limit, open_, fault):
    (folder := tmp_path / "model").mkdir()
    adder(3).save(path := folder / "m.onnx")
    (data,) = folder.glob("*.data")
    outside = data.rename(tmp_path / "outside.data")
    if fault == "link":
        data.symlink_to(outside)
    elif fault == "cut":
        data.write_bytes(outside.read_bytes()[:-1])
    elif fault != "missing":
        model = onnx.load(path, load_external_data=False)
        for tensor in onnxctx.graph.walking.all_tensors(model):
            for entry in tensor.external_data[:1]:
                entry.value = "../outside.data" if fault == "parent" else str(outside)
        path.write_bytes(model.SerializeToString())
    with pytest.raises(GraphError, match={"cut": "cut short", "missing": "missing"}.get(fault, "outside the model's")):
        open_(path)


HUGE = """
import resource, sys, numpy as np, onnxctx
ctx = onnxctx.OnnxContext()
row = onnxctx.Value(ctx, ctx.add_input_variable("row", np.int64, [None]))
weights = np.ones(140_000_000)
picked = [onnxctx.op.Gather(weights, row), onnxctx.op.Gather(onnxctx.op.Constant(ctx=ctx, value=weights), row)]
ctx.add_output_variable((picked[0] + picked[1]).name, name="y")
total = 2 * weights.nbytes
del weights
if sys.argv[2] == "context":
    ctx.save(sys.argv[1])
else:
    model = ctx.make_model()
    del ctx, row, picked
    onnxctx.save(model, sys.argv[1])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / total)
"""


@pytest.mark.elsewhere
@pytest.mark.parametrize("way", ["context", "model"])
def test_a_model_above_2_gb(tmp_path, way):
    peak = subprocess.check_output([sys.executable, "-c", HUGE, tmp_path / "m.onnx", way])
    assert float(peak) < 2.5
    assert onnxctx.load(tmp_path / "m.onnx").y([139_999_999]).tolist() == [2]
    for file in tmp_path.iterdir():
        file.unlink()
