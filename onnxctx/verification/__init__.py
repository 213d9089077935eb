"""Runs a model beside its estimator, and says where they part."""
