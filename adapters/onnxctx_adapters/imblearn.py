"""Exporters for imbalanced-learn's ``Pipeline``. Its ensembles answer as their scikit-learn base classes do."""

from imblearn.pipeline import Pipeline

from onnxctx_adapters.sklearn.pipeline import exports_pipelines

exports_pipelines(Pipeline)
