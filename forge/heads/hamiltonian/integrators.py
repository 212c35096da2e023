"""Symplectic, time-reversible integration of a separable Hamiltonian."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

_OUTER = 1 / (2 - 2 ** (1 / 3))
_STAGES = {2: (1.0,), 4: (_OUTER, 1 - 2 * _OUTER, _OUTER)}


@dataclass(frozen=True)
class Leapfrog:
    """Kick-drift-kick steps, `substeps` to an interval.

    Order 2 is the plain method. Order 4 makes each substep from three, the middle one backwards, so that
    their third-order errors cancel (Yoshida, 1990).
    """

    order: int = 2
    substeps: int = 1

    def __call__(
        self, velocity: Callable[[Tensor], Tensor], force: Callable[[Tensor], Tensor], q: Tensor, p: Tensor, dt: Tensor
    ) -> tuple[Tensor, Tensor]:
        last = 0.0
        for share in _STAGES[self.order] * self.substeps:
            # A step's closing kick and the next one's opening kick use one force, so they are merged.
            p = p.addcmul(force(q), dt, value=(last + share) / (2 * self.substeps))
            q = q.addcmul(velocity(p), dt, value=share / self.substeps)
            last = share
        return q, p.addcmul(force(q), dt, value=last / (2 * self.substeps))
