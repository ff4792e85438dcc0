"""Evenly spaced points at which to draw a curve or a surface."""

from dataclasses import dataclass

import numpy as np

from statserve.numerics.arrays import Floats


def span(values: Floats, count: int, margin: float) -> Floats:
    """From the least to the greatest, and further by a share of the range."""
    low = np.nanmin(values)
    high = np.nanmax(values)
    room = margin * (high - low) if high > low else max(0.5, 1e-3 * abs(low))
    return np.linspace(low - room, high + room, count)


@dataclass(frozen=True)
class Grid:
    x: Floats
    y: Floats

    @staticmethod
    def over(rows: Floats, side: int, margin: float) -> Grid:
        return Grid(span(rows[:, 0], side, margin), span(rows[:, 1], side, margin))

    @property
    def points(self) -> Floats:
        return np.stack(np.meshgrid(self.x, self.y), axis=2).reshape(-1, 2)

    def shaped(self, values: np.ndarray) -> np.ndarray:
        """From a value for each point to y × x."""
        return values.reshape(len(self.y), len(self.x), *values.shape[1:])
