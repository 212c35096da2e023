"""How well a head has learned a network, and whether it found the laws that it was never shown."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
from torch import nn

from forge.training.fit import Fit
from forge.training.trainer import new_fit
from forge_apps.stoichiometry.model import NetworkModel
from forge_apps.stoichiometry.task import SAMPLE_ROWS, ReactionTask


def principal_cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Cosines of the principal angles between the spans of two sets of independent rows, the largest first."""
    bases = [np.linalg.qr(rows.T)[0] for rows in (first, second)]
    return np.linalg.svd(bases[0].T @ bases[1], compute_uv=False).clip(max=1)


def with_random_fibers(task: ReactionTask, fit: Fit) -> nn.Module:
    """The control: the trained head with newly drawn fibers. One with no fibers is all new."""
    # Another seed, since trained fibers still resemble those that they started from.
    untrained = new_fit(task, replace(fit.settings, seed=fit.settings.seed ^ 1)).model.eval()
    control = deepcopy(fit.model)
    fibers = [name for name, part in control.named_modules() if getattr(part, "parameter_role", "") == "fiber"]
    for name in fibers:
        control.get_submodule(name).load_state_dict(untrained.get_submodule(name).state_dict())
    return control if fibers else untrained


class Scorer:
    """Predictions are asked for held-out reactants, and for random mixtures, on which the laws are read off."""

    def __init__(self, task: ReactionTask) -> None:
        self.task, self.laws = task, NetworkModel(task.laws).matrix()
        self.reactants, self.products = task.held_out[:SAMPLE_ROWS].numpy().astype(float).transpose(1, 0, 2)
        train = task.train.numpy().astype(float)
        species = train.shape[2]
        # Every species is as common as any other here, so a head cannot seem to conserve one that is merely rare.
        mixtures = np.random.default_rng(0).poisson(train[:, 0].mean(), (max(SAMPLE_ROWS, 10 * species), species))
        self.inputs = np.vstack([self.reactants, mixtures])
        self._linear = np.linalg.lstsq(train[:, 0], train[:, 1] - train[:, 0])[0]

    def of_head(self, head: nn.Module) -> np.ndarray:
        return NetworkModel(self.task.laws, head).raw_products(self.inputs)

    def of_linear_map(self) -> np.ndarray:
        return self.inputs + self.inputs @ self._linear

    def directions(self, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How much a model changes the mixtures along each principal direction, and the directions: the least first."""
        changes = np.nan_to_num(predicted - self.inputs, posinf=0, neginf=0)[len(self.reactants) :]
        _, lengths, directions = np.linalg.svd(changes / len(changes) ** 0.5, full_matrices=False)
        return lengths[::-1], directions[::-1]

    def alignment(self, predicted: np.ndarray) -> float | None:
        """The cosine of the widest angle between the laws and as many of the directions that change least."""
        if not 0 < len(self.laws) < self.laws.shape[1]:
            return None
        return float(principal_cosines(self.directions(predicted)[1][: len(self.laws)], self.laws)[-1])

    def scores(self, predicted: np.ndarray) -> dict[str, float | None]:
        raw = predicted[: len(self.reactants)]
        snapped = NetworkModel(self.task.laws).snap(self.reactants, raw)
        scores: dict[str, float | None] = {}
        for suffix, whole in (("", snapped.values), ("_unprojected", raw.round())):
            scores[f"conservation{suffix}"] = float(((whole - self.reactants) @ self.laws.T == 0).all(1).mean())
            scores[f"exact_match{suffix}"] = float((whole == self.products).all(1).mean())
        return scores | {"alignment": self.alignment(predicted)}
