"""Learning molecular properties from SMILES."""
