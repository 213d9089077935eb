"""What the graph so far computes for the sample's rows."""

from collections.abc import Sequence

from onnx import helper

from onnxctx.export.frame import Frame
from onnxctx.export.inputs import sample_of
from onnxctx.export.spellings import with_none
from onnxctx.graph.types import Array
from onnxctx.runner.session import Runner


def sample_values(columns: Sequence[Frame]) -> list[Array]:
    """The values that each of these single columns holds for the sample's rows. Missing text is None."""
    if not columns:
        return []
    names, x = [column.dense().name for column in columns], columns[0]
    sample, model = sample_of(x), x.ctx.make_model()
    if sample.layout == "records":
        del model.graph.input[0]  # It stands for the list itself, which no node reads and a finished model leaves out.
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(names))
    sample.interface(x.export).write_to(model)
    outputs = Runner(model, threads=1).run(sample.rows)
    return [with_none(outputs[name].ravel()) for name in names]
