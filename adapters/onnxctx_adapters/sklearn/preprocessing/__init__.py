"""Exporters for ``sklearn.preprocessing``."""
