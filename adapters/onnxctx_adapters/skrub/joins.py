"""The transformers that bring in the columns of another table, or of other rows."""

from typing import Any

import pandas as pd
import skrub

from onnxctx import Frame, call, exports, refuses
from onnxctx.extend import trace_function
from onnxctx_adapters.fitting import fitted

refuses(
    skrub.Joiner,
    "transform",
    because="it matches keys fuzzily, and rounding decides between equally near ones. For exact keys use AggJoiner.",
)
refuses(
    skrub.SessionEncoder,
    "transform",
    because="it numbers the sessions within each batch, so a row has no answer of its own. Export the steps after it.",
)


@exports(skrub.AggJoiner, "transform")
def _aggregates(joiner: skrub.AggJoiner, x: Frame) -> Frame:
    return _left_join(joiner, x, fitted(joiner, "aggregated_aux_table_"), joiner._aux_key)


@exports(skrub.AggTarget, "transform")
def _target_aggregates(joiner: skrub.AggTarget, x: Frame) -> Frame:
    return _left_join(joiner, x, fitted(joiner, "aggregated_y_"), joiner._main_key)


def _left_join(joiner: Any, x: Frame, table: Any, table_keys: list[str]) -> Frame:
    x, count = call(joiner._main_check_input, "transform", x), len(table_keys)
    if not isinstance(table, pd.DataFrame):  # in polars a missing key matches nothing
        table = table.drop_nulls(table_keys).to_pandas()
    table = table[[*table_keys, *table.columns.drop(table_keys)]].set_axis(range(table.shape[1]), axis=1)
    keys = x.select(x.positions(joiner._main_key)).as_table("pandas", range(count))
    joined = trace_function(lambda X: X.merge(table, how="left", on=list(range(count))).iloc[:, count:], keys)
    return Frame.concat([x, joined], x.container).as_table(x.container, joiner.all_outputs_)
