"""Counts of the rows that each alias is asked to predict. No caller's value is kept."""

from prometheus_client import Counter

from statserve.models.predicting import Prediction
from statserve.runtime.metrics import REGISTRY

MOST_ALIASES = 500  # in one worker's life; later ones share a label
BY_ID = ""
OTHERS = "(others)"
NOTES = ("outside_training_range", "imputed", "unseen_levels", "broken_redundancy")

_PREDICTED = Counter("statserve_predicted_rows", "Rows predicted.", ["alias"], registry=REGISTRY)
_NOTED = Counter(
    "statserve_noted_rows", "Rows predicted that were unlike the training rows.", ["alias", "note"], registry=REGISTRY
)


class _Series:
    """All start at 0, so that a rate can be taken from the first noted row."""

    def __init__(self, alias: str) -> None:
        self.predicted = _PREDICTED.labels(alias)
        self.noted = {note: _NOTED.labels(alias, note) for note in NOTES}


_series: dict[str, _Series] = {}


def count_rows(ref: str, prediction: Prediction) -> None:
    """`ref` has been found, so it is an id or an alias, and no caller can make up a label."""
    alias = BY_ID if ref == prediction.model else ref
    series = _series.get(alias) or _new_series(alias)
    series.predicted.inc(len(prediction.predictions))
    for finding in prediction.findings:
        series.noted[finding.code].inc(finding.n_rows)


def _new_series(alias: str) -> _Series:
    if alias != BY_ID and len(_series) >= MOST_ALIASES:
        alias = OTHERS
    if alias not in _series:
        _series[alias] = _Series(alias)
    return _series[alias]
