"""All that is measured of one model, or why it cannot be."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from forge.algebra.settings import AXIOMS
from forge.analysis import components
from forge.analysis.ablation import ablated_losses, control_blocks, logits_by_product
from forge.analysis.arrays import TableArrays
from forge.analysis.spectrum import against_shuffles, is_constant, key_blocks, spectrum
from forge.analysis.timing import Duration, onset, time_to_learn
from forge.analysis.wedderburn import nearest_group, separating_classes
from forge.errors import InputError
from forge.groups.certificate import certify
from forge.groups.families import named_group
from forge.groups.isotypic import Blocks
from forge.groups.table import UNKNOWN
from forge_apps.group.settings import GroupAnalyzeSettings

Measured = dict[str, Any] | str
"""A measure's numbers, or the reason that there are none."""

# The whole tensor's shares take every pair of components.
MOST_PAIRED = 8192


@dataclass(frozen=True)
class Subject:
    """
    chosen: the settings that its user chose, by which conditions are told apart.
    fit, fit_settings: which fit of the curves made the model, and how it departed from the run's settings.
    """

    model: TableArrays
    chosen: frozenset[str]
    snapshots: Mapping[int, Callable[[], TableArrays]] | None = None
    fit: int = 0
    fit_settings: Mapping[str, Any] = field(default_factory=dict)


def fingerprint(cells: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(cells, np.int16).data).hexdigest()


class Groups(dict[str, Blocks]):
    """Models of one table share its characters."""

    def of(self, cells: np.ndarray) -> Blocks:
        if (key := fingerprint(cells)) not in self:
            self[key] = Blocks.of(cells)
        return self[key]


class Standing(NamedTuple):
    """Whether the model generalised: None if nothing shows it."""

    generalised: bool | None
    sentence: str


@dataclass(frozen=True, eq=False)
class Study:
    subject: Subject
    settings: GroupAnalyzeSettings
    groups: Groups

    @property
    def model(self) -> TableArrays:
        return self.subject.model

    @cached_property
    def _whole_truth(self) -> np.ndarray | None:
        table = self.model.table
        return table if table is not None and (table != UNKNOWN).all() else None

    @cached_property
    def true_witness(self) -> str | None:
        """Why the true table is no group, if it is whole and is none."""
        if (truth := self._whole_truth) is None or fingerprint(truth) in self.groups:
            return None
        return certify(truth, self.model.labels).witness

    @cached_property
    def predicted_witness(self) -> str | None:
        predicted = self.model.predicted
        return None if predicted is None else certify(predicted, self.model.labels).witness

    @cached_property
    def recovered(self) -> Blocks | None:
        """The group in the predicted table. A table that is truly no group is not mended into one."""
        if (table := self.model.predicted) is not None and self.predicted_witness:
            table = None if self.true_witness else nearest_group(table)
        return None if table is None else self.groups.of(table)

    @cached_property
    def blocks(self) -> Blocks | None:
        """The group that the model is measured against: the true one, or failing that the one it predicts."""
        if self._whole_truth is not None and not self.true_witness:
            return self.groups.of(self._whole_truth)
        return self.recovered

    @cached_property
    def standing(self) -> Standing:
        model, least = self.model, self.settings.min_accuracy
        accuracy, cells = model.held_out_accuracy, "its held-out cells"
        if accuracy is not None and model.held_out is not None:
            cells = f"{model.held_out.sum():,} held-out cells"
        elif len(curve := self.curve("held_out_accuracy")[1]):
            accuracy, cells = float(curve[-1]), "its held-out cells, by its curve"
        if accuracy is not None:
            score = f"it is right in {accuracy:.2%} of {cells}, where guessing gives {1 / model.order:.2%}"
            if accuracy >= max(least, 0.5):
                return Standing(True, f"The model has generalised: {score}.")
            if accuracy >= least:
                return Standing(None, f"The model has not generalised, but is measured as asked: {score}.")
            return Standing(False, f"The model has not generalised: {score}. Measures need {least:.0%}.")
        if model.predicted is None or model.table is None or not (known := model.table != UNKNOWN).any():
            lacking = "the true results" if model.predicted is not None else "its predictions"
            return Standing(None, f"Whether the model has generalised cannot be told without {lacking}.")
        agreement = (model.predicted == model.table)[known].mean()
        score = f"agrees with {agreement:.2%} of the {known.sum():,} known cells"
        # A group may rightly overrule a table's slips.
        overrules = self.predicted_witness is None and (self.true_witness or not known.all())
        if agreement < (min(least, 0.5) if overrules else least):
            return Standing(False, f"The model has not learned the table: it {score}. Measures need {least:.0%}.")
        why = "no cell was held out" if model.train is not None else "`train` does not say which were held out"
        return Standing(None, f"The model {score}. Its generalisation is not measured, as {why}.")

    @property
    def no_group(self) -> str:
        if self.true_witness:
            return "the table is no group"
        if self.predicted_witness:
            return "the predicted table is no group"
        return "it needs the group, as `group` or a whole `table`"

    def obstacle(self, blocks: Blocks | None) -> str | None:
        """Why the weights cannot be read against these blocks."""
        if self.standing.generalised is False:
            return "the model has not generalised"
        return self.no_group if blocks is None else None

    def curve(self, name: str, own_fit: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The steps at which a metric was logged, and its values: of all the fits, or of the model's own."""
        curves = self.model.curves
        if name not in curves:
            return np.empty(0), np.empty(0)
        kept = ~np.isnan(curves[name])
        if own_fit and "fit" in curves:
            kept &= curves["fit"] == self.subject.fit
        return curves["step"][kept], curves[name][kept]

    def _time_to(self, name: str, own_fit: bool = False) -> Duration | None:
        steps, accuracy = self.curve(name, own_fit)
        return time_to_learn(steps, accuracy) if len(steps) else None

    @cached_property
    def duration(self) -> Duration | None:
        """Steps to 99% of the held-out cells, restarts included."""
        return self._time_to("held_out_accuracy")

    @cached_property
    def spectral_basis(self) -> tuple[Blocks | None, list[int]]:
        """The blocks of the spectrum, and the model's number for each of their elements."""
        labels, elements = self.model.labels, list(range(self.model.order))
        if self.settings.basis is None:
            return self.blocks, elements
        group = named_group(self.settings.basis)
        if len(group.labels) != len(labels):
            raise InputError(
                f"--basis {self.settings.basis} has {len(group.labels)} elements, and {self.model.name} has "
                f"{len(labels)}. Name a group of that order."
            )
        number_of = dict(zip(labels, elements, strict=True))
        by_name = set(labels) == set(group.labels)
        return self.groups.of(group.cells), [number_of[label] for label in group.labels] if by_name else elements

    def embedding_of(self, model: TableArrays) -> np.ndarray | None:
        """In the order of `spectral_basis`. With one-hot inputs, the first layer is the embedding."""
        embedding = model.embedding if model.embedding is not None or model.sides is None else np.hstack(model.sides)
        return None if embedding is None or is_constant(embedding) else embedding[self.spectral_basis[1]]

    @cached_property
    def spectrum(self) -> Measured:
        blocks, embedding = self.spectral_basis[0], self.embedding_of(self.model)
        if reason := self.obstacle(blocks):
            return reason
        if embedding is None:
            return "it needs an `embedding`" + " that differs between elements" * (self.model.embedding is not None)
        assert blocks is not None
        found = spectrum(embedding, blocks)
        key = [blocks.names[block] for block in key_blocks(found.shares, blocks)]
        energy = blocks.irrep_energy(embedding).sum(1)
        listed = {"blocks": blocks.names[1:], "key_blocks": key, "irrep_shares": energy / energy.sum()}
        return asdict(found) | asdict(against_shuffles(embedding, blocks)) | listed

    @cached_property
    def _shares(self) -> np.ndarray:
        """Those of the embedding, or failing one, of the logits. It needs `blocks` and logits."""
        assert self.blocks is not None
        if self.settings.basis is None and not isinstance(self.spectrum, str):
            return self.spectrum["shares"]
        by_product = logits_by_product(self.model.logits, self.blocks.characters.cells)
        return np.zeros(len(self.blocks) - 1) if is_constant(by_product) else spectrum(by_product, self.blocks).shares

    @property
    def key_blocks(self) -> np.ndarray:
        assert self.blocks is not None
        return key_blocks(self._shares, self.blocks)

    @cached_property
    def ablation(self) -> Measured:
        if reason := self.obstacle(blocks := self.blocks):
            return reason
        if not self.model.has_logits:
            return "it needs `logits`, or the weights that give them"
        assert blocks is not None
        if not len(key := self.key_blocks):
            return "no block has more than its share of the energy"
        choices = key, control_blocks(key, blocks)
        found, control = ablated_losses(self.model.logits, blocks, self.model.train, choices)
        key_names, control_names = ([blocks.names[block] for block in chosen] for chosen in choices)
        controls = {"control_restricted": control.restricted, "control_excluded": control.excluded}
        named = {"key_blocks": key_names, "key_share": self._shares[key - 1].sum(), "control_blocks": control_names}
        return asdict(found) | controls | named

    @cached_property
    def wedderburn(self) -> Measured:
        if self.model.predicted is None:
            return "it needs `logits`, `predicted`, or the weights that give them"
        if self.recovered is None:
            return "the table is no group" if self.true_witness else "the predicted table is no group"
        group, truth = self.recovered.characters, None if self.true_witness else self._whole_truth
        return {
            "mended_cells": int((group.cells != self.model.predicted).sum()),
            "is_true_table": None if truth is None else np.array_equal(group.cells, truth),
            "classes": len(group.values),
            "separating_classes": separating_classes(group),
        }

    @cached_property
    def components(self) -> Measured:
        if reason := self.obstacle(blocks := self.blocks):
            return reason
        if (factors := bilinear_factors(self.model)) is None:
            return "it needs a bilinear model's `left_weight`, `right_weight` and `readout`"
        assert blocks is not None
        found, random = components.component_masses(*factors, blocks), components.random_components(blocks)
        cubes, squares = (components.predicted_shares(blocks, power) for power in (3, 2))
        return {
            "count": len(found.masses),
            "blocks": blocks.names,
            "shares": found.shares,
            "tensor_shares": components.tensor_shares(*factors, blocks) if len(found.masses) <= MOST_PAIRED else None,
            "predicted_by_cubes": cubes,
            "predicted_by_squares": squares,
            "random_shares": random.shares,
            "distance_from_cubes": float(abs(found.shares - cubes).sum() / 2),
            "distance_from_squares": float(abs(found.shares - squares).sum() / 2),
            "largest_gap_from_cubes": float(abs(found.shares - cubes).max()),
            "largest_irreps_share": float(found.shares[blocks.dimensions == blocks.dimensions.max()].sum()),
            "purity": found.purity,
            "random_purity": random.purity,
            "remixed_purity": components.remixed_components(factors[2], blocks).purity,
        }

    @cached_property
    def timing(self) -> Measured:
        logged = [axiom for axiom in AXIOMS if len(self.curve(f"{axiom}_loss", own_fit=True)[0])]
        if not logged:
            return "it needs a curve of an axiom's loss, such as `identity_loss`"
        memorised, generalised = (
            None if (time := self._time_to(name, own_fit=True)) is None or time.censored else time.steps
            for name in ("train_accuracy", "held_out_accuracy")
        )
        weights, axioms = {**self.model.settings, **self.subject.fit_settings}, {}
        for axiom in logged:
            steps, loss = self.curve(f"{axiom}_loss", own_fit=True)
            step = onset(steps, loss, self.settings.axiom_threshold)
            lead = None if step is None or generalised is None else generalised - step
            axioms[axiom] = {
                "step": step,
                "lead": lead,
                "always_below": bool(loss.max() < self.settings.axiom_threshold),
                "last": loss[-1],
                "weight": weights.get(f"{axiom}_weight"),
            }
        return {"memorised": memorised, "generalised": generalised, "axioms": axioms}

    @cached_property
    def results(self) -> dict[str, Any]:
        """What analysis.json says of this model."""
        measures = {
            "spectrum": self.spectrum,
            "ablation": self.ablation,
            "wedderburn": self.wedderburn,
            "components": self.components,
            "axiom_timing": self.timing,
        }
        group, duration = self.recovered and self.recovered.characters, self.duration
        return {
            "order": self.model.order,
            "generalised": self.standing.generalised,
            "held_out_accuracy": self.model.held_out_accuracy,
            "steps_to_99": None if duration is None or duration.censored else duration.steps,
            "is_group": None if self.model.predicted is None else self.predicted_witness is None,
            "irrep_dimensions": group and group.dimensions,
            "frobenius_schur": group and group.indicators,
            "class_sizes": group and group.class_sizes,
            **{name: None if isinstance(one, str) else one for name, one in measures.items()},
            "not_measured": {name: one for name, one in measures.items() if isinstance(one, str)},
        }


def bilinear_factors(model: TableArrays) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The three factors of a bilinear model's tensor, unless it is none or is zero."""
    if model.activation != "product" or model.sides is None or model.readout is None:
        return None
    left, right, output = (factor.astype(float) for factor in (*model.sides, model.readout))
    return (left, right, output) if (left.any(0) & right.any(0) & output.any(0)).any() else None
