"""Distances and kernels between the input's rows and fitted ones."""
