"""Sums over replicates, so that memory does not grow with their number."""

from dataclasses import dataclass
from typing import Self

from statserve.numerics.arrays import Floats, Mask


@dataclass
class RunningSums:
    """For T test points, G grid points and K classes (1 for a number)."""

    replicates: Floats  # 1
    train_error: Floats  # G
    scored: Floats  # T × 1: how many replicates were scored at the point
    error: Floats  # T × G × K: prediction − truth
    squared_error: Floats  # T × G, summed over the classes
    votes: Floats | None = None  # T × G × K: how many replicates predicted the class
    neighbor_distance: Floats | None = None  # T × G

    def copy(self) -> Self:
        return type(self)(**{name: array.copy() for name, array in self._arrays().items()})

    def __iadd__(self, other: Self) -> Self:
        for name, array in self._arrays().items():
            array += getattr(other, name)
        return self

    def __sub__(self, other: Self) -> Self:
        return type(self)(**{name: array - getattr(other, name) for name, array in self._arrays().items()})

    def clear_points(self, points: Mask) -> None:
        for array in (self.scored, self.error, self.squared_error, self.votes, self.neighbor_distance):
            if array is not None:
                array[points] = 0

    def _arrays(self) -> dict[str, Floats]:
        return {name: array for name, array in vars(self).items() if array is not None}


def added(total: RunningSums | None, part: RunningSums) -> RunningSums:
    """Adds in place. The first part is copied, as one from another process may be read-only."""
    if total is None:
        return part.copy()
    total += part
    return total
