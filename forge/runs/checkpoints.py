"""The checkpoints of one fit or population."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from time import monotonic
from typing import Any

from forge.errors import DamagedFileError, InputError
from forge.runs.store import load_tree, save_tree
from forge.training.fit import Fit, load_weights
from forge.training.trainer import Recorder

log = logging.getLogger("forge")
INTERVAL_SECONDS = 3.0
# Where saving is slow, the interval grows to keep its cost to this share of the time, but never past
# this share of the time trained so far.
SHARE_OF_TIME = 0.05
_PROGRESS = ("first_step", "step", "seconds", "status", "history", "evaluations")


def checkpoint_files(folder: Path) -> list[Path]:
    """Newest first."""
    return sorted(folder.glob("[0-9]" * 8 + ".safetensors"), reverse=True)


def newest_checkpoint(folder: Path) -> dict[str, Any] | None:
    """The newest checkpoint that is whole. Damaged ones are named."""
    for path in checkpoint_files(folder):
        try:
            return load_tree(path)
        except DamagedFileError as error:
            log.warning(f"{error} Going back to what came before it.")
    return None


class Checkpoints(Recorder):
    """Keeps the newest two in `folder`. `identity` stands for the data and settings that they belong to."""

    def __init__(self, folder: Path, identity: str) -> None:
        self.folder, self.identity = folder, identity
        self._due = monotonic() + INTERVAL_SECONDS

    def restore(self, fits: Sequence[Fit]) -> None:
        if (stored := newest_checkpoint(self.folder)) is None:
            return
        if stored["identity"] != self.identity:
            raise InputError(
                f"The checkpoints in {self.folder} were made with other data or settings. "
                "Put those back as they were, or train into a new folder."
            )
        for fit, member in zip(fits, stored["members"], strict=True):
            load_weights(fit.model, member["weights"], self.folder)
            fit.memory = member["memory"]
            vars(fit).update(json.loads(member["progress"]))

    def checkpoint_due(self) -> bool:
        return monotonic() >= self._due

    def checkpoint(self, fits: Sequence[Fit]) -> None:
        started, older = monotonic(), checkpoint_files(self.folder)
        members = [
            {
                "weights": fit.model.state_dict(),
                "memory": fit.memory,
                # As bytes, because a long history would overflow a safetensors header.
                "progress": json.dumps({name: getattr(fit, name) for name in _PROGRESS}).encode(),
            }
            for fit in fits
        ]
        number = int(older[0].stem) + 1 if older else 1
        save_tree(self.folder / f"{number:08d}.safetensors", {"identity": self.identity, "members": members})
        for path in older[1:]:
            path.unlink()
        now, trained = monotonic(), sum(fit.seconds for fit in fits)
        self._due = now + max(INTERVAL_SECONDS, min((now - started) / SHARE_OF_TIME, trained * SHARE_OF_TIME))
