"""Exporters for ``SelfTrainingClassifier``."""

from sklearn.semi_supervised import SelfTrainingClassifier

from onnxctx_adapters.sklearn.base import as_numbers
from onnxctx_adapters.sklearn.delegation import delegates

delegates(SelfTrainingClassifier, lambda model: model.estimator_, prepare=lambda _, x: as_numbers(x))
