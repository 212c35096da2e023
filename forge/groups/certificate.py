"""An exact test of whether a table is a group."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# A group needs at most log₂ of its order of generators. Other tables may need one for each element.
MAX_COMPARISONS = 2**29


class Finding(NamedTuple):
    """`holds` is None if it was not decided. Where it is False, `detail` is a witness."""

    holds: bool | None
    detail: str


@dataclass(frozen=True)
class Certificate:
    findings: dict[str, Finding]

    @property
    def witness(self) -> str | None:
        """Why the table is no group, or None if it is one."""
        failed = [self.findings[axiom] for axiom in _MOST_TELLING if self.findings[axiom].holds is False]
        return failed[0].detail if failed else None

    @property
    def is_group(self) -> bool:
        return all(finding.holds for finding in self.findings.values())


_MOST_TELLING = ("closure", "associativity", "identity", "inverses")


def certify(cells: np.ndarray, labels: Sequence[str]) -> Certificate:
    if (outside := (cells < 0) | (cells >= len(cells))).any():
        a, b = divmod(int(outside.argmax()), len(cells))
        rest = dict.fromkeys(("identity", "inverses", "associativity"), Finding(None, "the table is not closed"))
        return Certificate({"closure": Finding(False, f"{labels[a]} · {labels[b]} is no element")} | rest)
    findings = {"closure": Finding(True, f"all {cells.size:,} products are elements")}
    findings |= _identity_and_inverses(cells, labels)
    return Certificate(findings | {"associativity": _associativity(cells, labels, findings["inverses"].holds)})


def _identity_and_inverses(cells: np.ndarray, labels: Sequence[str]) -> dict[str, Finding]:
    elements = np.arange(len(cells), dtype=cells.dtype)
    on_left, on_right = cells == elements, elements == cells.T
    e = int((on_left.sum(1) + on_right.sum(1)).argmax())
    for kept, form in ((on_left[e], "{e} · {a}"), (on_right[e], "{a} · {e}")):
        if not kept.all():
            a = labels[kept.argmin()]
            witness = f"no element is an identity: {labels[e]} comes nearest, but {form.format(e=labels[e], a=a)} ≠ {a}"
            return {"identity": Finding(False, witness), "inverses": Finding(None, "there is no identity")}
    is_identity = cells == e
    inverses = Finding(True, "every element has one")
    if len(lacking := np.flatnonzero(~(is_identity & is_identity.T).any(1))):
        inverses = Finding(False, f"{labels[lacking[0]]} has no inverse")
    return {"identity": Finding(True, f"it is {labels[e]}"), "inverses": inverses}


def _associativity(cells: np.ndarray, labels: Sequence[str], may_be_group: bool | None) -> Finding:
    """Light's test: the b with (ab)c = a(bc) for all a and c are closed under the product, so generators suffice."""
    reached = np.zeros(len(cells), dtype=bool)
    generators: list[int] = []
    while not reached.all():
        if not may_be_group and len(generators) * cells.size > MAX_COMPARISONS:
            return Finding(None, f"it holds around {len(generators)} elements, and the rest were not tried")
        # From the end, since the identity, which generates nothing, is usually first.
        b = int(np.flatnonzero(~reached)[-1])
        if (wrong := cells[cells[:, b]] != cells.take(cells[b], axis=1)).any():
            a, c = divmod(int(wrong.argmax()), len(cells))
            x, y, z = labels[a], labels[b], labels[c]
            return Finding(False, f"({x} · {y}) · {z} ≠ {x} · ({y} · {z})")
        generators.append(b)
        reached[b] = True
        # Multiplying all that is reached by all that is new doubles the length of the words each time.
        frontier = np.array([b])
        while len(frontier) and not reached.all():
            new = np.zeros_like(reached)
            new[cells[reached][:, frontier]] = True
            frontier = np.flatnonzero(new & ~reached)
            reached |= new
    return Finding(True, f"by Light's test on the generators {', '.join(labels[b] for b in generators[:16])}")
