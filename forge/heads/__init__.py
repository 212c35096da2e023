"""The four kinds of head. Each kind's package exports its interface, and holds its built-in heads."""
