"""Checks that any head must pass. Inherit the class for its kind, in a file that pytest collects:

    class TestMine(TableHeadChecks): head = "mine"

`head` is a registered name, or the class itself.
"""

import tempfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.testing import assert_close

from forge import registry
from forge.algebra.settings import AXIOMS
from forge.heads.group_table import Cells, TableHead
from forge.heads.hamiltonian import HamiltonianHead, SeparableHead, Transitions
from forge.heads.hamiltonian.integrators import Leapfrog
from forge.heads.stoichiometry import StoichiometryHead
from forge.runs.store import load_tree, save_tree
from forge.training.batches import map_tensors, to_model
from forge.training.settings import TrainSettings
from forge.training.task import Task
from forge.training.trainer import Trainer, new_fit

DIM, RANK = 8, 2
_WEIGHTS: dict[str, Any] = {f"{axiom}_weight": 0.1 for axiom in AXIOMS}
_SETTINGS = TrainSettings(device="cpu", precision="float64", steps=20, lr=3e-3, **_WEIGHTS)


def _normal(*shape: int, seed: int = 0) -> Tensor:
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


class _HeadTask(Task[nn.Module]):
    def __init__(self, checks: "HeadChecks") -> None:
        self.checks, self.example = checks, checks.example()

    def build_model(self) -> nn.Module:
        head = self.checks.head
        return self.checks.build(self.checks.heads.load(head) if isinstance(head, str) else head)

    def batch(self, step: int, size: int, seed: int) -> Any:
        return self.example

    def losses(self, model: nn.Module, batch: Any, axioms: Collection[str]) -> dict[str, Tensor]:
        return self.checks.losses(model, batch, axioms)


class HeadChecks:
    """The checks that every kind shares. A kind says how its heads are built, fed and scored."""

    head: ClassVar[Any]
    heads: ClassVar[registry.Registry]
    output_shape: ClassVar[tuple[int, ...]]

    def interface(self) -> type:
        raise NotImplementedError

    def build(self, factory: Any) -> nn.Module:
        raise NotImplementedError

    def example(self) -> Any:
        raise NotImplementedError

    def outputs(self, head: Any, batch: Any) -> Tensor:
        raise NotImplementedError

    def losses(self, head: Any, batch: Any, axioms: Collection[str]) -> dict[str, Tensor]:
        raise NotImplementedError

    def first_rows(self, batch: Any) -> Any:
        """The part of the example that gives the first three rows of its outputs."""
        return map_tensors(lambda tensor: tensor[:3], batch)

    def fresh(self, seed: int = 0, precision: Any = "float64") -> Any:
        return new_fit(_HeadTask(self), replace(_SETTINGS, seed=seed, precision=precision)).model.eval()

    def trained(self, *seeds: int) -> list[Any]:
        return Trainer(_HeadTask(self)).train([replace(_SETTINGS, seed=seed) for seed in seeds])

    def test_has_the_interface_of_its_kind(self) -> None:
        assert isinstance(self.fresh(), self.interface()), f"Subclass {self.interface().__name__}."

    def test_gives_finite_outputs_of_the_right_shape_in_both_precisions(self) -> None:
        for precision, dtype in (("float32", torch.float32), ("float64", torch.float64)):
            head = self.fresh(precision=precision)
            outputs = self.outputs(head, to_model(head, self.example()))
            assert (outputs.shape, outputs.dtype) == (self.output_shape, dtype)
            assert outputs.isfinite().all()

    def test_a_row_does_not_depend_on_the_rest_of_its_batch(self) -> None:
        head, batch = self.trained(0)[0].model, self.example()
        assert_close(self.outputs(head, self.first_rows(batch)), self.outputs(head, batch)[:3])

    def test_the_seed_decides_everything(self) -> None:
        first, second = (self.trained(1)[0].model.state_dict() for _ in range(2))
        assert_close(first, second, rtol=0, atol=0, msg="Draw random numbers from torch's own generator.")

    def test_its_stored_state_is_all_that_it_needs(self) -> None:
        head, other = self.trained(0)[0].model, self.fresh(seed=1)
        with tempfile.TemporaryDirectory() as folder:
            save_tree(Path(folder) / "head", head.state_dict())
            other.load_state_dict(load_tree(Path(folder) / "head"))
        outputs = (self.outputs(one, self.example()) for one in (head, other))
        assert_close(*outputs, msg="Keep every tensor in a parameter or a buffer.")

    def test_follows_its_device(self) -> None:
        # The meta device is on every machine, and like a GPU it refuses to mix with the CPU.
        head = self.fresh().to("meta")
        terms = self.losses(head, to_model(head, self.example()), AXIOMS)
        assert all(term.is_meta and term.ndim == 0 for term in terms.values())

    def test_training_lowers_its_loss(self) -> None:
        [fit] = self.trained(0)
        assert fit.status == "finished"
        assert fit.metrics["task_loss"] < fit.history[0]["task_loss"]

    def test_a_member_of_a_population_agrees_with_its_solo_run(self) -> None:
        member, solo = self.trained(0, 1)[1], self.trained(1)[0]
        assert_close(member.model.state_dict(), solo.model.state_dict(), rtol=1e-6, atol=1e-7)


class TableHeadChecks(HeadChecks):
    heads, output_shape = registry.TABLE_HEADS, (25, 5)

    def interface(self) -> type:
        return TableHead

    def build(self, factory: Any) -> nn.Module:
        return factory(5, DIM, RANK)

    def example(self) -> Cells:
        left, right = torch.cartesian_prod(torch.arange(5), torch.arange(5)).T
        return Cells(left, right, (left + right) % 5, (2 * left + right + 1) % 5)

    def outputs(self, head: TableHead, batch: Cells) -> Tensor:
        return head(batch.left, batch.right)

    def losses(self, head: TableHead, batch: Cells, axioms: Collection[str]) -> dict[str, Tensor]:
        return head.losses(batch, axioms)


class HamiltonianHeadChecks(HeadChecks):
    heads, output_shape = registry.HAMILTONIAN_HEADS, (32, 4)

    def interface(self) -> type:
        return HamiltonianHead

    def build(self, factory: Any) -> nn.Module:
        return factory(2)

    def example(self) -> Transitions:
        """A harmonic oscillator."""
        q, p = _normal(2, 32, 2)
        dt = torch.full((32, 1), 0.1, dtype=torch.float64)
        return Transitions(q, p, dt, q * dt.cos() + p * dt.sin(), p * dt.cos() - q * dt.sin())

    def fresh(self, seed: int = 0, precision: Any = "float64") -> Any:
        """The app gives a head's buffers the precision of its weights."""
        return super().fresh(seed, precision).to(getattr(torch, precision))

    def outputs(self, head: HamiltonianHead, batch: Transitions) -> Tensor:
        return torch.cat(head.advance(batch.q, batch.p, batch.dt, Leapfrog()), dim=-1)

    def losses(self, head: HamiltonianHead, batch: Transitions, axioms: Collection[str]) -> dict[str, Tensor]:
        return {"task": (self.outputs(head, batch) - torch.cat(batch[3:], dim=-1)).square().mean()}

    def test_what_it_takes_from_the_data_is_stored(self) -> None:
        head, other = self.fresh(), self.fresh(seed=1)
        head.initialize(self.example())
        other.load_state_dict(head.state_dict())
        assert_close(self.outputs(other, self.example()), self.outputs(head, self.example()))

    def test_it_moves_as_its_own_energy_says(self) -> None:
        head, (q, p, dt, *_) = self.trained(0)[0].model, self.example()
        if (energy := head.energy(q.requires_grad_(), p.requires_grad_())) is None:
            assert not isinstance(head, SeparableHead)
            return
        by_q, by_p = torch.autograd.grad(energy.sum(), [q, p], materialize_grads=True)
        later, earlier = (torch.cat(head.advance(q, p, dt * h, Leapfrog()), dim=-1) for h in (1e-4, -1e-4))
        assert_close((later - earlier) / (2e-4 * dt), torch.cat([by_p, -by_q], dim=-1), rtol=1e-4, atol=1e-6)


class MessageHeadChecks(HeadChecks):
    heads, output_shape = registry.MESSAGE_HEADS, (8, DIM)

    def interface(self) -> type:
        from forge.heads.message import MessageHead  # torch-geometric takes a second to import.

        return MessageHead

    def build(self, factory: Any) -> nn.Module:
        return factory(DIM, RANK, 3)

    def example(self) -> tuple[Tensor, Tensor, Tensor]:
        """A chain of three atoms, a ring of four, and an atom alone."""
        bonds = torch.tensor([[0, 1], [1, 2], [3, 4], [4, 5], [5, 6], [6, 3]])
        edges = torch.stack([bonds, bonds.flip(1)], dim=1).flatten(0, 1).T
        return _normal(8, DIM), edges, _normal(6, 3, seed=1).repeat_interleave(2, dim=0)

    def first_rows(self, batch: tuple[Tensor, Tensor, Tensor]) -> Any:
        return batch[0][:3], batch[1][:, :4], batch[2][:4]

    def outputs(self, head: Any, batch: Any) -> Tensor:
        return head(*batch)

    def losses(self, head: Any, batch: Any, axioms: Collection[str]) -> dict[str, Tensor]:
        return {"task": (head(*batch) - batch[0]).square().mean()} | head.axiom_losses(*batch[:2], axioms)

    def test_the_order_of_atoms_and_bonds_does_not_matter(self) -> None:
        head, (atoms, edges, bonds) = self.fresh(), self.example()
        reordered = head(atoms.flip(0), (len(atoms) - 1 - edges).flip(1), bonds.flip(0))
        assert_close(reordered.flip(0), head(atoms, edges, bonds))

    def test_a_molecule_needs_no_bonds(self) -> None:
        head, (atoms, edges, bonds) = self.fresh(), self.example()
        terms = self.losses(head, (atoms[:1], edges[:, :0], bonds[:0]), AXIOMS)
        assert all(term.isfinite() for term in terms.values())


class StoichiometryHeadChecks(HeadChecks):
    heads, output_shape = registry.STOICHIOMETRY_HEADS, (16, 6)

    def interface(self) -> type:
        return StoichiometryHead

    def build(self, factory: Any) -> nn.Module:
        return factory(6, DIM, RANK)

    def example(self) -> Tensor:
        return _normal(16, 6).abs().round()

    def outputs(self, head: StoichiometryHead, batch: Tensor) -> Tensor:
        return head(batch)

    def losses(self, head: StoichiometryHead, batch: Tensor, axioms: Collection[str]) -> dict[str, Tensor]:
        return {"task": (head(batch) - batch.roll(1, 1)).square().mean()}
