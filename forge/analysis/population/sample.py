"""The models that enter a population's analysis, and the stacked arrays that its measures take."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from forge.analysis.arrays import TableArrays
from forge.analysis.conditions import conditions
from forge.analysis.population import GROKKED
from forge.analysis.population.budget import collapsed_budget, irrep_budget
from forge.analysis.population.geometry import gram, match_units
from forge.analysis.population.perturbation import Probe
from forge.analysis.population.scaffold import Harmonics
from forge.analysis.population.weights import flattened, moved_to, shapes
from forge.errors import InputError
from forge.groups.isotypic import Blocks
from forge.groups.table import UNKNOWN

# Logits and activations are each held for every model and cell. Z/97 with 220 models needs 265 million.
MAX_NUMBERS = 2**29


class Unavailable(Exception):
    """A measure cannot be taken. The message is the plain statement that stands in its place."""


def accuracy_of(model: TableArrays) -> float | None:
    """On its held-out cells; failing that, as its curve ends; failing that, on the whole table."""
    if model.held_out_accuracy is not None:
        return model.held_out_accuracy
    if np.isfinite(logged := model.curves.get("held_out_accuracy", np.zeros(0))).any():
        return float(logged[np.isfinite(logged)][-1])
    if model.table is None or model.predicted is None:
        return None
    return float((model.predicted == model.table)[model.table != UNKNOWN].mean())


def grokked(models: Sequence[TableArrays]) -> list[TableArrays]:
    """Dixon's filter. A model whose accuracy cannot be known is kept."""
    return [model for model in models if (accuracy := accuracy_of(model)) is None or accuracy >= GROKKED]


class Sample:
    """Models of one table. An array that they do not all allow raises `Unavailable`, which says what it needs."""

    def __init__(self, models: Sequence[TableArrays]) -> None:
        self.models, self.order = models, models[0].order
        self._pairs = np.indices((self.order, self.order)).reshape(2, -1)
        self._alignments: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def __len__(self) -> int:
        return len(self.models)

    def _need(self, has: Sequence[bool], what: str) -> None:
        if not all(has):
            raise Unavailable(f"This needs {what}, which {self.models[has.index(False)].name} lacks.")

    @cached_property
    def table(self) -> np.ndarray:
        self._need([model.table is not None for model in self.models], "the true results, as `group` or `table`")
        return np.asarray(self.models[0].table)

    @cached_property
    def seeds(self) -> np.ndarray:
        self._need([model.seed is not None for model in self.models], "each model's `seed`")
        return np.array([model.seed for model in self.models])

    @cached_property
    def schedules(self) -> np.ndarray:
        """A label for each model, shared by those whose settings differ only in the seed."""
        labels = np.empty(len(self), object)
        for label, places in conditions([model.settings for model in self.models]).items():
            labels[places] = label
        return labels

    @cached_property
    def cyclic(self) -> np.ndarray:
        return np.array([bool(model.settings.get("weight_decay_peak")) for model in self.models])

    @cached_property
    def blocks(self) -> Blocks:
        if (self.table == UNKNOWN).any():
            raise Unavailable("This needs the irreps of the table, which has unknown cells.")
        try:
            return Blocks.of(self.table)
        except InputError as error:
            raise Unavailable(str(error)) from None

    @cached_property
    def harmonics(self) -> Harmonics:
        if len(self.blocks) < 3:
            raise Unavailable("This group has too few irreps for any to stand out.")
        return Harmonics(self.blocks)

    def probe(self, model: TableArrays) -> Probe:
        """A model's held-out cells or, where it has none marked, the whole table."""
        held_out = model.held_out
        return Probe.of(self.table, held_out if held_out is not None and held_out.any() else self.table != UNKNOWN)

    @cached_property
    def held_out(self) -> np.ndarray | None:
        """[n²]: the held-out cells, if they are the same for all."""
        first = self.models[0].held_out
        if first is None or not first.any() or any(not np.array_equal(first, one.held_out) for one in self.models):  # type: ignore[arg-type]
            return None
        return first.ravel()

    def _stacked(self, name: str) -> np.ndarray:
        first = getattr(self.models[0], name)(*self._pairs[:, :1])
        if (size := len(self) * self.order**2 * first.shape[1]) > MAX_NUMBERS:
            raise Unavailable(
                f"The models' {name} hold {size:,} numbers, and the limit is {MAX_NUMBERS:,}. Analyse fewer at a time."
            )
        stack = np.empty((len(self), self.order**2, first.shape[1]), np.float32)
        for row, model in zip(stack, self.models, strict=True):
            if (values := getattr(model, name)(*self._pairs)).shape != row.shape:
                raise Unavailable(f"This needs hidden layers of one width, and that of {model.name} differs.")
            row[:] = values
        return stack

    @cached_property
    def logits(self) -> np.ndarray:
        """[models, n², n]."""
        self._need([model.has_logits for model in self.models], "`logits`, or the weights that give them")
        return self._stacked("logits")

    @property
    def functions(self) -> np.ndarray:
        """[models, cells, n]: the logits on the shared held-out cells, or on all cells if the splits differ."""
        return self.logits if self.held_out is None else self.logits[:, self.held_out]

    @cached_property
    def function_products(self) -> np.ndarray:
        return gram(self.functions)

    @cached_property
    def hidden(self) -> np.ndarray:
        """[models, n², units], as each model orders its units."""
        self._need([model.has_hidden for model in self.models], "`hidden`, or the weights that give it")
        return self._stacked("hidden")

    def alignment(self, reference: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`match_units` of each model against one: orders [models, units], and cosines before and after [models]."""
        if reference not in self._alignments:
            orders, before, after = zip(*(match_units(self.hidden[reference], one) for one in self.hidden), strict=True)
            self._alignments[reference] = np.array(orders), np.array(before), np.array(after)
        return self._alignments[reference]

    @cached_property
    def readouts(self) -> list[np.ndarray]:
        self._need([model.readout is not None for model in self.models], "`readout`")
        return [np.asarray(model.readout) for model in self.models]

    def aligned_readouts(self, fitted: np.ndarray) -> np.ndarray:
        """[models, n, units], aligned to the first model that may be fitted on."""
        orders = self.alignment(int(fitted.argmax()))[0]
        return np.stack([readout[:, order] for readout, order in zip(self.readouts, orders, strict=True)])

    @cached_property
    def irrep_budgets(self) -> np.ndarray:
        return np.array([irrep_budget(self.blocks, readout) for readout in self.readouts])

    @cached_property
    def budgets(self) -> np.ndarray:
        """[models, blocks]: the Hermitian collapse of `irrep_budgets`."""
        return np.array([collapsed_budget(self.blocks, readout) for readout in self.readouts])

    @cached_property
    def spectra(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Power maps [models, lines, lines], and an abelian group's coefficients on the signature."""
        harmonics, power, kept = self.harmonics, [], []
        for hidden in self.hidden:
            coefficients = harmonics.transform(hidden.reshape(self.order, self.order, -1))
            power.append(harmonics.power(coefficients))
            if harmonics.abelian:
                kept.append(coefficients[harmonics.signature > 0])
        return np.array(power), np.array(kept) if kept else None

    @cached_property
    def weights(self) -> np.ndarray:
        """[models, size], as each model orders its units."""
        whole = [model.sides is not None and model.readout is not None for model in self.models]
        self._need(whole, "all the weights of a model with one hidden layer, from `left_weight` to `readout`")
        first = self.models[0]
        for model, logits in zip(self.models, self.logits, strict=True):
            if (shapes(model), model.activation) != (shapes(first), first.activation):
                raise Unavailable(f"This needs models of one shape, and {model.name} differs from {first.name}.")
            if (
                np.abs(moved_to(model, flattened(model)).logits(*self._pairs) - logits).max()
                > 0.02 * np.abs(logits).max()
            ):
                raise Unavailable(f"This needs all the weights, and those of {model.name} do not give its logits.")
        return np.stack([flattened(model) for model in self.models]).astype(np.float32)
