"""The weighted loss of each member, with its derivatives."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import vmap

from forge.algebra.settings import AXIOMS
from forge.errors import InputError
from forge.jacobians import Applied, row_jacobians
from forge.registry import LOSSES
from forge.training.batches import map_tensors, to_model
from forge.training.devices import seed_torch
from forge.training.extras import Extras
from forge.training.replay import Replay
from forge.training.schedules import algebra_weight
from forge.training.settings import TrainSettings
from forge.training.task import LeastSquaresTask, Task
from forge.training.weights import Weights

JACOBIAN_ENTRIES = 2**20
"""For each of a row's residuals."""


class Objective:
    """One member runs as its plain module. Several run as one, through `vmap`."""

    def __init__(self, task: Task, weights: Weights, members: Sequence[TrainSettings], extras: Extras) -> None:
        self.task, self.weights, self.members = task, weights, members
        self.model = weights.models[0]
        self.batch: Any = None
        self._step = 0
        self._shared_batch = True
        self._algebra: Tensor

        def each(values: Any) -> Tensor:
            return weights.column(values).squeeze(1)

        self._algebra_ends = each(m.algebra_start for m in members), each(m.algebra_end for m in members)
        axioms = [member.axiom_weights() for member in members]
        self._axioms = frozenset(name for one in axioms for name in one)
        self._term_weights = {name: each(one.get(name, 0.0) for one in axioms) for name in AXIOMS}
        asked = [member.extra_loss_weights() for member in members]
        self._extra_terms = {name: LOSSES.load(name) for one in asked for name in one}
        self._term_weights |= {name: each(one.get(name, 0.0) for one in asked) for name in self._extra_terms}
        self._extra_terms |= extras.losses

        # What runs under `vmap` neither branches on values nor draws random numbers, so it can be replayed.
        self._replay = Replay(weights.flat.device) if weights.flat.is_cuda and len(members) > 1 else None
        self._leaves: list[Tensor] = list(weights.parameters[0])
        if len(members) > 1:
            trained = {name: view.requires_grad_() for name, view in weights.split(weights.flat.data).items()}
            self._leaves = list(trained.values())
            held = [dict(model.named_parameters()) | dict(model.named_buffers()) for model in weights.models]
            fixed = [name for name in held[0] if name not in trained]
            self._stacked = trained | {name: torch.stack([one[name] for one in held]) for name in fixed}

    def draw(self, step: int, horizon: int) -> None:
        """Move on to the batch and the loss weights of `step`."""
        self._step = step
        self._algebra = algebra_weight(*self._algebra_ends, step, horizon)
        seeds = [member.seed for member in self.members] if self.task.seeded_batches else [0]
        drawn = {}
        for seed in dict.fromkeys(seeds):
            seed_torch(seed, step, self.weights.flat.device)
            drawn[seed] = self.task.batch(step, self.members[0].batch_size, seed)
        batches = [drawn[seed] for seed in seeds]
        self._shared_batch = all(batch is batches[0] for batch in batches)
        batch = batches[0] if self._shared_batch else map_tensors(lambda *parts: torch.stack(parts), *batches)
        self.batch = to_model(self.model, batch)

    def _member_terms(self, axioms: Collection[str], model: nn.Module, batch: Any) -> dict[str, Tensor]:
        terms = self.task.losses(model, batch, axioms)
        if clash := {*terms, *AXIOMS} & self._extra_terms.keys():
            raise InputError(f"There is a loss term {min(clash)!r} already. Give yours another name.")
        return terms | {name: term(model, batch) for name, term in self._extra_terms.items()}

    def _terms(self, batch: Any, axioms: Collection[str]) -> dict[str, Tensor]:
        flat, member_terms = self.weights.flat, partial(self._member_terms, axioms)
        with torch.autocast(flat.device.type, torch.bfloat16, enabled=self.members[0].precision == "mixed"):
            if len(self.members) == 1:
                terms = member_terms(self.model, batch)
            else:
                applied = Applied(self.model, member_terms).with_weights
                # A batch may have parts that are None, and so have no axis.
                axes = None if self._shared_batch else map_tensors(lambda _: 0, batch)
                terms = vmap(applied, (0, axes))(self._stacked, batch)
        return {name: term.to(flat.dtype).reshape(len(flat)) for name, term in terms.items()}

    def _weighted(self, batch: Any, algebra: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        terms = self._terms(batch, self._axioms)
        total = torch.zeros_like(algebra)
        for name, term in terms.items():
            weight = self._term_weights.get(name, 1.0)
            total = total + term * (weight * algebra if name in AXIOMS else weight)
        return total, terms

    def _seed_dropout(self) -> None:
        # Step numbers below zero are free, so dropout's draws are independent of the batch's.
        seed_torch(self.members[0].seed, -3 - self._step, self.weights.flat.device)

    def loss(self) -> tuple[Tensor, dict[str, Tensor]]:
        """The weighted total and the unweighted terms, each [members], at the present weights."""
        self._seed_dropout()
        return self._weighted(self.batch, self._algebra)

    def differentiate(self) -> tuple[Tensor, dict[str, Tensor], Tensor]:
        """What `loss` gives, detached, and the gradient."""
        self._seed_dropout()
        inputs = self.batch, self._algebra
        return self._replay(self._with_gradient, inputs) if self._replay else self._with_gradient(inputs)

    def _with_gradient(self, inputs: tuple[Any, Tensor]) -> tuple[Tensor, dict[str, Tensor], Tensor]:
        with torch.enable_grad():
            total, terms = self._weighted(*inputs)
            return total.detach(), {name: term.detach() for name, term in terms.items()}, self.gradient(total)

    @torch.no_grad()
    def idle_terms(self) -> dict[str, Tensor]:
        """The model's `logged_axioms` that have no weight, which an ablation watches all the same."""
        idle = [name for name in getattr(self.model, "logged_axioms", ()) if name not in self._axioms]
        terms = self._terms(self.batch, idle) if idle else {}
        return {name: term for name, term in terms.items() if name in idle}

    def gradient(self, total: Tensor) -> Tensor:
        """[members, size]. Members share no weights, so the sum's gradient holds each one's own."""
        return self.weights.join(torch.autograd.grad(total.sum(), self._leaves, materialize_grads=True))

    def curvature(self) -> Tensor:
        """The Gauss-Newton matrix [size, size] of a lone member's mean squared residual."""
        assert isinstance(self.task, LeastSquaresTask)
        residuals, flat, names = self.task.residuals, self.weights.flat, list(self.weights.shapes)
        lengths: list[int] = []
        map_tensors(lambda tensor: lengths.append(len(tensor)), self.batch)
        size, count = flat.shape[1], 0
        gram, chunk = flat.new_zeros(size, size), max(1, JACOBIAN_ENTRIES // size)
        for start in range(0, lengths[0], chunk):
            rows = map_tensors(lambda tensor, start=start: tensor[start : start + chunk], self.batch)
            _, jacobian = row_jacobians(self.model, lambda *both: [residuals(*both)], rows, names, by_rows=False)
            jacobian = jacobian.flatten(0, 1)
            gram.addmm_(jacobian.T, jacobian)
            count += len(jacobian)
        return gram * (2 / count)
