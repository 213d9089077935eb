"""Exporters for ``sklearn.decomposition``."""
