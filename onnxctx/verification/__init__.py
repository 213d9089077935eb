"""Compares a model with its estimator in three steps: plan the cases, ask both sides, and compare their answers."""
