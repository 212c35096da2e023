"""Settings of the molecular apps."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from forge.algebra.settings import ProductSettings
from forge.errors import InputError
from forge.runs.settings import PredictSettings, RunSettings
from forge.settings import setting
from forge_apps.molecules.qm9_properties import PropertyName

Pooling = Literal["sum", "mean"]


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(ProductSettings, RunSettings):
    ensemble: int = setting(1, "Networks to train. Several give intervals.", common=True, minimum=1, maximum=64)
    layers: int = setting(6, "Rounds of messages.", minimum=1, maximum=64)
    pooling: Pooling | None = setting(None, "Whether a property is a sum over atoms or a mean; by default, chosen.")
    huber: float = setting(0.0, "Errors below this many standard deviations are squared in the loss.", minimum=0)
    descriptors: bool = setting(False)
    kernel: bool = setting(False)


@dataclass(frozen=True, kw_only=True)
class QM9Settings(NetworkSettings):
    target: PropertyName = setting("u0", "The property; u0 is the atomisation energy at 0 K, in eV.", common=True)
    train_size: int = setting(80_000, "Molecules to train on.", common=True, minimum=100, maximum=110_831)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.descriptors or self.kernel:
            raise InputError("`forge-app qm9` has no descriptors and no kernel model. Use `forge-app molecules`.")


@dataclass(frozen=True, kw_only=True)
class MoleculeSettings(NetworkSettings):
    data: Path = setting(help="A table with a row for each measurement.", common=True)
    smiles: str = setting("smiles", "The column of SMILES.", common=True)
    target: tuple[str, ...] = setting(help="The columns to learn: numbers, or two classes.", common=True)
    log_target: bool = setting(False, "Learn the logarithm, for values that span decades.", common=True)
    features: tuple[str, ...] = setting((), "Columns of conditions, such as temperature.", common=True)
    split: str = setting("random", "random, scaffold, or a column that says train, validation or test.", common=True)
    folds: int = setting(5, "Folds of cross-validation, or 1 for a single split.", minimum=1, maximum=20)
    descriptors: bool = setting(True, "Also learn from eleven descriptors, such as logP and the polar surface.")
    kernel: bool = setting(True, "Add a Gaussian process to the ensemble.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not any(self.target):
            raise InputError("--target needs the name or number of a column.")

    @property
    def split_is_given(self) -> bool:
        return self.split not in ("random", "scaffold")


@dataclass(frozen=True, kw_only=True)
class MoleculePredictSettings(PredictSettings):
    smiles: str | None = setting(None, "The column of SMILES, if it is not called smiles.", common=True)
