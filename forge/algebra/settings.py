"""Settings of the product and of its axiom losses."""

from dataclasses import dataclass

from forge.errors import InputError
from forge.settings import Settings, setting

AXIOMS = ("associativity", "identity", "inverse", "commutativity", "cancellation", "closure", "orthogonality")
MAX_PRODUCT_WEIGHTS = 500_000_000


@dataclass(frozen=True, kw_only=True)
class ProductSettings(Settings):
    dim: int = setting(64, "Dimension d of the fibers.", minimum=1, maximum=4096)
    rank: int = setting(8, "Rank R of the product, which has R·d rank-one terms.", minimum=1, maximum=1024)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (size := 3 * self.rank * self.dim**2) > MAX_PRODUCT_WEIGHTS:
            raise InputError(
                f"That product would have {size:,} weights, and the limit is {MAX_PRODUCT_WEIGHTS:,}. "
                "Lower --dim or --rank."
            )


@dataclass(frozen=True, kw_only=True)
class AxiomSettings(Settings):
    associativity_weight: float = setting(0.0, "Weight of (ab)c = a(bc).", minimum=0, per_member=True)
    identity_weight: float = setting(0.0, "Weight of ea = ae = a.", minimum=0, per_member=True)
    inverse_weight: float = setting(0.0, "Weight of aa⁻¹ = a⁻¹a = e.", minimum=0, per_member=True)
    commutativity_weight: float = setting(0.0, "Weight of ab = ba.", minimum=0, per_member=True)
    cancellation_weight: float = setting(0.0, "Weight of a \\ ab = b and ab / b = a.", minimum=0, per_member=True)
    closure_weight: float = setting(0.0, "Weight of ab being an element.", minimum=0, per_member=True)
    orthogonality_weight: float = setting(0.0, "Weight of uncorrelated fiber coordinates.", minimum=0, per_member=True)
    algebra_start: float = setting(1.0, "Factor on all axiom losses at step 0.", minimum=0, per_member=True)
    algebra_end: float = setting(0.1, "That factor at the last step; linear between.", minimum=0, per_member=True)

    def axiom_weights(self) -> dict[str, float]:
        """The axioms that are switched on, with their weights."""
        return {axiom: weight for axiom in AXIOMS if (weight := getattr(self, f"{axiom}_weight"))}
