"""The default head: a Hamiltonian put together from named terms, with friction."""
