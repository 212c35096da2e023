"""Invented data sets of real molecules, whose laws are known."""

import csv
from itertools import product

import numpy as np
from rdkit import Chem

HEADS = ["C", "CC", "CCC", "CC(C)", "c1ccccc1", "C1CCCCC1", "c1ccncc1", "C1CC1", "C1CCOC1", "c1ccsc1"]
LINKS = ["", "C", "CC", "OC"]
TAILS = ["O", "N", "Cl", "C(=O)O", "C#N"]
SMILES = list(dict.fromkeys(Chem.CanonSmiles("".join(parts)) for parts in product(HEADS, LINKS, TAILS)))
QUICK = {"dim": 8, "layers": 1, "max_steps": 12, "eval_every": 12, "ensemble": 2}


def count(pattern, smiles=SMILES):
    query = Chem.MolFromSmarts(pattern)
    return np.array([len(Chem.MolFromSmiles(one).GetSubstructMatches(query)) for one in smiles], dtype=float)


def solubility(smiles=SMILES, noise=0.1, seed=0):
    law = 1.5 * count("[OH]", smiles) - 0.3 * count("a", smiles) - 0.4 * count("[CH2]", smiles)
    return law + noise * np.random.default_rng(seed).standard_normal(len(smiles))


def write(path, **columns):
    with open(path, "w", newline="", encoding="utf-8") as file:  # noqa: PTH123
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path
