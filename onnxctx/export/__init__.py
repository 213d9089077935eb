"""Estimators into graphs: Frame, the registry, components, tracing and verification."""
