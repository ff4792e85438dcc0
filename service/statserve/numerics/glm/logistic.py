"""Logistic regression by Newton's method: plain, with a ridge penalty, and with a lasso penalty."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from statserve.errors import InvalidInput
from statserve.numerics.arrays import Floats, Ints, Mask
from statserve.numerics.glm.likelihood import Likelihood, Point
from statserve.numerics.linear.least_squares import solve
from statserve.numerics.linear.quadratic import Quadratic
from statserve.runtime.control import checkpoint

TOLERANCE = 1e-8  # on the optimality conditions, relative to ‖zⱼ‖√n


@dataclass(frozen=True)
class Estimate:
    """Maximum-likelihood coefficients θ ((K − 1) × d) against class 0."""

    theta: Floats
    deviance: float
    root: Floats  # θ's covariance, flattened output by output, is root·rootᵀ
    drift: Floats  # the direction in which θ runs off to infinity; 0 where a maximum exists
    separated: bool  # θ classifies every row correctly


def maximum_likelihood(A: Floats, labels: Ints, intercept: bool) -> Estimate:
    """For well-conditioned A, whose first column is ones if there is an `intercept`.

    Near a maximum Newton's steps vanish. Under quasi-separation the loss settles while they stay long.
    """
    likelihood = Likelihood(A, labels, baseline=True)
    point = likelihood.at(likelihood.null(intercept))
    for _ in range(200):
        checkpoint()
        R = _cholesky(likelihood.hessian(point))
        half = solve(R, point.slope.ravel(), transposed=True)
        step = solve(R, half).reshape(point.theta.shape)
        # Below log 2, every row's own class has probability over ½.
        separated = point.loss < np.log(2) / 2
        if separated or half @ half < 1e-10:
            drifting = separated or np.abs(step @ A.T).max() > 0.1
            if drifting or half @ half < 1e-16:
                theta = point.theta if drifting else point.theta + step
                return Estimate(theta, 2 * point.loss, solve(R, np.eye(len(R))), step * drifting, separated)
        for _ in range(2 if point.theta.size < 50 else 4):  # a Hessian costs many gradients, so it serves a few steps
            point = _damped(likelihood, point, step, lambda theta: 0.0)
            step = _newton_step(R, point.slope)
    raise _not_converged()


class _Penalised(ABC):
    """Follows a path of penalties. A Hessian costs many gradients, so one is kept for as long as it serves."""

    def __init__(self, Z: Floats, labels: Ints, intercept: bool) -> None:
        self._intercept = intercept
        self._use(np.hstack([np.ones((len(Z), int(intercept))), Z]), labels, None)

    def _use(self, A: Floats, labels: Ints, theta: Floats | None) -> None:
        self._likelihood = Likelihood(A, labels, baseline=labels.max() == 1)
        self._point = self._likelihood.at(self._likelihood.null(self._intercept) if theta is None else theta)
        self._penalised = np.ones_like(self._point.theta)
        self._penalised[:, : int(self._intercept)] = 0
        self._tolerance = TOLERANCE * np.sqrt(np.einsum("ij,ij->j", A, A) * len(A)) * np.ones_like(self._penalised)
        self._stale = True
        self._solved: list[tuple[float, Floats]] = []

    def solve(self, penalty: float) -> tuple[Floats, Floats, Floats]:
        """The scores at Z = 0 (outputs), the coefficients (columns × outputs) and the residuals (outputs × n)."""
        weights = np.where(self._penalised > 0, penalty, 0.0)
        point, before = self._start(penalty), np.inf
        tolerance = np.clip(1e-5 * penalty, 1e-5 * self._tolerance, self._tolerance)
        for _ in range(300):
            checkpoint()
            excess = (np.abs(self._gap(point, weights)) / tolerance).max(initial=0)
            if excess <= 1:
                self._point, first = point, int(self._intercept)
                self._solved = [*self._solved[-2:], (penalty, point.theta)]
                levels = point.theta[:, :first].sum(axis=1)
                return levels, point.theta[:, first:].T, self._likelihood.residuals(point)
            if self._stale or excess > self._patience() * before:
                self._renew(self._curvature(point))
                self._stale = False
            step = self._step(point, weights, tolerance)
            point, before = _damped(self._likelihood, point, step, lambda theta: self._cost(theta, weights)), excess
        raise _not_converged()

    def _patience(self) -> float:
        """How slowly the gap may shrink before a new Hessian pays: the dearer it is, the slower."""
        return min(0.5, 0.0015 * self._point.theta.size + 0.02)

    def _start(self, penalty: float) -> Point:
        """Extend the last three solutions as a parabola in log λ, where the new λ is a like step further."""
        logs = np.log([*(solved for solved, _ in self._solved), penalty])
        if len(logs) < 4 or not np.isfinite(logs).all() or np.ptp(np.diff(logs)) > 1e-6 or abs(logs[3] - logs[2]) > 0.5:
            return self._point
        (_, first), (_, second), (_, third) = self._solved
        guess = 3 * (third - second) + first
        return self._likelihood.at(np.where(self._smooth(first, third, guess), guess, third))

    def _curvature(self, point: Point) -> Floats:
        H = self._likelihood.hessian(point)
        if self._intercept and not self._likelihood.baseline:
            # Adding one number to every intercept changes nothing, so give that direction a curvature of its own.
            intercepts = np.arange(0, len(H), point.theta.shape[1])
            H[np.ix_(intercepts, intercepts)] += H[0, 0]
        return H

    def _smooth(self, first: Floats, last: Floats, guess: Floats) -> Mask:
        return np.ones(guess.shape, dtype=bool)

    @abstractmethod
    def _cost(self, theta: Floats, weights: Floats) -> float: ...

    @abstractmethod
    def _gap(self, point: Point, weights: Floats) -> Floats:
        """How far each coefficient is from its optimality condition."""

    @abstractmethod
    def _renew(self, H: Floats) -> None: ...

    @abstractmethod
    def _step(self, point: Point, weights: Floats, tolerance: Floats) -> Floats: ...


class LogisticRidge(_Penalised):
    """Minimises −log-likelihood + ½λ‖β‖²."""

    def _cost(self, theta: Floats, weights: Floats) -> float:
        return float(np.vdot(weights, theta**2)) / 2

    def _gap(self, point: Point, weights: Floats) -> Floats:
        return point.slope - weights * point.theta

    def _renew(self, H: Floats) -> None:
        self._H = H
        self._factored_for: Floats | None = None

    def _step(self, point: Point, weights: Floats, tolerance: Floats) -> Floats:
        if self._factored_for is not weights:
            self._R, self._factored_for = _cholesky(self._H + np.diag(weights.ravel())), weights
        return _newton_step(self._R, self._gap(point, weights))


class LogisticLasso(_Penalised):
    """Minimises −log-likelihood + λ‖β‖₁ over the columns admitted so far."""

    def admit(self, columns: Floats) -> None:
        theta = np.pad(self._point.theta, ((0, 0), (0, columns.shape[1])))
        solved = [(penalty, np.pad(old, ((0, 0), (0, columns.shape[1])))) for penalty, old in self._solved]
        self._use(np.hstack([self._likelihood.A, columns]), self._likelihood.labels, theta)
        self._solved = solved

    def _smooth(self, first: Floats, last: Floats, guess: Floats) -> Mask:
        return (first * last > 0) & (guess * last > 0)

    def _cost(self, theta: Floats, weights: Floats) -> float:
        return float(np.vdot(weights, np.abs(theta)))

    def _gap(self, point: Point, weights: Floats) -> Floats:
        at_zero = np.maximum(np.abs(point.slope) - weights, 0)
        return np.where(point.theta == 0, at_zero, point.slope - np.copysign(weights, point.theta))

    def _renew(self, H: Floats) -> None:
        H[np.diag_indices_from(H)] *= 1 + 1e-10  # the classes' coefficients of one column are dependent
        self._quadratic = Quadratic(H)

    def _step(self, point: Point, weights: Floats, tolerance: Floats) -> Floats:
        quadratic, theta = self._quadratic, point.theta.ravel()
        quadratic.beta[:] = theta
        target = quadratic.minimise(point.slope.ravel() + quadratic.G @ theta, weights.ravel(), tolerance.ravel() / 10)
        return (target - theta).reshape(weights.shape)


def _newton_step(R: Floats, slope: Floats) -> Floats:
    """H⁻¹·slope, for H = RᵀR."""
    return solve(R, solve(R, slope.ravel(), transposed=True)).reshape(slope.shape)


def _damped(likelihood: Likelihood, point: Point, step: Floats, cost: Callable[[Floats], float]) -> Point:
    """Take the step, halved until the objective does not rise by more than its rounding error."""
    ceiling = point.loss + cost(point.theta) + 1e-13 * len(likelihood.A) * (1 + np.abs(point.theta).max(initial=0))
    for _ in range(60):
        trial = likelihood.at(point.theta + step)
        if trial.loss + cost(trial.theta) <= ceiling:
            return trial
        step = step / 2
    raise _not_converged()


def _cholesky(H: Floats) -> Floats:
    """Of a positive semi-definite H, nudged just enough to be definite."""
    for nudge in (0, 1e-14, 1e-10, 1e-6):
        with suppress(np.linalg.LinAlgError):  # unlike scipy's, this one releases the GIL
            return np.asarray(np.linalg.cholesky(H + nudge * H.max(initial=0) * np.eye(len(H)) if nudge else H).T)
    raise _not_converged()


def _not_converged() -> InvalidInput:
    return InvalidInput(
        "not_converged",
        "The logistic fit did not meet its optimality conditions. Use ridge or lasso with a larger lambda.",
    )
