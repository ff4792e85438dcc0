"""The exact t intervals of least squares."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from statserve.numerics.arrays import Floats
from statserve.numerics.design import DesignMatrix
from statserve.values import require


@dataclass(frozen=True)
class PredictionVariance:
    """The fitted mean at x has variance sd²·(base + ‖(x − centre)·root‖²). A new row of weight 1 adds sd²."""

    centre: Floats  # p
    root: Floats  # p × rank
    base: float
    sd: float
    df: int

    def leverage(self, X: DesignMatrix) -> Floats:
        """The fitted mean's variance at each row, over sd²."""
        whitened = X.centred_product(self.centre, self.root)
        return np.asarray(self.base + np.einsum("ij,ij->i", whitened, whitened))

    def half_width(self, X: DesignMatrix, level: float, *, of_new_row: bool) -> Floats:
        quantile = special.stdtrit(self.df, (1 + level) / 2)
        return np.asarray(quantile * self.sd * np.sqrt(self.leverage(X) + of_new_row))

    def check(self, p: int) -> None:
        require(self.centre.shape == self.root.shape[:-1] == (p,), "its intervals do not fit")
