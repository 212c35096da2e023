"""What can be said, exactly, of a predicted table. Held-out cells play no part."""

from dataclasses import dataclass
from time import perf_counter
from typing import Literal

import numpy as np

from forge.groups.certificate import Certificate, certify
from forge.groups.deduction import Deduction, deduce
from forge.groups.table import UNKNOWN, CayleyTable
from forge_apps.group.examples import Examples

Status = Literal["solved", "corrected", "undetermined", "no group", "unsolved"]


@dataclass(frozen=True)
class Verdict:
    """`changed` marks the training cells that the model contradicts."""

    status: Status
    certificate: Certificate
    deduction: Deduction
    deduction_seconds: float
    changed: np.ndarray
    known: int

    @classmethod
    def of(cls, predicted: np.ndarray, examples: Examples) -> "Verdict":
        labels, given = examples.truth.labels, examples.given
        certificate, changed = certify(predicted, labels), examples.known & (predicted != given)
        started = perf_counter()
        deduction = deduce(CayleyTable(labels, given))
        seconds = perf_counter() - started
        status: Status = "unsolved"
        if not certificate.is_group:
            status = "no group" if deduction.status == "contradiction" and not changed.any() else "unsolved"
        elif not changed.any():
            status = "solved" if deduction.status == "complete" else "undetermined"
        elif deduction.status == "contradiction" and examples.evidence.excuses(
            examples.train, predicted[*examples.train[:2]]
        ):
            rest = deduce(CayleyTable(labels, np.where(changed, UNKNOWN, given)))
            status = "corrected" if rest.status == "complete" else "undetermined"
        return cls(status, certificate, deduction, seconds, changed, examples.train.shape[1])

    def sentence(self) -> str:
        agreement = f"agrees with all {self.known:,} training cells"
        if count := int(self.changed.sum()):
            agreement = f"differs from {count:,} of {self.known:,} training cells, listed in changed.csv"
        group, witness = f"a group of order {len(self.changed):,}", self.certificate.witness
        found = f"no group, as {witness}," if witness else group
        return {
            "solved": f"Solved: the predicted table is {group}, and the only one that {agreement}.",
            "corrected": f"Corrected: the predicted table is {group}. It {agreement}; the others determine it.",
            "undetermined": f"A best guess: the predicted table is {group} and {agreement}, but they are too few "
            "to show that no other group does as well.",
            "no group": f"No group has these cells. The predicted table {agreement}, and in it {witness}."
            + " Its other cells are a best guess." * (self.known < self.changed.size),
            "unsolved": f"Not solved: the predicted table is {found} and {agreement}. It is a best guess.",
        }[self.status]

    def deduction_sentence(self, predicted: np.ndarray) -> str:
        if self.deduction.status == "contradiction":
            return "Exact deduction finds that no group has all the training cells, and so fills in none."
        forced = self.deduction.cells != UNKNOWN
        differing = int((forced & (self.deduction.cells != predicted)).sum())
        agreement = f"the model differs in {differing:,} cells" if differing else "the model agrees"
        if self.deduction.status == "complete":
            offer = " Its table is in deduced.csv." if differing else ""
            return f"Exact deduction completes the table in {self.deduction_seconds:.2g} s, and {agreement}.{offer}"
        gained, unknown = forced.sum() - self.known, forced.size - self.known
        return f"Exact deduction fills in {gained:,} of the {unknown:,} other cells, and {agreement}."
