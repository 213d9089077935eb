"""Exporters for ``sklearn.impute``."""
