"""The lasso on raw columns, left as tables, so that it can stand wherever the additive model does."""

import numpy as np

from statserve.methods.additive_path import AdditivePath
from statserve.methods.lasso import Lasso
from statserve.methods.paths import LinearPath
from statserve.numerics.additive.tables import Axis, Tables, Term
from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.design import DenseBlock, DesignMatrix
from statserve.preprocessing.design import Design

LASSO = Lasso.model_validate({"kind": "lasso"})
PENALTIES = 20
LEAST_PENALTY = 0.01  # over the one that leaves no coefficient
REACH = 0.5  # of a number's range; few rows span too little of it, so a line goes on this far at either end


def rows_of(design: Design, rows: Ints) -> Design:
    weights = None if design.weights is None else design.weights[rows]
    offset = None if design.offset is None else design.offset[rows]
    return Design(design.X.take(rows), design.y[rows], design.family, design.columns, weights, offset)


class RawLasso:
    """A gap counts as its column's mean."""

    def __init__(self, train: Design) -> None:
        X = train.X
        numbers = X.numbers
        is_present = ~np.isnan(numbers.values)
        weights = np.ones(train.n) if train.weights is None else train.weights
        totals = weights @ is_present
        self._means = weights @ np.nan_to_num(numbers.values) / np.where(totals > 0, totals, 1)
        self._numbers = DenseBlock(np.where(is_present, numbers.values, self._means), numbers.columns)
        blocks = [self._numbers if isinstance(block, DenseBlock) else block for block in X.blocks]
        filled = DesignMatrix(blocks, X.p)
        self.design = Design(filled, train.y, train.family, train.columns, train.weights, train.offset)
        largest = LASSO.automatic_grid(self.design, train.n)[0]
        self.penalties = largest * np.geomspace(1, LEAST_PENALTY, PENALTIES)

    def held_out(self, training: Ints, held_out: Ints) -> Floats:
        """Scores (rows × penalties × outputs). A penalty is on the summed loss, so fewer rows get less of it."""
        path = LASSO.fit(rows_of(self.design, training), self.penalties * len(training) / self.design.n)
        return path.predict(self.design.X.take(held_out)).values

    def path(self, chosen: int) -> AdditivePath:
        linear = LASSO.fit(self.design, self.penalties[: chosen + 1]).at(chosen)
        family = self.design.family
        n_features = len(self._means) + len(self.design.X.categories.spans)
        return AdditivePath([self._tables(linear)], n_features, family.n_classes, family.link)

    def _tables(self, linear: LinearPath) -> Tables:
        """Each effect is measured from its training average, which is what a gap or a new level then adds."""
        (coefficients,) = linear.coefficients
        intercepts = linear.intercepts[0].copy()
        axes: list[Axis] = []
        terms: list[Term] = []

        def add(axis: Axis, effects: Floats) -> None:
            if effects.any():
                terms.append(Term((len(axes),), np.vstack([effects, np.zeros_like(intercepts)])))
                axes.append(axis)

        for feature, (column, mean) in enumerate(zip(self._numbers.values.T, self._means, strict=True)):
            slopes = coefficients[self._numbers.columns[feature]]
            reach = REACH * np.ptp(column)
            ends = np.unique([column.min() - reach, column.max() + reach])
            intercepts += mean * slopes
            add(Axis(feature, ends, categorical=False), np.outer(ends - mean, slopes))
        categories = self.design.X.categories
        for feature, span in enumerate(categories.spans, start=len(self._means)):
            average = categories.shares[span] @ coefficients[span]
            intercepts += average
            codes = np.arange(span.start, span.stop, dtype=float)
            add(Axis(feature, codes, categorical=True), coefficients[span] - average)
        return Tables(intercepts, axes, terms)
