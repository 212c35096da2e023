"""Bounds on the CP rank of a group's multiplication tensor."""

from dataclasses import dataclass

from forge.groups.characters import Characters

_SCHEMES = {2: 7, 3: 23}  # Strassen's and Laderman's.
# Real products that multiply two reals, two complex numbers (Gauss) or two quaternions (Howell and Lafon).
_REAL_PRODUCTS = {1: 1, 0: 3, -1: 8}


@dataclass(frozen=True)
class RankBounds:
    """
    naive: Σ dim(ρ)³, over the complex numbers.
    refined: the same with Strassen's and Laderman's schemes.
    lower: Alder and Strassen's 2|G| − (the number of blocks).
    real_refined, real_lower: the last two over the real numbers, in which a model works.
    """

    naive: int
    refined: int
    lower: int
    real_refined: int
    real_lower: int


def matrix_ranks(largest: int) -> list[int]:
    """For each size to `largest`, products enough to multiply two square matrices by those two schemes.

    A scheme can be nested in another, a row and column can be added naively, and a matrix can be padded.
    """
    ranks = [0, 1]
    for size in range(2, 2 * largest + 1):
        nested = (ranks[part] * ranks[size // part] for part in range(2, size) if size % part == 0)
        ranks.append(min(_SCHEMES.get(size, size**3), ranks[-1] + size**3 - (size - 1) ** 3, *nested))
    return [min(ranks[size:]) for size in range(largest + 1)]


def rank_bounds(characters: Characters) -> RankBounds:
    irreps = list(zip(characters.dimensions.tolist(), characters.indicators.tolist(), strict=True))
    ranks = matrix_ranks(max(irreps)[0])
    # Two conjugate irreps make one real block. A quaternionic block is of matrices of half the irrep's size.
    real = [(size // 2 if kind < 0 else size, kind, 1 if kind else 0.5) for size, kind in irreps]
    return RankBounds(
        naive=sum(size**3 for size, _ in irreps),
        refined=sum(ranks[size] for size, _ in irreps),
        lower=2 * characters.order - len(irreps),
        real_refined=round(sum(part * _REAL_PRODUCTS[kind] * ranks[size] for size, kind, part in real)),
        real_lower=2 * characters.order - round(sum(part for *_, part in real)),
    )
