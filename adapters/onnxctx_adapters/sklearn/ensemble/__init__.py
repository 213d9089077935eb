"""Exporters for ``sklearn.ensemble``."""
