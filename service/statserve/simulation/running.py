"""A plan as the job queue wants it: batches that run anywhere, and are then gathered in order."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from statserve.numerics.arrays import Floats
from statserve.runtime.control import checkpoint
from statserve.simulation.decomposition import Decomposition, Terms, decompose
from statserve.simulation.plan import FITS_SHOWN, JACKKNIFE_GROUPS, Plan, Stage
from statserve.simulation.replicates import Sweep, fit_replicate
from statserve.simulation.results import NEGATIVE_BIAS, Pointwise, SimulationResult, SimulationRow
from statserve.simulation.samplers import Sampler
from statserve.simulation.sums import RunningSums, added
from statserve.values import Note, counted, defined

NEGLIGIBLE_BIAS = 0.01  # of the least test error


@dataclass
class SweepRecord:
    """What some replicates of one sweep leave behind."""

    groups: dict[int, RunningSums] = field(default_factory=dict)  # by jackknife group
    shown: list[Floats] = field(default_factory=list)  # the first replicates' predictions
    chosen: list[float] = field(default_factory=list)
    separated: int = 0

    def add_sums(self, group: int, sums: RunningSums) -> None:
        self.groups[group] = added(self.groups.get(group), sums)

    def merge(self, other: SweepRecord) -> None:
        for group, sums in other.groups.items():
            self.add_sums(group, sums)
        self.shown += other.shown
        self.chosen += other.chosen
        self.separated += other.separated


@dataclass(frozen=True)
class Simulation:
    plan: Plan

    @property
    def total(self) -> int:
        return self.plan.total

    @property
    def memory(self) -> int:
        return self.plan.memory

    def run(self, index: int) -> list[SweepRecord]:
        """One batch: a record for each sweep of its stage."""
        spec = self.plan.spec
        stage, batch = self.plan.locate(index)
        sampler = self.plan.sampler(stage.scenario)
        records = [SweepRecord() for _ in stage.sweeps]
        for r in range(batch * spec.replicates // stage.batches, (batch + 1) * spec.replicates // stage.batches):
            replicate = sampler.replicate(r)
            for sweep, record in zip(stage.sweeps, records, strict=True):
                checkpoint()
                fit = fit_replicate(sweep, replicate, sampler, self.plan.scorer)
                record.add_sums(batch % JACKKNIFE_GROUPS, fit.sums)
                record.separated += fit.separated
                if fit.chosen is not None:
                    record.chosen.append(fit.chosen)
                if spec.pointwise and r < FITS_SHOWN:
                    record.shown.append(fit.predictions)
        return records

    def gatherer(self) -> SimulationGatherer:
        return SimulationGatherer(self.plan)


class SimulationGatherer:
    """Holds the sums of one stage at a time."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._rows: list[SimulationRow] = []
        self._separated = Counter[str]()
        self._records: list[SweepRecord] = []

    def add(self, index: int, outcome: list[SweepRecord]) -> None:
        stage, batch = self._plan.locate(index)
        if batch == 0:
            self._records = [SweepRecord() for _ in stage.sweeps]
        for record, part in zip(self._records, outcome, strict=True):
            record.merge(part)
        if batch == stage.batches - 1:
            for sweep, record in zip(stage.sweeps, self._records, strict=True):
                self._separated[sweep.method.kind] += record.separated
                self._rows += self._sweep_rows(stage, sweep, record)

    def result(self) -> dict[str, Any]:
        separations = [_separation_note(kind, count) for kind, count in self._separated.items() if count]
        return SimulationResult(
            rows=self._rows,
            notes=self._plan.notes + separations + _negative_bias_notes(self._rows),
            replicates=self._plan.spec.replicates,
            seed=self._plan.spec.seed,
            classes=self._plan.classes,
            boundary=any(row.dimension == 2 and row.bayes_error is not None for row in self._rows),
            curves=any(map(_has_curves, self._rows)),
        ).model_dump()

    def _sweep_rows(self, stage: Stage, sweep: Sweep, record: SweepRecord) -> list[SimulationRow]:
        sampler = self._plan.sampler(stage.scenario)
        decomposition = decompose(list(record.groups.values()), sampler, stage.scenario.noise_sd)
        values: list[float | None] = [*sweep.values] if sweep.values else [None]
        rows = []
        for value in values:
            place = 0 if value is None else int(np.argmax(sweep.grid == value))
            row = stage.scenario._asdict() | _terms_at(decomposition.means, place)
            row["method"] = sweep.method.model_dump(exclude_unset=True) | sweep.method.setting(value)
            row["se"] = _terms_at(decomposition.standard_errors, place)
            if record.chosen:
                row["mean_chosen"] = defined(np.mean(record.chosen))
                row["median_chosen"] = defined(np.median(record.chosen))
            if self._plan.spec.pointwise:
                row["pointwise"] = self._pointwise(sampler, decomposition, record, place)
            rows.append(SimulationRow.model_validate(row))
        return rows

    def _pointwise(self, sampler: Sampler, decomposition: Decomposition, record: SweepRecord, place: int) -> Pointwise:
        outputs = slice(None) if self._plan.classes else 0
        return Pointwise(
            x=sampler.points,
            truth=sampler.truth[:, outputs],
            mean_prediction=decomposition.mean_predictions[:, place, outputs],
            fits=np.array([predictions[:, place, outputs] for predictions in record.shown]),
            **{name: term[:, place] for name, term in decomposition.pointwise.items()},
        )


def _terms_at(terms: Terms, place: int) -> dict[str, float | None]:
    return {name: defined(values[place]) for name, values in terms.items()}


def _has_curves(row: SimulationRow) -> bool:
    return row.dimension == 1 and row.pointwise is not None and len(row.pointwise.x) > 1


def _negative_bias_notes(rows: list[SimulationRow]) -> list[Note]:
    least_error = min(row.test_error or 0 for row in rows)
    negative = [row for row in rows if (row.bias2 or 0) < -NEGLIGIBLE_BIAS * least_error]
    if not negative:
        return []
    lowest = min(negative, key=lambda row: row.bias2 or 0)
    message = (
        f"Bias² is estimated below 0 in {counted(len(negative), 'row')}, down to {lowest.bias2:.3g}. A square is never"
        " negative, so read it as within its Monte Carlo error of 0. More replicates shrink that error."
    )
    return [Note(code=NEGATIVE_BIAS, message=message)]


def _separation_note(kind: str, count: int) -> Note:
    message = (
        f"In {counted(count, 'training set')} the classes were completely separated, so {kind} has no finite fit;"
        " a separating one was scored."
    )
    return Note(code="separated_replicates", message=message)
