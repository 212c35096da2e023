"""Grokfast (Lee et al., 2024), a gradient transform that amplifies the slow part of the gradient."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Grokfast:
    """h ← αh + (1 − α)g, then g ← g + λh, with h starting at the first gradient.

    `gain` (λ) and `alpha` are [members, 1].
    """

    gain: Tensor
    alpha: Tensor

    def __call__(self, gradients: dict[str, Tensor], state: dict[str, Tensor]) -> dict[str, Tensor]:
        amplified = {}
        for name, gradient in gradients.items():
            rows = gradient.reshape(len(gradient), -1)
            state[name] = rows.lerp(state.get(name, rows), self.alpha)
            amplified[name] = rows.addcmul(state[name], self.gain).view_as(gradient)
        return amplified
