"""A potential that depends only on the distance from a learned centre."""

import torch
from torch import Tensor, nn

from forge.heads.hamiltonian import Transitions
from forge.heads.hamiltonian.linear import LinearPotentialHead

DEGREE = 10
# Past this multiple of the data's range of log r, the potential goes on in a straight line.
REACH = 1.5


class CentralHead(LinearPotentialHead):
    """V is a polynomial in log r, which follows any power law closely over a few octaves."""

    log_radius: Tensor
    powers: Tensor

    def __init__(self, dim: int) -> None:
        super().__init__(dim, DEGREE)
        self.centre = nn.Parameter(torch.zeros(dim))
        self.register_buffer("log_radius", torch.tensor([0.0, 1.0]))  # The middle and half the range.
        self.register_buffer("powers", torch.arange(1.0, DEGREE + 1))

    def place_basis(self, data: Transitions) -> None:
        # Angular momentum about the centre c is conserved, so c ∧ Δp = Δ(q ∧ p), which is linear in c.
        # A faint ridge settles any direction that this leaves open, at the data's mean.
        kick = data.next_p - data.p
        moment = data.next_q[:, :, None] * data.next_p[:, None] - data.q[:, :, None] * data.p[:, None]
        total = kick.square().sum().clamp_min(1e-200) * (1 + 1e-12)
        normal = total * torch.eye(self.dim, dtype=kick.dtype, device=kick.device) - kick.T @ kick
        self.centre.copy_(torch.linalg.solve(normal, torch.einsum("nij,nj->i", moment - moment.mT, kick)))
        low, high = ((data.q - self.centre).square().sum(1) + 1e-12).log().div(2).aminmax()
        self.log_radius.copy_(torch.stack([low + high, (high - low).clamp_min(0.1)]) / 2)

    def _polar(self, q: Tensor) -> tuple[Tensor, Tensor]:
        """The scaled log-radius x [rows, 1], and its gradient [rows, dim]."""
        offset = q - self.centre
        square = offset.square().sum(-1, keepdim=True) + 1e-12
        middle, half = self.log_radius
        return (square.log() / 2 - middle) / half, offset / (square * half)

    def _slopes(self, x: Tensor) -> Tensor:
        return self.powers * x.clamp(-REACH, REACH) ** (self.powers - 1)

    def basis(self, q: Tensor) -> Tensor:
        x, _ = self._polar(q)
        inside = x.clamp(-REACH, REACH)
        return inside**self.powers + self._slopes(x) * (x - inside)

    def basis_forces(self, q: Tensor) -> Tensor:
        x, gradient = self._polar(q)
        return -gradient[..., None] * self._slopes(x)[..., None, :]

    def force(self, q: Tensor) -> Tensor:
        x, gradient = self._polar(q)
        return -gradient * (self._slopes(x) * self.coefficients).sum(-1, keepdim=True)
