"""The bilinear product, the vectors that it acts on, and the axiom losses."""
