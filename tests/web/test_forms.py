"""Forms as values: what goes in comes out."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from statserve.errors import InvalidInput
from statserve.methods import METHODS
from statserve.models.specs import FitSpec
from statserve.simulation.specs import SimulationSpec
from statserve.simulation.studies import STUDIES
from statserve.storage.datasets import DatasetInfo
from statserve.tables.describing import Column
from statserve.web.forms.files import READING, FileForm
from statserve.web.forms.form import validated
from statserve.web.forms.simulation import simulation_form
from statserve.web.forms.training import comparison_form, fit_form

COLUMNS = [
    Column(name="a.b", type="number", missing=0, sd=1),
    Column(name="w", type="number", missing=0, sd=1),
    Column(name="y", type="category", missing=0, levels=["no", "yes. Quite"], n_levels=2),
]
DATASET = DatasetInfo(id="ds_1", name=None, created_at="", n_rows=9, notes=[], columns=COLUMNS)
BARE = {"dataset": "ds_1", "target": "y", "cv": {}}


def sent_back(spec):
    """Through the entries alone, with nothing left to come from the form's base."""
    entries = fit_form(DATASET, [], spec).entries
    return validated(FitSpec, fit_form(DATASET, [], BARE).filled(entries).spec())


@pytest.mark.parametrize("study", STUDIES.values(), ids=STUDIES)
def test_a_study_comes_back_from_its_form_as_it_was(study):
    assert validated(SimulationSpec, simulation_form(study.request, []).spec()) == study.spec


@pytest.mark.parametrize("kind", METHODS)
def test_every_method_can_be_chosen(kind):
    assert sent_back(BARE | {"method": {"kind": kind}}).method.kind == kind


def test_every_option_of_a_fit_comes_back_from_its_form():
    spec = BARE | {
        "name": "Churn, again",
        "method": {"kind": "knn", "k": [1, 5], "standardize": False, "weighting": "distance"},
        "features": ["a.b", "big"],
        "derived": {"big": "w >= 2"},
        "terms": ["spline(w, 4)", "big:w"],
        "missing": "impute",
        "weights": "w",
        "positive": "no",
        "costs": {"yes. Quite": {"no": 2.5}},
        "test": {"where": "w == 1", "refit": True},
        "cv": {"column": "w", "ordered": True, "folds": 3, "rule": "1se"},
    }
    assert sent_back(spec) == FitSpec.model_validate(spec)


@given(st.lists(st.floats(min_value=0, max_value=1e100), min_size=2, max_size=4))
def test_numbers_lose_no_digit(penalties):
    assert sent_back(BARE | {"method": {"kind": "ridge", "lambda": penalties}}).method.penalty == penalties


def test_clearing_the_test_rows_clears_their_seed_too():
    form = fit_form(DATASET, [], BARE | {"test": {"fraction": 0.2, "seed": 3}})
    assert form.spec()["test"] == {"fraction": 0.2, "seed": 3}
    assert "test" not in form.filled({}).spec()


def test_a_refusal_opens_the_group_of_the_input_that_it_names():
    form = fit_form(DATASET, [], BARE | {"method": {"kind": "ols"}}).filled({"method": ["ols"], "cv.folds": ["1"]})
    with pytest.raises(InvalidInput) as refusal:
        validated(FitSpec, form.spec())
    form = form.refused(refusal.value)
    assert form.blamed.name == "cv.folds"
    assert [group.title for group in form.groups if group.title and form.is_open(group)] == ["Cross-validation"]


def test_a_column_that_is_named_like_an_option_is_not_taken_for_it():
    problem = InvalidInput("ambiguous", "Pass the option date_order for the column 'sheet'.")
    assert FileForm([READING], problem=problem).blamed.name == "date_order"


def test_an_entry_of_a_comparison_keeps_its_own_predictors():
    methods = [{"kind": "ols"}, {"kind": "ols", "features": ["w"], "terms": ["poly(w, 2)"], "transform": "log"}]
    assert comparison_form(DATASET, [], BARE | {"methods": methods}).spec()["methods"] == methods
