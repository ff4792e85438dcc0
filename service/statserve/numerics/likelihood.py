"""The logistic and multinomial likelihoods, with their derivatives."""

from dataclasses import dataclass

import numpy as np

from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.threads import blocks, parallel


@dataclass(frozen=True)
class Point:
    """The likelihood at coefficients θ (outputs × d)."""

    theta: Floats
    loss: float  # −log-likelihood
    probabilities: Floats  # outputs × n
    slope: Floats  # −∂loss/∂θ


class Likelihood:
    """Of `labels` from 0 to K − 1, each of which occurs, given the rows of A (n × d).

    With a `baseline`, class 0 has score 0 and there are K − 1 outputs; otherwise there are K.
    """

    def __init__(self, A: Floats, labels: Ints, baseline: bool) -> None:
        self.A, self.labels, self.baseline = A, labels, baseline
        self.Y = (labels == np.arange(int(baseline), labels.max() + 1)[:, np.newaxis]).astype(float)
        self._blocks = blocks(len(A), max(2**18 // max(A.shape[1], 1), 512))

    def at(self, theta: Floats) -> Point:
        P = np.empty_like(self.Y)

        def of_block(block: slice) -> tuple[float, Floats]:
            A, Y = self.A[block], self.Y[:, block]
            scores = theta @ A.T
            top = scores.max(axis=0, initial=0.0 if self.baseline else -np.inf)
            odds = np.exp(scores - top)
            total = odds.sum(axis=0) + np.exp(-top) if self.baseline else odds.sum(axis=0)
            P[:, block] = odds / total
            return float((np.log(total) + top).sum() - np.vdot(Y, scores)), (Y - P[:, block]) @ A

        losses, slopes = zip(*parallel(of_block, self._blocks, len(self._blocks) > 8), strict=True)
        return Point(theta, sum(losses), P, sum(slopes[1:], start=slopes[0]))

    def hessian(self, point: Point) -> Floats:
        """∂²loss/∂θ², for θ flattened output by output: block (a, b) is Aᵀ diag(pₐ(1[a = b] − p_b)) A."""
        m, d = point.theta.shape

        def of_share(share: slice) -> Floats:
            H = np.zeros((m * d, m * d))
            for block in self._blocks[share]:
                A, P = self.A[block], point.probabilities[:, block]
                part = np.empty_like(H)
                if m > 1:
                    spread = (P.T[:, :, np.newaxis] * A[:, np.newaxis]).reshape(len(A), m * d)
                    part = -(spread.T @ spread)
                for a, root in enumerate(np.sqrt(P * (1 - P))):
                    weighted = A * root[:, np.newaxis]
                    part[a * d : (a + 1) * d, a * d : (a + 1) * d] = weighted.T @ weighted
                H += part
            return H

        shares = parallel(of_share, blocks(len(self._blocks), max(2, -(-len(self._blocks) // 4))))
        return sum(shares[1:], start=shares[0])

    def null(self, intercept: bool) -> Floats:
        """The best θ that uses only A's first column, of ones, if there is an `intercept`."""
        theta = np.zeros((len(self.Y), self.A.shape[1]))
        if intercept:
            logs = np.log(np.bincount(self.labels))
            theta[:, 0] = (logs - logs[0])[int(self.baseline) :]
        return theta
