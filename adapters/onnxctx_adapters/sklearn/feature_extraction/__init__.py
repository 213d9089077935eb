"""Exporters for ``sklearn.feature_extraction``."""
