"""How empty high-dimensional space is."""

from math import expm1, log, log1p

from pydantic import Field

from statserve.values import Value


class Geometry(Value):
    dimension: int
    edge_length: float = Field(description="Of the sub-cube that holds `fraction` of the unit cube: r^(1/p).")
    skin_volume: float = Field(description="The share of the unit cube within `skin` of its surface: 1 − (1 − 2ε)^p.")
    median_nearest_distance: float = Field(
        description="From the centre of the unit ball to the nearest of `n` uniform points: (1 − 2^(−1/n))^(1/p)."
    )


def geometry(p: int, fraction: float, n: int, skin: float) -> Geometry:
    return Geometry(
        dimension=p,
        edge_length=fraction ** (1 / p),
        skin_volume=-expm1(p * log1p(-2 * skin)) if skin < 0.5 else 1,
        median_nearest_distance=(-expm1(-log(2) / n)) ** (1 / p),
    )
