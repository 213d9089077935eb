"""Exporters for ``sklearn.semi_supervised``."""
