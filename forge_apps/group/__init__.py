"""Learning a multiplication table from some of its cells."""
