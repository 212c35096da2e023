"""Stoichiometry and balance: stoichiometry.py PEER_PYTHON [CASE ...]

PEER_PYTHON is the Python of another environment, with chempy, cobra, highspy and PuLP 3.3, which has CBC.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from common import SHARED_DATA, measure, spread, timed

import forge
from forge.tables import read_table, write_table
from forge_apps.stoichiometry import balance, read_network
from forge_apps.stoichiometry.exact import null_space
from forge_apps.stoichiometry.network import written_sum

SCORES = ("conservation_unprojected", "conservation", "exact_match_unprojected", "exact_match", "alignment")
OWN = (*SCORES, "random_fiber_alignment", "exact_match_ceiling")
ALL = (*OWN, *(f"{rival}_{score}" for rival in ("mlp", "linear") for score in SCORES))


def peer(job: str, **arguments: Any) -> Any:
    script = Path(__file__).with_name("stoichiometry_peers.py")
    done = subprocess.run(
        [sys.argv[1], script, job], input=json.dumps(arguments), capture_output=True, text=True, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def toy(folder: Path) -> None:
    measure("stoichiometry", 3, ALL, folder / "default")
    measure("stoichiometry --blend 0", 3, ALL, folder / "unblended")


def paper(folder: Path) -> None:
    runs = measure("stoichiometry --recipe paper --no-compare", 3, OWN, folder)
    # The paper's own measure is the angle between the atom counts and the span of the fibers' coordinates.
    model = forge.load(runs[0])
    fibers, laws = model.head.fibers().numpy(), np.linalg.qr(model.matrix().T)[0]
    for name, span in (("trained", fibers), ("random", np.random.default_rng(1).normal(size=fibers.shape))):
        print(f"  in the span of {name} fibers: {np.linalg.svd(np.linalg.qr(span)[0].T @ laws)[1].min():.3f}")


def learn(folder: Path) -> None:
    measure("stoichiometry --data gri30.yaml --learn", 3, ALL, folder)


def hidden_elements(path: Path, elements: int, reactions: int) -> None:
    """2,000 species of random composition under names that hide it, in balanced reactions of random species."""
    generator, names = np.random.default_rng(1), [f"s{number}" for number in range(2000)]
    atoms = generator.integers(0, 4, (elements, len(names)))
    atoms[0, ~atoms.any(0)] = 1
    lines = []
    for _ in range(reactions):
        chosen = generator.choice(len(names), elements + 1, replace=False)
        counts = [{at: count for at, count in enumerate(row) if count} for row in atoms[:, chosen].tolist()]
        change = next(iter(null_space(counts, len(chosen)).values()))
        sides = ({chosen[at]: sign * one for at, one in change.items() if sign * one > 0} for sign in (-1, 1))
        lines.append(" -> ".join(written_sum(side, names) for side in sides))
    path.write_text("\n".join(lines))


def laws(folder: Path) -> None:
    models = Path(peer("models"))
    hidden_elements(folder / "hidden-4.txt", 4, 5000)
    hidden_elements(folder / "hidden-8.txt", 8, 4000)
    networks = [[name] for name in ("h2o2.yaml", "gri30.yaml", "gri30_ion.yaml", "n-hexane-NUIG-2015.yaml")]
    networks += [
        [models / name, "--exclude", "EX_", "DM_", "biomass"] for name in ("iJO1366.xml.gz", "salmonella.xml.gz")
    ]
    networks += [[folder / name] for name in ("hidden-4.txt", "hidden-8.txt")]
    for number, arguments in enumerate(networks):
        run = forge.Run(folder / str(number))
        cost = timed("stoichiometry", "--data", *arguments, "--out", run.path)
        print(
            f"{Path(arguments[0]).name}: {run.metrics}, "
            f"largest coefficient {np.abs(forge.load(run).matrix()).max():.0f}; {cost}"
        )


def projection(folder: Path) -> None:
    run, network = forge.train("stoichiometry", data="gri30.yaml", out=folder / "run"), read_network("gri30.yaml")
    model, generator = forge.load(run), np.random.default_rng(1)
    changes = np.array(
        [[float(one.change().get(at, 0)) for at in range(len(network.species))] for one in network.reactions]
    )
    for noise, compared in ((0.3, 100), (1.0, 25)):
        rows = changes[generator.integers(len(changes), size=(10_000, 3))].sum(1)
        rows += noise * generator.normal(size=rows.shape)
        started = time.perf_counter()
        ours = model.project(rows)
        rate = len(rows) / (time.perf_counter() - started)
        write_table(folder / "rows.csv", network.species, rows.tolist())
        cost = timed("predict", run.path, "--project", "--input", folder / "rows.csv", "--output", folder / "out.csv")
        print(f"noise {noise}: {rate:,.0f} rows a second; {len(ours.flags)} flagged; the command: {cost}")
        for solver, chords, count in (
            ("CBC", False, compared),
            ("CBC", True, compared),
            ("HiGHS", False, 5),
            ("HiGHS", True, compared),
        ):
            theirs = peer("project", rows=rows[:count].tolist(), laws=model.laws.rows(), solver=solver, chords=chords)
            their_rate, gaps = count / theirs["seconds"], ours.distance[:count] - theirs["distances"]
            print(
                f"  PuLP {theirs['version']}, {solver}{' with the cut' * chords}, {count} rows: "
                f"{their_rate:.3g} a second; "
                f"forge is {rate / their_rate:,.0f} times that "
                f"({len(rows) / cost.seconds / their_rate:,.0f} as a command); "
                f"objectives differ by {gaps.min():.1e} to {gaps.max():.1e}",
                flush=True,
            )


def equations(folder: Path) -> None:
    table = read_table(SHARED_DATA / "reactions/equations.csv", ["Reaction"])
    texts, seconds, unique, matching = table.text("Reaction"), [], 0, 0
    balance("CH4+O2=CO+CO2+H2O")  # Imports are not timed.
    for text, listed in zip(texts, map(json.loads, table.text("Coefficients list")), strict=True):
        started = time.perf_counter()
        answer = balance(text)
        seconds.append(time.perf_counter() - started)
        unique += answer.unique
        matching += answer.unique and np.allclose(
            np.divide(answer.coefficients, answer.coefficients[0]), np.divide(listed, listed[0]), rtol=1e-7
        )
    print(f"balanced {len(texts)}, {len(texts) / sum(seconds):,.0f} a second; {matching} of {unique} unique ones match")
    theirs = peer("balance", equations=texts)
    both = np.array([pair for pair in zip(seconds, theirs["seconds"], strict=True) if pair[1] is not None])
    own_rate, their_rate = len(both) / both.sum(0)
    print(f"on the {len(both)} that chempy {theirs['version']} balances: {own_rate:,.0f} and {their_rate:.1f} a second")
    print("the file as a command:", timed("balance", "--input", table.path, "--output", folder / "out.csv"))
    for text in ("CH4 + O2 -> CO2 + H2O", "CH4 + O2 -> CO + CO2 + H2O"):
        print(f"balance {text!r}, seconds:", spread([timed("balance", text).seconds for _ in range(10)]))


CASES = {case.__name__: case for case in (toy, paper, learn, laws, projection, equations)}

if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    for case in sys.argv[2:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            CASES[case](Path(scratch))
