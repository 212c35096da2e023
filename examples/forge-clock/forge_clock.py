"""Learn to add hours on a clock."""

from typing import Any

import torch

from forge.apps import App
from forge.heads.group_table import Cells, TableHead
from forge.registry import TABLE_HEADS
from forge.training.task import Task


class PhaseHead(TableHead):
    def __init__(self, order: int, dim: int, rank: int) -> None:
        super().__init__(order, dim, rank)
        self.angles = torch.nn.Parameter(torch.randn(order, dim))

    def forward(self, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        return ((self.angles[left] + self.angles[right])[:, None] - self.angles).cos().sum(-1)


class ClockTask(Task):
    def __init__(self, head: Any) -> None:
        self.head = head

    def build_model(self) -> TableHead:
        return self.head(12, 32, 1)

    def batch(self, step: int, size: int, seed: int) -> Cells:
        hour, wait, third = torch.randint(12, (3, size))
        return Cells(hour, wait, (hour + wait) % 12, third)

    def losses(self, model: TableHead, batch: Cells, axioms: Any) -> dict[str, torch.Tensor]:
        return model.losses(batch, axioms)


class ClockApp(App):
    recipes = {"default": {"head": "phases", "lr": 0.1, "max_steps": 300}}

    def task(self, settings: Any, extras: Any) -> ClockTask:
        return ClockTask(extras.head_factory(TABLE_HEADS, settings.head))

    def load(self, settings: Any, saved: Any) -> TableHead:
        return saved.fill(ClockTask(saved.head_factory(TABLE_HEADS, settings.head)).build_model())
