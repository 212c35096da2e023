"""Measurements of trained models, each a pure function of arrays, and the page that presents them."""
