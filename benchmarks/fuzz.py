"""Fuzz the parsers that forge has of its own: `python benchmarks/fuzz.py [TARGET ...] [--seconds 600] [--seed 1]`.

Each case starts as valid text with a known meaning, which the parser must find. Most cases are then mutated, and
must be refused with an `InputError` or give an answer that holds together. Time is the process's own CPU time,
so that a busy machine causes no false hang.
"""

import argparse
import itertools
import math
import random
import re
import resource
import signal
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from forge import InputError
from forge.groups.certificate import certify
from forge.groups.families import named_group
from forge.groups.operations import named_operation
from forge.groups.table import UNKNOWN
from forge_apps.group.reader import read_cayley_table
from forge_apps.stoichiometry import balance, network_from_equations
from forge_apps.stoichiometry.formulas import CHARGE, readings

HANG_SECONDS, MEMORY = 5.0, 4 * 2**30
LONGEST = 200_000
STRANGE = [*"\0\t\n\r\x0c\x1f\x85\xa0\u200b\u2028\ufeff\\\"'#$%&;<>@|~éßİıСНО٣²³⁺⁻₀₂½−×·∞😀", "9" * 12, "9" * 5000, "0"]


class Target(NamedTuple):
    """`make` gives valid text and its meaning. `check` gets that meaning, or None after a mutation."""

    make: Callable[[random.Random], tuple[str, Any]]
    check: Callable[[str, Any], None]
    pieces: Sequence[str]


def mutated(text: str, pieces: Sequence[str], rng: random.Random) -> str:
    for _ in range(rng.choice([1, 1, 1, 2, 3, 8])):
        start = rng.randint(0, len(text))
        end = min(len(text), start + rng.choice([0, 0, 1, 1, 2, 5, 30]))
        own, piece = text[start:end], rng.choice(pieces if rng.random() < 0.8 else STRANGE)
        # Long repeats are what make a regular expression, or a loop within a loop, run away.
        times = rng.choice([2, 3, 40] * 20 + [900, 15_000])
        elsewhere = text[rng.randint(0, len(text)) :][: rng.randint(1, 12)]
        new = rng.choice(["", piece, piece, piece, elsewhere, own.swapcase(), (own + piece) * times, own * times])
        text = text[:start] + new[:LONGEST] + text[end:] * (rng.random() < 0.95)
    return text


def _atoms(rng: random.Random, depth: int) -> tuple[str, Counter]:
    text, atoms = "", Counter()
    for _ in range(rng.randint(1, 3)):
        part = rng.choice(["H", "C", "O", "N", "S", "Fe", "Co", "Cl", "Na", "Ba"])
        inner = Counter([part])
        if depth and rng.random() < 0.3:
            (part, inner), brackets = _atoms(rng, depth - 1), rng.choice(["()", "[]", "{}"])
            # At the end of a formula, (S) is a solid.
            part = brackets[0] + part + "1" * (part == "S") + brackets[1]
        count = rng.choice(["", "", "", "2", "3", "12", "0.25", "1/3"])
        text += part + count
        atoms.update({element: number * Fraction(count or 1) for element, number in inner.items()})
    return text, atoms


def make_formula(rng: random.Random) -> tuple[str, dict]:
    text, atoms = _atoms(rng, 3)
    if rng.random() < 0.2:
        text += f"{rng.choice('·*')}{(waters := rng.randint(2, 12))}H2O"
        atoms.update({"H": 2 * waters, "O": waters})
    if rng.random() < 0.4:
        size, sign = rng.randint(2, 4), rng.choice("+-")
        raised = f"{size}{sign}".translate(str.maketrans("234+-", "²³⁴⁺⁻"))
        text += rng.choice([f"^{size}{sign}", f"{sign}{size}", sign * size, f"({size}{sign})", raised])
        atoms[CHARGE] = int(f"{sign}{size}")
    return text + rng.choice(["", "", "(aq)", "(s)", "[c]"]), dict(atoms)


def check_formula(text: str, meaning: dict | None) -> None:
    try:
        found = readings(text)
    except InputError as error:
        # A decimal subscript before an oxide may also be a dot between two compounds.
        if meaning and "decimal point or join" in str(error):
            return
        raise
    assert meaning is None or [one.composition for one in found] == [meaning], "misread"
    for one in found:
        assert one.composition and all(one.composition.values()), "an empty count"
        if len(one.text) <= len(text) or len(text) < 900:
            assert one.composition in [again.composition for again in readings(one.text)], "shown as another formula"


REACTIONS = [
    ("CH4 O2", "CO2 H2O", [1, 2, 1, 2]),
    ("Fe^3+ e-", "Fe", [1, 3, 1]),
    ("MnO4- Fe2+ H+", "Mn2+ Fe3+ H2O", [1, 5, 8, 1, 5, 4]),
    ("TiO2 SrCO3 BaCO3", "Ba0.6Sr0.4TiO3 CO2", [5, 2, 3, 5, 5]),
    ("MgSO4·7H2O", "MgSO4 H₂O", [1, 1, 7]),
    ("Ba2+(aq) SO42-(aq)", "BaSO4(s)", [1, 1, 1]),
    ("K4[Fe(CN)6] H2SO4 H2O", "K2SO4 FeSO4 (NH4)2SO4 CO", [1, 6, 6, 2, 1, 3, 6]),
    ("CH4 O2", "CO CO2 H2O", [3, 5, 2, 1, 6]),
    ("H O2 M", "HO2 M", [1, 1, 0, 1, 0]),
]


def make_equation(rng: random.Random) -> tuple[str, list[int] | None]:
    *sides, meaning = rng.choice(REACTIONS)
    names = [side.split() for side in sides]
    if rng.random() < 0.25:
        known = " ".join(f"{left} {right}" for left, right, _ in REACTIONS).split()
        names = [[*side, *rng.sample([*known, make_formula(rng)[0]], rng.randint(0, 6))] for side in names]
        meaning = None
    typed = rng.choice([[""], ["", "2", "3 ", "0.5 ", "1/2 "]])
    left, right = (" + ".join(rng.choice(typed) + name for name in side) for side in names)
    return f"{left} {rng.choice(['->', '=', '→', '<=>', '==', '-->', '⇌'])} {right}", meaning


def check_equation(text: str, meaning: list[int] | None) -> None:
    with suppress(InputError):
        network = network_from_equations([text])
        assert all(network.species) and network.written(network.reactions[0]), "a species with no name"
    answer = balance(text, time_limit=1)
    assert meaning in (None, answer.coefficients), "misread"
    for coefficients in (answer.coefficients, *answer.independent):
        totals: Counter = Counter()
        for name, side, coefficient in zip(answer.species, answer.sides, coefficients, strict=True):
            atoms = {name: 1} if name == "M" else readings(name)[0].composition
            totals.update({element: side * coefficient * count for element, count in atoms.items()})
        assert any(coefficients) and min(coefficients) >= 0 and not any(totals.values()), "not balanced"


def _generators(rng: random.Random) -> tuple[str, int]:
    """A cycle and a swap of two of its neighbours give a symmetric group. Another cycle adds a cyclic factor."""
    size, more = rng.randint(2, 4), rng.randint(1, 5)
    points, comma = rng.sample(range(1, 30), size + more), rng.choice([",", ", ", " "])
    words = [f"({comma.join(map(str, cycle))})" for cycle in (points[:size], points[:2], points[size:])]
    return rng.choice(["{}", "Group({})", "Group([ {} ]);", "<{}>"]).format(", ".join(words)), math.factorial(
        size
    ) * more


def _factor(rng: random.Random) -> tuple[str, int]:
    n = rng.randint(3, 12)
    family, n, order = rng.choice(
        [("Z", n, n), ("C", n, n), ("D", n, 2 * n), ("Q", 8, 8), ("S", 3, 6), ("A", 4, 12), ("U", 15, 8), ("Z", 2, 2)]
    )
    power = rng.choice([1, 2, 3]) if order < 4 else 1
    return family + rng.choice(["{}", "/{}Z", "_{{{}}}", "({})"]).format(n) + f"^{power}" * (power > 1), order**power


def make_name(rng: random.Random) -> tuple[str, int]:
    factors = [_factor(rng) for _ in range(rng.randint(1, 2))]
    product = rng.choice(["x", " × "]).join(name for name, _ in factors), math.prod(order for _, order in factors)
    name, order = rng.choice([product, _generators(rng)])
    formula = rng.choice(["x+y", "x-y", "x^2+xy+y^2", "3x³+y", "x/y if y is odd else x-y"])
    return rng.choice([(name, order)] * 3 + [(f"xyx^-1 in {name}", order), (f"{formula} mod 13", 13)])


def check_name(text: str, order: int | None) -> None:
    is_operation = re.search("mod|in", text)
    table = (named_operation if is_operation else named_group)(text)
    size = len(table.labels)
    assert order in (None, size), "misread"
    assert len(set(table.labels)) == size and table.cells.shape == (size, size), "labels unlike the cells"
    assert table.cells.min() >= 0 and table.cells.max() < size, "a cell that is no element"
    assert is_operation or size > 300 or certify(table.cells, table.labels).is_group, "no group"


def _as_gap(cells: np.ndarray, rng: random.Random) -> tuple[str, list[str]]:
    rows = (", ".join(str(cell + 1) if cell != UNKNOWN else "fail" for cell in row) for row in cells)
    text = "[ " + ", ".join(f"[ {row} ]" for row in rows) + " ]"
    text = re.sub(", ", lambda _: rng.choice([", "] * 5 + [", \n  "]), text)
    before = rng.choice(["", "gap> MultiplicationTable(G);\n", "T := "])
    return before + text + rng.choice(["", ";\n", "\ngap> "]), [str(number + 1) for number in range(len(cells))]


def _as_sage(cells: np.ndarray, rng: random.Random) -> tuple[str, list[str]]:
    form = rng.choice(["{letter}", "{number:02}", "(1,{number})", "(0, {number})", "x^{number}"])
    labels = [form.format(letter=chr(97 + number), number=number) for number in range(len(cells))]
    width = max(map(len, labels))
    words = [word.rjust(width) for word in (*labels, "?")]
    lines = [f"{rng.choice('*+'):>{width}}  {' '.join(words[:-1])}", " " * width + "+" + "-" * (width + 1) * len(cells)]
    lines += [f"{word}| {' '.join(words[cell] for cell in row)}" for word, row in zip(words, cells, strict=False)]
    return rng.choice(["", "sage: G.cayley_table()\n"]) + "\n".join(lines) + "\n", labels


def make_table(rng: random.Random) -> tuple[str, tuple[list[str], list]]:
    order = rng.choice([2, 3, 3, 4, 6, 11])
    cells = np.add.outer(rng.sample(range(order), order), rng.sample(range(order), order)) % order
    cells.flat[rng.sample(range(order, order**2), rng.randint(0, order - 1))] = UNKNOWN
    text, labels = rng.choice([_as_gap, _as_sage])(cells, rng)
    return text.replace("\n", rng.choice(["\n", "\r\n"])), (labels, cells.tolist())


def check_table(text: str, meaning: tuple[list[str], list] | None) -> None:
    with tempfile.NamedTemporaryFile(suffix=".txt") as file:
        file.write(text.encode())
        file.flush()
        table = read_cayley_table(Path(file.name))
    size = len(table.labels)
    assert meaning in (None, (table.labels, table.cells.tolist())), "misread"
    assert len(set(table.labels)) == size > 1 and table.cells.shape == (size, size), "labels unlike the cells"
    assert table.cells.min() >= UNKNOWN and table.cells.max() < size, "a cell that is no element"


CHEMICAL = [*"HOC()[]{}+-^.,*/·=₂₄³⁺½e01234 ", "Fe", "H2O", "(aq)", "(S)", "e-", "2+", "42-", ".5", ")99", "•", "(II)"]
TARGETS = {
    "formulas": Target(make_formula, check_formula, CHEMICAL),
    "equations": Target(make_equation, check_equation, [*CHEMICAL, " + ", "->", "<-", "(+M)", "M", " + O2-", "1e9 "]),
    "names": Target(
        make_name, check_name, [*"ZCDQSAUxy^/_(),;[]<>-+*{}01279 ", "Group", "mod", " in ", "(1,2),", "xZ2"]
    ),
    "tables": Target(
        make_table, check_table, [*"[](),;|+-:*?.=>01a \n", "[[", "]]", "|--", "\\\n", "fail", "```", ".0"]
    ),
}


class Hang(BaseException):
    """Not an `Exception`, so that no parser can catch it."""


@contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    def interrupt(*_: object) -> None:
        raise Hang

    before = signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def outcomes(name: str, seed: int) -> Iterator[tuple[str, str]]:
    """Endless cases: each text, and "read", "refused" or a fault with its place."""
    target = TARGETS[name]
    for number in itertools.count():
        rng = random.Random(f"{seed} {number}")
        text, meaning = target.make(rng)
        if rng.random() < 0.85:
            text, meaning = mutated(text, target.pieces, rng), None
        try:
            with cpu_limit(HANG_SECONDS):
                target.check(text, meaning)
            outcome = "read"
        except InputError as error:
            outcome = "refused" if meaning is None else f"valid text refused: {str(error)[-40:]}"
        except (Exception, Hang) as error:
            frame = traceback.extract_tb(error.__traceback__)[-1 - isinstance(error, Hang)]
            outcome = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno} {str(error)[:30]}"
        yield text, outcome


def fuzz(name: str, seconds: float, seed: int) -> int:
    """Print the counts, and the shortest text for each fault. Returns the number of faulty cases."""
    counts, shortest, slowest = Counter(), {}, (0.0, "")
    started = last = time.process_time()
    for text, outcome in outcomes(name, seed):
        now = time.process_time()
        slowest, last = max(slowest, (now - last, text)), now
        counts[outcome] += 1
        shortest[outcome] = min(shortest.get(outcome, text), text, key=len)
        if now - started >= seconds:
            break
    total, read, refused = counts.total(), counts.pop("read", 0), counts.pop("refused", 0)
    faults, spent = counts.total(), last - started
    print(f"{name}: {total:,} cases in {spent:.0f} s: {read:,} read, {refused:,} refused, {faults} faults")
    print(f"  the slowest took {slowest[0]:.2f} s: {slowest[1][:80]!r}, of {len(slowest[1]):,} characters", flush=True)
    for outcome, count in counts.items():
        print(f"  {count} × {outcome}: {shortest[outcome][:200]!r}", flush=True)
    return faults


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"any of {', '.join(TARGETS)}; by default all")
    parser.add_argument("--seconds", type=float, default=600, help="CPU time for each target")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    raise SystemExit(sum(fuzz(name, options.seconds, options.seed) for name in options.targets or TARGETS) > 0)
