"""Fill in a multiplication table of your own, and see what the model learned.

    python examples/group.py [TABLE.csv]

With no file, it writes quaternions.csv and uses that.
"""

import sys
from pathlib import Path

import forge

QUATERNIONS = """\
*,1,-1,i,-i,j,-j,k,-k
1,1,?,i,-i,?,-j,k,?
-1,-1,1,?,i,-j,?,?,k
i,?,-i,-1,?,k,-k,-j,?
-i,-i,?,1,-1,?,k,?,-j
j,j,-j,-k,?,-1,?,i,-i
-j,?,j,?,-k,1,-1,?,i
k,k,?,j,-j,-i,?,-1,?
-k,?,k,-j,?,?,-i,1,-1
"""

table = Path(sys.argv[1] if len(sys.argv) > 1 else "quaternions.csv")
if len(sys.argv) == 1 and not table.exists():
    table.write_text(QUATERNIONS)

run = forge.train("group", table=table, snapshot_every=2)
print(run.summary[0])
print("The whole table:", run.path / "completed.csv")

analysis = forge.analyze(run)
print("Irrep dimensions:", analysis.results["irrep_dimensions"])
print("Frobenius-Schur indicators:", analysis.results["frobenius_schur"])
print("The analysis:", analysis.report)
