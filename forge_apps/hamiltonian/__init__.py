"""Learning a Hamiltonian from trajectories."""
