"""What varies among a simulation's rows, and how a row is named."""

from collections.abc import Callable, Hashable, Iterable
from math import inf
from typing import Any

from statserve.methods import METHODS
from statserve.reports.charts import method_label, number_label, rough_label
from statserve.simulation.results import SimulationRow

# The fields of a scenario, and what plots call them.
SCENARIO = {"dimension": "inputs", "n_train": "training rows", "noise_sd": "noise sd"}
_SIMPLER_WHEN_LARGER = {"degree": False} | {
    each.name: each.simpler_when_larger for method in METHODS.values() for each in method.hyperparameters
}


def grouped[Key: Hashable](
    rows: Iterable[SimulationRow], key: Callable[[SimulationRow], Key]
) -> dict[Key, list[SimulationRow]]:
    groups: dict[Key, list[SimulationRow]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def value_of(row: SimulationRow, name: str) -> Any:
    """A field of its scenario or of its method."""
    return getattr(row, name) if name in SCENARIO else row.method[name]


def error_of(row: SimulationRow) -> float:
    return inf if row.test_error is None else row.test_error


def scenario_of(row: SimulationRow) -> tuple[Any, ...]:
    return tuple(value_of(row, name) for name in SCENARIO)


def varied(rows: list[SimulationRow], names: Iterable[str] = SCENARIO) -> list[str]:
    return [name for name in names if len({value_of(row, name) for row in rows}) > 1]


def family_of(row: SimulationRow) -> str:
    """A method, whatever its numbers. A tuned one is a family apart."""
    numbers = _numeric_settings(row)
    return repr({name: ... if name in numbers else value for name, value in row.method.items()})


def axis_of(family: list[SimulationRow], asked: str | None) -> str | None:
    """The family's longest sweep, among those asked for if one of them varies."""
    settings = _numeric_settings(family[0])
    swept = varied(family, [*settings, *SCENARIO])
    wanted = [name for name in swept if name == asked or (asked == "complexity" and name in settings)]
    return max(wanted or swept, key=lambda name: len({value_of(row, name) for row in family}), default=None)


def scenario_label(row: SimulationRow, names: Iterable[str]) -> str:
    known = [name for name in names if value_of(row, name) is not None]
    return ", ".join(f"{SCENARIO[name]} = {number_label(value_of(row, name))}" for name in known)


def axis_label(axis: str) -> str:
    """It says which way flexibility grows, as that differs among the methods."""
    if axis not in _SIMPLER_WHEN_LARGER:
        return SCENARIO.get(axis, axis)
    return f"{axis}  (← more flexible)" if _SIMPLER_WHEN_LARGER[axis] else f"{axis}  (more flexible →)"


def sweep_label(row: SimulationRow, axis: str | None, scenario_names: list[str]) -> str:
    """What the row shares with the others along an axis."""
    method = method_label({name: value for name, value in row.method.items() if name != axis})
    return joined(method, scenario_label(row, [name for name in scenario_names if name != axis]))


def row_label(row: SimulationRow, scenario_names: list[str]) -> str:
    """With what tuning usually chose."""
    chosen = typical_choice(row)
    method = method_label(row.method) + ("" if chosen is None else f" to about {rough_label(chosen)}")
    return joined(method, scenario_label(row, scenario_names))


def typical_choice(row: SimulationRow) -> float | None:
    return row.mean_chosen if row.median_chosen is None else row.median_chosen


def tuned_setting(row: SimulationRow) -> str:
    return next((name for name, value in row.method.items() if value is None), "complexity")


def joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _numeric_settings(row: SimulationRow) -> list[str]:
    return [name for name, value in row.method.items() if type(value) in (int, float)]
