"""The form that changes a simulation."""

from collections.abc import Mapping, Sequence
from typing import Any

from statserve.simulation.populations import Normal, Uniform
from statserve.storage.datasets import DatasetInfo
from statserve.web.forms.form import Form, Group
from statserve.web.forms.inputs import Choice, Flag, Input, Numbers, Points
from statserve.web.forms.methods import MethodList

_SWEEP = "List several to compare them."


def simulation_form(spec: Mapping[str, Any], datasets: Sequence[DatasetInfo]) -> Form:
    size = Numbers("n_train", "Training rows", f"{_SWEEP} Write a thousand as 1000.")
    methods = MethodList("methods", "Methods", "Each value in a list, such as 1, 5, 20, is tried. A blank is tuned.")
    repetition = [
        Input("name", "Name", "To find it by, under Jobs."),
        Numbers("replicates", "Replicates", "How many training sets are drawn.", placeholder="200"),
        Numbers("seed", "Seed", "The same seed gives the same result.", placeholder="0"),
        Flag("pointwise", "Keep single fits", "With one input, they are drawn over the truth."),
    ]
    population = _population(spec["population"], datasets)
    return Form.showing([Group([*population, size]), Group([methods]), Group(repetition)], spec)


def _population(population: Mapping[str, Any], datasets: Sequence[DatasetInfo]) -> list[Input]:
    dimension = Numbers("population.dimension", "Inputs", f"How many: x1, x2 and so on. {_SWEEP}", placeholder="1")
    match population["kind"]:
        case "function":
            hint = f"Such as sin(4*x1), or exp(-sum(x^2)). {_inputs(population)}"
            truth = Input("population.truth", "Truth", hint)
            noise = Numbers("population.noise_sd", "Noise", f"Its standard deviation. {_SWEEP}", placeholder="1")
            return [truth, noise, dimension]
        case "binary":
            hint = f"P(y = 1), such as logistic(10*x1). {_inputs(population)}"
            return [Input("population.probability", "Truth", hint), dimension]
        case "mixture":
            # A dot in a name would be taken for a step of the path, so such a class stays as it is.
            return [each for name in population["classes"] if "." not in name for each in _component(name)]
        case _:
            names = {dataset.id: dataset.name or dataset.id for dataset in datasets}
            return [Choice("population.dataset", "Dataset", choices=names), Input("population.target", "Target")]


def _inputs(population: Mapping[str, Any]) -> str:
    """Where the truth will be evaluated."""
    inputs = population.get("inputs") or {"kind": "uniform"}
    if inputs["kind"] == "normal":
        return f"The inputs are normal, with correlation {Normal(**inputs).correlation:g}."
    uniform = Uniform(**inputs)
    return f"The inputs run from {uniform.low:g} to {uniform.high:g}."


def _component(name: str) -> list[Input]:
    return [
        Points(f"population.classes.{name}.means", f"Centres of {name}", "One point to a line."),
        Numbers(f"population.classes.{name}.sd", f"Spread of {name}", "Its standard deviation.", placeholder="1"),
    ]
