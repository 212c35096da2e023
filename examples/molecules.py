"""Learn a property from a table of SMILES, and predict it for new molecules with intervals and warnings."""

import csv
from itertools import product
from pathlib import Path

from rdkit import Chem
from rdkit.Chem import GraphDescriptors

import forge

# Stands in for your measurements: an index of branching, for 140 small molecules.
parts = product(["C", "CC", "CC(C)", "CCCC", "c1ccccc1", "C1CCCC1", "CC(C)(C)"], ["", "C", "CC", "OC"], "CONFS")
smiles = ["".join(one) for one in parts]
with Path("assay.csv").open("w", newline="") as file:
    rows = [(one, GraphDescriptors.Chi1v(Chem.MolFromSmiles(one))) for one in smiles]
    csv.writer(file).writerows([("smiles", "branching"), *rows])

run = forge.train("molecules", data="assay.csv", target="branching", folds=1)
print(*run.summary, f"Report: {run.report}", sep="\n")

new = ["CCCCCO", "CCBr", "C1CC"]
for row in zip(new, *forge.load(run).predict(new).values(), strict=True):
    print("{:8} {:.2f} ({:.2f} to {:.2f}) {}".format(*row))
