"""Exporters for ``sklearn.neighbors``, and the searches that other estimators share with them."""
