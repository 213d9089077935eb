"""Sparse coding: each row as a combination of a few of a dictionary's atoms."""
