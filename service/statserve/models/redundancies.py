"""Rows that break a redundancy among the training columns.

Where a column was a combination of earlier ones, the fit gave it the coefficient 0, but any other would have fitted as
well. For a row in which it is no such combination, the prediction is therefore arbitrary.
"""

import numpy as np

from statserve.numerics.arrays import Floats
from statserve.preprocessing.preprocessor import Preprocessor
from statserve.preprocessing.screening import Finding

TOLERANCE = 1e-3  # as a share of the columns' training sd, so that rounding in a request breaks nothing
ROUNDING = 1e-7  # relative, of a number sent in single precision


class RedundancyCheck:
    def __init__(self, relations: Floats, preprocessor: Preprocessor, sd: Floats) -> None:
        """Training rows had [1, x]·v = 0 for each column v of `relations`, which ends at the column set aside."""
        self._preprocessor = preprocessor
        self._constants = relations[0]
        self._coefficients = np.ascontiguousarray(relations[1:])
        self._tolerances = TOLERANCE * (sd @ np.abs(self._coefficients)) + ROUNDING * np.abs(self._constants)
        last = len(sd) - 1 - (self._coefficients[::-1] != 0).argmax(axis=0)
        # A note names the term, since a column's own name may hold a training level.
        term_names = [term.name for term in preprocessor.columns.terms for _ in term.names]
        self._set_aside = np.array(term_names, dtype=object)[last]

    def findings(self, values: Floats, rows_before: int) -> list[Finding]:
        residuals = self._preprocessor.transform(values) @ self._coefficients + self._constants
        is_broken = np.abs(residuals) > self._tolerances
        if not np.count_nonzero(is_broken):
            return []
        terms = dict.fromkeys(self._set_aside[is_broken.any(axis=0)])
        places = {term: np.flatnonzero(is_broken[:, self._set_aside == term].any(axis=1)) for term in terms}
        return [Finding.of("broken_redundancy", places, rows_before)]
