"""What a simulation's fits were aiming at: the truth along one input, or the Bayes boundary over two."""

import numpy as np

from statserve.reports import charts
from statserve.reports.charts import Boundary, Chart, Field, Line, Mark, Panel, Points
from statserve.reports.grids import Grid
from statserve.reports.simulation_charts import MOST_PANELS
from statserve.reports.sweeps import error_of, family_of, grouped, row_label, scenario_of, varied
from statserve.simulation.populations import SyntheticPopulation
from statserve.simulation.results import SimulationResult, SimulationRow
from statserve.simulation.samplers import generator
from statserve.simulation.specs import Resampled, SimulationSpec
from statserve.values import Label

ROWS_DRAWN = 400
GRID_SIDE = 200
GRID_VALUES = 2**21
CLASSES_NAMED = 15
ROOM_AROUND_TRUTH = 0.6  # of its range


def fits_chart(result: SimulationResult, spec: SimulationSpec) -> Chart:
    """For each method, its two ends, and its best setting or one between them."""
    rows = [row for row in result.rows if row.dimension == 1]
    scenario_names = varied(rows)
    panels = []
    for family in map(_along_one_sweep, grouped(rows, family_of).values()):
        last = len(family) - 1
        best = min(range(len(family)), key=lambda i: error_of(family[i]))
        middle = best if 0 < best < last else len(family) // 2
        for i in sorted({0, middle, last}):
            panels.append(_fits(family[i], spec, result.classes, row_label(family[i], scenario_names)))
    return Chart("Fits to different training sets", panels[:MOST_PANELS])


def _along_one_sweep(family: list[SimulationRow]) -> list[SimulationRow]:
    """If both a setting and the scenario vary, the middle scenario, so that the panels differ in one thing only."""
    scenarios = list(grouped(family, scenario_of).values())
    middle = scenarios[len(scenarios) // 2]
    return middle if len(middle) > 1 else family


def boundary_chart(result: SimulationResult, spec: SimulationSpec) -> Chart:
    """Rows drawn from a population of classes, over the regions where each class is the likeliest."""
    population = spec.population
    assert isinstance(population, SyntheticPopulation)
    labels = population.labels or []
    row = next(row for row in result.rows if row.dimension == 2)
    rng = generator(spec.seed)
    X = population.draw(rng, ROWS_DRAWN, 2)
    y = population.respond(rng, population.expectation(X), None)

    # Beyond the rows, a formula need not be a probability.
    grid = Grid.over(X, side=min(GRID_SIDE, int((GRID_VALUES / len(labels)) ** 0.5)), margin=0)
    probabilities = grid.shaped(population.expectation(grid.points))
    colours = [charts.colour(k) for k in range(len(labels))]
    marks: list[Mark] = [
        Field(grid.x, grid.y, probabilities.argmax(axis=2), colours),
        Boundary(grid.x, grid.y, probabilities, "Bayes boundary"),
    ]
    for k, label in enumerate(labels[:CLASSES_NAMED]):
        marks.append(Points(X[y == k, 0], X[y == k, 1], str(label), colours[k], charts.shape(k), size=20))
    title = f"The best possible rule, which is wrong {row.bayes_error or 0:.1%} of the time, and {ROWS_DRAWN} rows"
    return Chart(title, [Panel("x1", "x2", marks)])


def _fits(row: SimulationRow, spec: SimulationSpec, classes: list[Label] | None, title: str) -> Panel:
    pointwise = row.pointwise
    assert pointwise is not None
    order = np.argsort(pointwise.x[:, 0])
    shown = (..., order, -1) if classes else (..., order)
    x = pointwise.x[order, 0]
    truth = pointwise.truth[shown]

    marks: list[Mark] = [Line(x, fit, "single fits", charts.SKY, width=0.7) for fit in pointwise.fits[shown]]
    marks.append(Line(x, pointwise.mean_prediction[shown], "mean fit", charts.VERMILION))
    if isinstance(spec.population, Resampled):
        marks.append(Points(x, truth, "observed rows", charts.GREY))
        x_label = spec.population.features[0] if spec.population.features else "the feature"
        target = spec.population.target
    else:
        marks.append(Line(x, truth, "truth", charts.BLACK, "--"))
        x_label = "x1"
        target = "y"

    if classes:
        return Panel(x_label, f"probability of {classes[-1]}", marks, title)
    room = ROOM_AROUND_TRUTH * np.ptp(truth) + 2 * (row.noise_sd or 0) or 1.0
    return Panel(x_label, target, marks, title, y_range=(truth.min() - room, truth.max() + room))
