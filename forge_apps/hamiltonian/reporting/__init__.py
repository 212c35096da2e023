"""Scoring a fit, and reading the physics off it."""
