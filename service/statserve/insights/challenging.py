"""Stored models scored on the same fresh rows, and ranked by their differences row by row."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from statserve.errors import InvalidInput
from statserve.insights.comparison_specs import ModelComparisonResult, ModelComparisonSpec, ModelErrors, RankedModel
from statserve.methods.paths import Scores
from statserve.models import archive
from statserve.models.info import ModelInfo
from statserve.models.labelled import Labelled, labelled, scoring_memory, usable_cells
from statserve.models.model import Model
from statserve.numerics.arrays import FLOAT_BYTES, Floats, Ints
from statserve.numerics.glm.families import Family, default_family
from statserve.selection.metrics import Metrics, mean, measure, standard_error
from statserve.selection.scoring import Scorer
from statserve.selection.specs import CrossValidation, Metric
from statserve.tables.table import Table
from statserve.values import Note, counted, defined, listed, quoted

COPIES_OF_A_MODEL = 3  # its file, the arrays read from that, and an index over them
CLEAR_LEAD = 2  # standard errors


class Contender(NamedTuple):
    ref: str
    info: ModelInfo
    file: bytes  # so that it can go to another process, as a model's caches cannot


class Outcome(NamedTuple):
    losses: Floats
    metrics: Metrics


@dataclass(frozen=True)
class ModelComparison:
    """A batch is one model."""

    contenders: list[Contender]
    table: Table
    rows: Ints  # of the table, that every model can score
    weights: Floats | None
    family: Family
    metric: Metric
    memory: int
    notes: list[Note]

    @classmethod
    def of(cls, spec: ModelComparisonSpec, models: list[Model], table: Table) -> Self:
        first = models[0]
        for ref, model in zip(spec.models, models, strict=True):
            _check_same_target(spec.models[0], first, ref, model)
        notes = _training_notes(spec, models)
        usable = []
        for model in models:
            rows, row_notes = labelled(model.schema, model.family, table)
            usable.append(rows.rows)
            notes += [note for note in row_notes if note not in notes]
        common = reduce(np.intersect1d, usable)
        if not common.size:
            raise InvalidInput("no_rows", "No row can be scored by all these models, as each lacks a value for one.")
        if any(len(each) > len(common) for each in usable):
            message = f"All were scored on the {counted(len(common), 'row')} that every model can predict."
            notes.append(Note(code="common_rows", message=message))

        weights = None if rows.weights is None else rows.weights[np.isin(rows.rows, common)]
        if len({model.schema.weights for model in models}) > 1:
            weights = None
            notes.append(Note(code="unweighted", message="The models weight rows differently, so each counts once."))
        family = first.family
        if any(model.family != family for model in models):
            family = default_family(family.n_classes)
        contenders = [
            Contender(ref, model.info, archive.dump(model)) for ref, model in zip(spec.models, models, strict=True)
        ]
        memory = int(table.frame.estimated_size()) + COPIES_OF_A_MODEL * sum(len(each.file) for each in contenders)
        memory += max(scoring_memory(model.schema, model.pipeline, table.frame.height) for model in models)
        memory += FLOAT_BYTES * len(common) * len(models)
        return cls(contenders, table, common, weights, family, _metric(spec, models, family), memory, notes)

    @property
    def total(self) -> int:
        return len(self.contenders)

    def run(self, index: int) -> Outcome:
        model = archive.load(self.contenders[index].file)
        usable = usable_cells(model.schema, model.family, self.table)
        rows = Labelled.of(usable.schema, usable.cells, self.rows)
        scored = replace(rows.scored(model.pipeline), weights=self.weights)
        scorer = Scorer(self.family, self.metric, decision=model.decision)
        metrics = measure(scored, scorer, rows.classes)
        return Outcome(_losses(scorer, scored.scores, rows), metrics)

    def gatherer(self) -> ModelRanking:
        return ModelRanking(self)


class ModelRanking:
    def __init__(self, comparison: ModelComparison) -> None:
        self._comparison = comparison
        self._outcomes: list[Outcome] = []

    def add(self, index: int, outcome: Outcome) -> None:
        self._outcomes.append(outcome)

    @np.errstate(all="ignore")
    def result(self) -> dict[str, Any]:
        comparison = self._comparison
        weights = comparison.weights
        errors = np.array([mean(outcome.losses, weights) for outcome in self._outcomes], dtype=float)
        ranked = np.argsort(errors, kind="stable").tolist()
        rows = []
        for rank, i in enumerate(ranked, start=1):
            contender = comparison.contenders[i]
            losses, metrics = self._outcomes[i]
            differences = losses - self._outcomes[ranked[0]].losses
            row = RankedModel(
                rank=rank,
                model=contender.info.id,
                ref=contender.ref,
                name=contender.info.name,
                method=contender.info.method,
                metric=comparison.metric,
                error=defined(errors[i]),
                difference=defined(mean(differences, weights)),
                se=ModelErrors(error=standard_error(losses, weights), difference=standard_error(differences, weights)),
                test=metrics,
            )
            rows.append(row)
        target = comparison.contenders[0].info.target
        notes = comparison.notes + _same_model(rows) + _close_calls(rows)
        return ModelComparisonResult(rows=rows, target=target, n=len(comparison.rows), notes=notes).model_dump()


def _losses(scorer: Scorer, scores: Scores, rows: Labelled) -> Floats:
    """A class that the model never saw has probability 0. Brier's score is halved only if the rows have two classes."""
    unknown_classes = len(rows.classes or ()) - scores.values.shape[2]
    if unknown_classes <= 0:
        return scorer.losses(scores, rows.y)[:, 0]
    if scorer.metric in ("cost", "error_rate"):
        n_classes = len(rows.classes or ())
        costs = scorer.decision.cost_matrix(n_classes) if scorer.metric == "cost" else 1 - np.eye(n_classes)
        return np.asarray(costs[rows.y.astype(np.int64), scorer.decision.decide(scores)[:, 0]])
    return scorer.losses(Scores(np.pad(scores.values, ((0, 0), (0, 0), (0, unknown_classes)))), rows.y)[:, 0]


def _check_same_target(first_ref: str, first: Model, ref: str, model: Model) -> None:
    def target(info: ModelInfo) -> str:
        formula = "".join(f", where {name} = {source}" for name, source in info.target_formula.items())
        return f"{'classes' if info.classes else 'values'} of {quoted(info.target)}{formula}"

    if target(first.info) != target(model.info):
        detail = (
            f"{quoted(first_ref)} predicts {target(first.info)}, but {quoted(ref)} predicts {target(model.info)}."
            " Only models of one target can be compared."
        )
        raise InvalidInput("different_targets", detail)


def _metric(spec: ModelComparisonSpec, models: list[Model], family: Family) -> Metric:
    share_costs = all(_costs(model) == _costs(models[0]) for model in models)
    if spec.metric == "cost" and not share_costs:
        raise InvalidInput("wrong_metric", "The models have different costs, so choose another metric, such as brier.")
    decision = models[0].decision if share_costs else None
    return Scorer.of(family, CrossValidation(metric=spec.metric), decision).metric


def _costs(model: Model) -> dict[tuple[object, object], float]:
    """By the classes' names, as their order may differ."""
    costs = model.decision.costs
    classes = model.schema.classes or []
    return {} if costs is None else {(classes[i], classes[j]): cost for (i, j), cost in np.ndenumerate(costs)}


def _training_notes(spec: ModelComparisonSpec, models: list[Model]) -> list[Note]:
    flattered = [ref for ref, model in zip(spec.models, models, strict=True) if model.info.dataset == spec.dataset]
    message = f"This dataset trained {listed(flattered)}, and so flatters the result. Compare on later rows."
    return [Note(code="training_rows", message=message)] if flattered else []


def _same_model(rows: list[RankedModel]) -> list[Note]:
    """An alias may point at a model that is also named by its id."""
    refs = [row.ref for row in rows if row.model == rows[0].model]
    return [Note(code="same_model", message=f"{listed(refs)} are the same model.")] if len(refs) > 1 else []


def _close_calls(rows: list[RankedModel]) -> list[Note]:
    rivals = [row for row in rows if row.model != rows[0].model]
    close = [row.ref for row in rivals if (row.difference or 0) <= CLEAR_LEAD * (row.se.difference or 0)]
    message = f"{quoted(rows[0].ref)} leads {listed(close)} by under {CLEAR_LEAD} standard errors, which may be chance."
    return [Note(code="no_clear_winner", message=message)] if close else []
