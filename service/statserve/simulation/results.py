"""Gathering a simulation's batches, in order, into its rows."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from statserve.numerics.arrays import Floats
from statserve.simulation import replicates
from statserve.simulation.decomposition import Decomposition, decompose
from statserve.simulation.plan import GROUPS, Plan, Stage
from statserve.simulation.replicates import RunningSums, Sweep
from statserve.simulation.samplers import Sampler
from statserve.values import Note, counted, defined


@dataclass(frozen=True)
class Simulation:
    """A plan, as the job queue wants it."""

    plan: Plan

    @property
    def total(self) -> int:
        return self.plan.total

    @property
    def memory(self) -> int:
        return self.plan.memory

    def run(self, index: int) -> Any:
        return self.plan.run(index)

    def gatherer(self) -> "Results":
        return Results(self.plan)


class Results:
    """Holds the sums of one stage at a time."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._rows: list[dict[str, Any]] = []
        self._separated = Counter[str]()
        self._groups: list[list[RunningSums]] = []
        self._fits: list[list[Floats]] = []

    def add(self, index: int, outcome: list[tuple[RunningSums, list[Floats]]]) -> None:
        stage, batch = self._plan.locate(index)
        if batch == 0:
            self._groups = [[{} for _ in range(min(GROUPS, stage.batches))] for _ in stage.sweeps]
            self._fits = [[] for _ in stage.sweeps]
        for groups, shown, (sums, fits) in zip(self._groups, self._fits, outcome, strict=True):
            replicates.add(
                groups[batch % len(groups)], {name: np.require(each, requirements="W") for name, each in sums.items()}
            )
            shown += fits
        if batch == stage.batches - 1:
            world = self._plan.world(stage.scenario)
            for sweep, groups, shown in zip(stage.sweeps, self._groups, self._fits, strict=True):
                found = decompose(groups, world, stage.scenario.noise_sd, known=self._plan.source is None)
                self._separated[sweep.method.kind] += int(found.total["separated"][0])
                values: list[float | None] = [*sweep.values] if sweep.values else [None]
                self._rows += [self._row(stage, sweep, value, found, world, shown) for value in values]

    def result(self) -> dict[str, Any]:
        notes = self._plan.notes + [
            Note(
                code="separated_replicates",
                message=f"In {counted(count, 'training set')} the classes were completely separated, so {kind} has no"
                " finite fit; a separating one was scored.",
            )
            for kind, count in self._separated.items()
            if count
        ]
        spec = self._plan.spec
        about = {"replicates": spec.replicates, "seed": spec.seed, "classes": self._plan.classes}
        # Whether there are fits along one input to draw.
        about["curves"] = any(
            row["dimension"] == 1 and len(row.get("pointwise", {}).get("x", ())) > 1 for row in self._rows
        )
        return {"rows": self._rows, "notes": [note.model_dump() for note in notes], **about}

    def _row(
        self, stage: Stage, sweep: Sweep, value: float | None, found: Decomposition, world: Sampler, shown: list[Floats]
    ) -> dict[str, Any]:
        method, g = sweep.method, 0 if value is None else int(np.argmax(sweep.grid == value))
        row = {"method": method.model_dump(exclude_unset=True) | method.setting(value), **stage.scenario._asdict()}
        if value is None:
            row["mean_chosen"] = defined(found.total["chosen"][0] / found.total["replicates"][0])
        row |= {name: defined(figure[g]) for name, figure in found.figures.items()}
        row["se"] = {name: defined(error[g]) for name, error in found.standard_errors.items()}
        if self._plan.spec.pointwise:
            outputs = slice(None) if self._plan.classes else 0
            arrays = {
                "x": world.points,
                "truth": world.truth[:, outputs],
                "mean_prediction": found.mean_scores[:, g, outputs],
                **{name: term[:, g] for name, term in found.pointwise.items()},
                "fits": np.array([scores[:, g, outputs] for scores in shown]),
            }
            row["pointwise"] = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        return row
