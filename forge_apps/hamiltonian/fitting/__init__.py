"""The search for a structure, and the fits."""
