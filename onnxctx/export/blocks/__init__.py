"""The ways in which a Frame stores adjacent columns.

Exporters use the Frame's methods, and need not tell them apart.
"""
