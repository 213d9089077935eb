"""The transformers that hand columns to other transformers."""

from typing import Any

import skrub
from skrub._apply_to_each_col import ApplyToEachCol
from skrub._apply_to_sub_frame import ApplyToSubFrame
from skrub._check_input import CheckInputDataFrame

from onnxctx import Frame, InputError, call, exports
from onnxctx_adapters.fitting import fitted


@exports((skrub.TableVectorizer, skrub.Cleaner), "transform")
def _inner_pipeline(transformer: Any, x: Frame) -> Any:
    for _, step in fitted(transformer, "_pipeline").steps:
        x = call(step, "transform", x)
    return x


@exports(skrub.ApplyToCols, "transform")
def _wrapped(wrapper: skrub.ApplyToCols, x: Frame) -> Any:
    return call(fitted(wrapper, "_wrapped_transformer"), "transform", x)


@exports(CheckInputDataFrame, "transform")
def _checked(check: CheckInputDataFrame, x: Frame) -> Frame:
    x = x if x.is_table else x.as_table("pandas", range(x.width))
    if x.container != check.module_name_:
        raise InputError(f"it was fitted on a {check.module_name_} data frame. Use one as the sample.")
    if list(x.names or ()) != check.feature_names_in_:
        raise InputError(f"it was fitted on the columns {check.feature_names_in_}. Give the sample the same.")
    return x.as_table(x.container, check.feature_names_out_)


@exports(ApplyToEachCol, "transform")
def _each_column(applier: ApplyToEachCol, x: Frame) -> Frame:
    parts = []
    for name, column in zip(x.names or (), x.columns(), strict=True):
        transformer = applier.transformers_.get(name)
        if transformer is None or applier.keep_original:
            parts.append(column)
        if transformer is not None:
            given = column if hasattr(transformer, "__single_column_transformer__") else column.select([0])
            parts.append(call(transformer, "transform", given, step=str(name)))
    return Frame.concat(parts, x.container).as_table(x.container, applier.all_outputs_)


@exports(ApplyToSubFrame, "transform")
def _some_columns(applier: ApplyToSubFrame, x: Frame) -> Frame:
    parts = [x if applier.keep_original else x.select([name not in applier._columns for name in x.names or ()])]
    if applier._columns:
        created = call(applier.transformer_, "transform", x.select(x.positions(applier._columns)))
        parts.append(created.as_table(x.container, applier._transformed_output_names))
    return Frame.concat(parts, x.container)


@exports(skrub.DropUninformative, "transform")
def _kept_or_dropped(dropper: skrub.DropUninformative, x: Frame) -> Frame:
    return x.select([]) if fitted(dropper, "drop_") else x


@exports(skrub.Drop, "transform")
def _dropped(dropper: skrub.Drop, x: Frame) -> Frame:
    return x.select([])
