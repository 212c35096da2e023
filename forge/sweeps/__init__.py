"""Grids of runs for any app, on this machine or on a Dask cluster."""
