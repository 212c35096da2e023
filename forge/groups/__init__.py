"""Finite groups as multiplication tables."""
