"""Measures of many models of one table, after Dixon. Each is a function of arrays whose first axis is the model."""

GROKKED = 0.95
"""The held-out accuracy from which a model counts as having generalised."""
