"""A guard for exporters that write out the formula of a method which their own method calls."""

from __future__ import annotations

from typing import Any

from onnxctx import UnsupportedError


def require_inherited(estimator: Any, *methods: str) -> None:
    """Refuse a subclass that has replaced one of these methods of scikit-learn's."""
    for method in methods:
        owner = next((cls for cls in type(estimator).__mro__ if method in vars(cls)), None)
        if owner is not None and not owner.__module__.startswith("sklearn."):
            raise UnsupportedError(
                f"{owner.__name__} overrides {method}, on which its answers depend. Give it an exporter of its own."
            )
