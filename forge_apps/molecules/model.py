"""A trained model, applied to SMILES."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from forge.errors import InputError
from forge.registry import MESSAGE_HEADS
from forge.runs.saved import SavedModel
from forge_apps.molecules.domain import Domain
from forge_apps.molecules.ensemble import Calibration, Ensemble, Estimate
from forge_apps.molecules.features import Featurised, featurise
from forge_apps.molecules.kernel import KernelModel, KernelWeights
from forge_apps.molecules.network import MoleculeNetwork
from forge_apps.molecules.settings import NetworkSettings
from forge_apps.molecules.storage import unpacked
from forge_apps.molecules.targets import Target


@dataclass(frozen=True)
class PropertyModel:
    """`shares` is each member's weight for each target. A lone network, or a snapshot, has no `calibration`."""

    ensemble: Ensemble
    shares: np.ndarray
    calibration: Calibration | None
    targets: Sequence[Target]
    conditions: Sequence[str]
    domain: Domain
    settings: NetworkSettings

    @classmethod
    def load(cls, settings: NetworkSettings, saved: SavedModel) -> Self:
        about, kept = saved.description, saved.stored.get("ensemble")
        targets = [Target(**target | {"classes": tuple(target["classes"])}) for target in about["targets"]]
        conditions, domain = about["conditions"], unpacked(Domain, about["domain"])
        head = saved.head_factory(MESSAGE_HEADS, settings.head)
        networks = [
            replace(saved, stored={"weights": weights}).fill(
                MoleculeNetwork(head, settings, domain.ranges.shape[1], len(targets))
            )
            for weights in saved.stored.get("members", [saved.stored["weights"]])
        ]
        shares, calibration, kernel = np.ones((1, len(targets))), None, None
        if kept:
            shares, calibration = np.array(kept["shares"]), unpacked(Calibration, kept["calibration"])
            kernel = kept["kernel"] and KernelModel(unpacked(KernelWeights, kept["kernel"]), len(conditions))
        return cls(Ensemble(networks, kernel), shares, calibration, targets, conditions, domain, settings)

    def predict(self, smiles: Sequence[str], features: Mapping[str, Any] | None = None) -> dict[str, np.ndarray]:
        """The columns that `forge-app predict` adds, by name. A row that cannot be read has NaN, and a flag.

        `features` gives each of the run's --features: one number, or one for each SMILES.
        """
        smiles = [smiles] if isinstance(smiles, str) else [text if isinstance(text, str) else "" for text in smiles]
        conditions = np.zeros((len(smiles), len(self.conditions)))
        for column, name in enumerate(self.conditions):
            if features is None or name not in features:
                raise InputError(f"This model also needs {name!r}. Pass features={{{name!r}: values}}.")
            conditions[:, column] = features[name]
        unusable = {
            row: f"{self.conditions[at]} is blank" for row, at in np.argwhere(~np.isfinite(conditions)).tolist()
        }
        return self.apply(featurise(smiles, self.settings.descriptors), conditions, unusable)

    def apply(self, read: Featurised, conditions: np.ndarray, unusable: Mapping[int, str]) -> dict[str, np.ndarray]:
        """As `predict`, from molecules that are read already. `unusable` says why some rows' conditions are."""
        flags = read.flags
        values, spreads = np.full((2, len(flags), len(self.targets)), np.nan)
        if len(read.rows):
            known = np.nan_to_num(conditions[read.rows], posinf=0, neginf=0)
            graphs = replace(read.graphs, features=np.hstack([read.graphs.features, known]))
            opinions = self.ensemble.opinions(graphs, np.arange(len(graphs)))
            values[read.rows], spreads[read.rows] = Estimate.of(opinions, self.shares)
            for caution, applies in self.domain.cautions(graphs, self.conditions):
                for row in read.rows[applies]:
                    flags[row] = f"{flags[row]}; {caution}" if flags[row] else caution
        for row, reason in unusable.items():
            if not np.isnan(values[row]).all():
                values[row], flags[row] = np.nan, reason
        widths = self.calibration.half_widths(spreads) if self.calibration else None
        columns: dict[str, np.ndarray] = {}
        for index, target in enumerate(self.targets):
            columns |= target.columns(values[:, index], None if widths is None else widths[:, index])
        return columns | {"flag": np.array(flags, dtype=object)}
