"""Turns estimators into graphs: ``Frame``, ``call``, the registry, components, and a model's inputs and outputs."""
