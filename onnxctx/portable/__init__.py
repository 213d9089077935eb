"""Rewrites a finished graph for ``target="portable"``, and tells whether a model is portable."""
