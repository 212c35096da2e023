"""Optimisers that step every member of a population at once."""
