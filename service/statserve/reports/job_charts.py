"""The pictures of a simulation or a comparison, by name, from its stored result and request."""

from dataclasses import replace
from typing import Any

from statserve.errors import NotFound
from statserve.insights.comparison_specs import ModelComparisonResult
from statserve.models.comparison_specs import ComparisonResult
from statserve.reports.charts import Chart
from statserve.reports.comparison_charts import methods_chart, models_chart
from statserve.reports.population_charts import boundary_chart, fits_chart
from statserve.reports.simulation_charts import error_chart
from statserve.reports.sweeps import SCENARIO, joined, scenario_label, varied
from statserve.simulation.populations import Binary, Function, Mixture
from statserve.simulation.results import SimulationResult
from statserve.simulation.specs import SimulationSpec

Json = dict[str, Any]

_DRAWN_FOR = {
    "fits": "Fits are drawn for a simulation with dimension 1 and pointwise true.",
    "boundary": "The Bayes boundary is drawn for a simulation of a mixture, or a binary population, with dimension 2.",
}


def job_plots(result: Json) -> list[str]:
    applies = {"plot": True, "fits": result.get("curves"), "boundary": result.get("boundary")}
    return [name for name, is_drawn in applies.items() if is_drawn]


def job_chart(name: str, result: Json, spec: Json, axis: str | None = None) -> Chart:
    """`axis` is what a simulation's `plot` should be drawn against."""
    if name not in job_plots(result):
        raise NotFound("unknown_plot", _DRAWN_FOR.get(name, "A job's plots are plot, fits and boundary."))
    if "models" in spec:
        return models_chart(ModelComparisonResult.model_validate(result))
    if "population" not in spec:
        return methods_chart(ComparisonResult.model_validate(result), spec["target"])
    return _simulation_chart(name, SimulationResult.model_validate(result), SimulationSpec.model_validate(spec), axis)


def _simulation_chart(name: str, result: SimulationResult, spec: SimulationSpec, axis: str | None) -> Chart:
    if name == "boundary":
        return replace(boundary_chart(result, spec), subject=_population_label(spec))
    chart = fits_chart(result, spec) if name == "fits" else error_chart(result, axis)
    constant = [each for each in SCENARIO if each not in varied(result.rows)]
    return replace(chart, subject=joined(_population_label(spec), scenario_label(result.rows[0], constant)))


def _population_label(spec: SimulationSpec) -> str:
    match population := spec.population:
        case Function():
            return f"y = {population.truth}"
        case Binary():
            return f"P(y = 1) = {population.probability}"
        case Mixture():
            return f"a mixture of {len(population.classes)} classes"
        case _:
            return f"{population.target} in {population.dataset}"
