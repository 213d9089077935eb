"""``DatetimeEncoder``."""

import numpy as np
import pandas as pd
import skrub
from skrub._datetime_encoder import _get_dt_feature

from onnxctx import Frame, exports
from onnxctx.extend import take, trace_function
from onnxctx_adapters.fitting import fitted

_LARGEST_PART = 366  # the last day of a leap year


@exports(skrub.DatetimeEncoder, "transform")
def _parts_of_dates(encoder: skrub.DatetimeEncoder, x: Frame) -> Frame:
    plain, periodic, x = [], [], x.column(0)
    for feature in fitted(encoder, "extracted_features_"):
        part = Frame.of(trace_function(_get_dt_feature, x, feature=feature)).dense()
        if feature in encoder._periodic_encoders:
            # A periodic encoding is asked for its answer to each value that the part can take, and to a missing one.
            table = encoder._periodic_encoders[feature].transform(pd.Series(np.arange(_LARGEST_PART + 1))).to_numpy()
            row = np.where(x.is_missing().dense(), len(table), part).astype(np.int64)
            periodic.append(take(np.vstack([table, table[:1] * np.nan]), row[:, 0], axis=0))
        else:
            plain.append(part.astype(np.float32))
    return Frame.concat([*plain, *periodic], x.container).as_table(x.container, encoder.all_outputs_)
