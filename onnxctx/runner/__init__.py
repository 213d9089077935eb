"""Runs exported models on arrays and data frames. It needs onnxruntime, and none of the training libraries."""
