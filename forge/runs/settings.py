"""Settings that every app shares."""

from dataclasses import dataclass
from pathlib import Path

from forge.errors import InputError
from forge.settings import Settings, setting
from forge.training.settings import MAX_SEED, TrainSettings


@dataclass(frozen=True, kw_only=True)
class RunSettings(TrainSettings):
    out: Path | None = setting(None, "A new folder for the run; by default, one under runs/.", common=True)
    head: str = setting("bilinear", "A head from `forge-app list`.", common=True)
    recipe: str = setting("default", "A named set of settings, such as paper.", common=True)
    compare: bool = setting(False, "Also train the baselines that need training.", common=True)
    max_minutes: float | None = setting(
        None, "Time to train for, turned once into --max-steps.", common=True, above=0, maximum=10**6
    )
    config: Path | None = setting(None, "A TOML file of settings. Flags override it.", common=True)
    split_seed: int | None = setting(None, "Seed of the data's split, if not --seed.", minimum=0, maximum=MAX_SEED)
    snapshot_every: int | None = setting(None, "Steps between the weights kept in snapshots/.", minimum=1)
    from_: Path | None = setting(None, "Branch from this run, or from a file in its snapshots/.")
    from_step: int | None = setting(None, "With --from, the step of the snapshot to branch from.", minimum=0)
    python_objects: tuple[str, ...] = setting(())

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.split_seed is None:
            object.__setattr__(self, "split_seed", self.seed)
        if self.steps is not None and self.max_minutes is not None:
            raise InputError("--steps and --max-minutes both set how long to train. Give one.")
        if self.from_step is not None and self.from_ is None:
            raise InputError("--from-step needs --from RUN.")

    @property
    def single_fit(self) -> bool:
        """Whether restarts and other searches over several fits are ruled out."""
        return self.steps is not None or self.from_ is not None


@dataclass(frozen=True, kw_only=True)
class PredictSettings(Settings):
    input: Path = setting(help="The table to read.", common=True)
    output: Path = setting(help="The CSV file to write.", common=True)
    device: str = setting("auto", "cpu, cuda, cuda:N, or auto for the best present.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output.is_dir() or not self.output.parent.is_dir():
            raise InputError(f"--output {self.output} must name a file in a folder that exists.")
        if self.output.exists() and self.input.exists() and self.output.samefile(self.input):
            raise InputError(f"--output {self.output} is the input, which would be lost. Name another file.")
