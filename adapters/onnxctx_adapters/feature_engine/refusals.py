"""The transformers that do not answer one row with one row of their own."""

from feature_engine.imputation import DropMissingData, RandomSampleImputer
from feature_engine.outliers import OutlierTrimmer
from feature_engine.timeseries.forecasting import ExpandingWindowFeatures, LagFeatures, WindowFeatures

from onnxctx import refuses

refuses(
    (DropMissingData, OutlierTrimmer),
    "transform",
    because="it drops rows, and a model answers every row. Export the steps after it, and filter the rows yourself.",
)
refuses(
    RandomSampleImputer,
    "transform",
    because="it draws random numbers for each missing value. Use MeanMedianImputer or CategoricalImputer.",
)
refuses(
    (LagFeatures, WindowFeatures, ExpandingWindowFeatures),
    "transform",
    because="it reads earlier rows by way of the index, which a model is not given. Export the steps after it.",
)
