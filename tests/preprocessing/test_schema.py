"""What a schema learns from training rows, and the values that it gives."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from statserve.errors import InvalidInput
from statserve.numerics.columns import summarize_columns
from statserve.preprocessing.derived import Derivations, with_derived
from statserve.preprocessing.inputs import InputColumns
from statserve.preprocessing.schema import Feature, InputSchema
from statserve.preprocessing.schema_learning import AsCategory, learn_schema, with_ranges
from statserve.preprocessing.screening import Screen
from tests.direct import as_table, read

ROWS = {
    "hour": [17, 8, 0, 8, 8, 23],
    "town": ["b", "a", None, "a", "a", "c"],
    "size": [1.5, 4, None, 2, 3, 99],
    "years": [1, 2, 3, 4, 5, 6],
    "y": [1, 2, 3, 4, 5, 6],
}


def learned(features, derived=None, **options):
    """From all rows but the last."""
    derivations = Derivations(derived or {}, ROWS)
    cells = with_derived(pl.DataFrame(ROWS).to_dict(), derivations, list(derivations.names), 6)
    options = {"target": "y", "classify": False, "missing": "drop"} | options
    schema = learn_schema(cells, derivations, np.arange(5), features=features, **options)
    training = InputColumns.of_cells(cells, schema.inputs, 6).part(slice(0, 5))
    schema = with_ranges(schema, summarize_columns(schema.values(training), None))
    schema.check()
    return schema


def values(schema, **columns):
    return schema.values(schema.columns(as_table(columns)))


def findings(schema, *, average=False, **rows):
    columns = schema.columns(as_table(rows))
    found = Screen(schema).findings(columns, schema.values(columns), average=average, show_levels=True)
    return {each.code: {name: rows.first for name, rows in each.features.items()} for each in found}


def test_levels_ranges_and_gaps_come_from_the_training_rows_alone():
    schema = learned(["town", "size", "hour"], gaps=["years"])
    assert schema.features == [
        Feature("town", "category", ["a", "b", "(missing)"]),
        Feature("size", "number", range=(1.5, 4)),
        Feature("hour", "number", range=(0, 17)),
    ]
    assert schema.gaps == ["town", "size"]


def test_a_number_as_a_category_has_its_levels_in_numeric_order():
    schema = learned([AsCategory("hour"), AsCategory("half"), AsCategory("town")], {"half": "size / 2"})
    assert schema.levels == {
        "category(hour)": ["0", "8", "17"],
        "category(half)": ["0.75", "1", "1.5", "2"],
        "town": ["a", "b"],
    }
    coded = values(schema, hour=[17, 9, None, 99], size=[4, 2, None, 0], town=["b", "z", None, "NA"])
    assert_array_equal(coded, [[2, 3, 1], [-1, 1, -1], [-1, 4, 2], [-1, -1, 2]])


def test_an_exposure_is_an_input_but_no_feature():
    schema = learned(["hour"], {"months": "12 * years"}, exposure="months")
    assert (schema.names, list(schema.inputs)) == (["hour"], ["hour", "years"])
    assert schema.exposures(schema.columns(as_table({"hour": [1, 1], "years": [0, 2]}))).tolist() == [0, 24]
    for years in (None, -1):
        with pytest.raises(InvalidInput, match="'months', row 2"):
            schema.exposures(schema.columns(as_table({"hour": [1, 1], "years": [1, years]})))


@pytest.mark.parametrize("derived", [{"t": "row"}, {"n": "2 * ROW", "t": "n + hour"}])
def test_a_feature_may_not_use_row(derived):
    with pytest.raises(InvalidInput, match="place in the request"):
        learned(["t"], derived)


def test_an_old_model_that_uses_row_counts_through_the_request_and_says_so():
    schema = InputSchema({"x": "number", "y": "number"}, {"t": "row + x"}, [Feature("t", "number")], "y", None, "drop")
    columns = schema.columns(as_table({"x": [0, 0, 10, 10]}))
    assert schema.values(columns.part(slice(2, 4))).tolist() == [[13], [14]]
    assert [note.code for note in Screen(schema).notes([])] == ["depends_on_row"]


def test_another_unit_than_training_s_is_refused():
    schema = learned(["size"], units={"size": "€"})
    for cell in ("€5", "5 EUR", "5"):
        assert schema.values(schema.columns(read(f"id,size\na,{cell}\n", schema.inputs))).tolist() == [[5]]
    for body in ("id,size\na,$5\n", "id,SIZE\na,5 kg\n", '[{"size": "5%"}]'):
        with pytest.raises(InvalidInput, match="was in '€' in training"):
            schema.columns(read(body, schema.inputs))


def test_gaps_are_accepted_where_training_had_them_and_elsewhere_on_request():
    schema = learned(["size", "hour", "town"])
    assert findings(schema, size=[2, None], hour=[8, 8], town=[None, "a"]) == {"imputed": {"size": [2]}}
    rows = {"size": [2, 2], "hour": [8, None], "town": ["z", "a"]}
    with pytest.raises(InvalidInput, match=r"'hour', row 2.*`unseen` to `average`"):
        findings(schema, **rows)
    assert findings(schema, average=True, **rows) == {"imputed": {"hour": [2]}, "unseen_levels": {"town": [1]}}
    with pytest.raises(InvalidInput, match="fit the model again"):
        findings(replace(schema, averages_gaps=False), average=True, **rows)


def test_an_expression_cannot_hide_a_gap_that_training_never_had():
    with pytest.raises(InvalidInput, match="'hour', row 1"):
        findings(learned(["late"], {"late": "hour > 9 or years > 2"}), hour=[None, 1], years=[3, 3])


def test_only_a_category_with_rare_levels_admits_new_ones():
    schema = learned(["town", AsCategory("known")], {"known": "years > 0"}, rare_levels_admit_new=True)
    assert findings(schema, town=["z"], years=[1]) == {"unseen_levels": {"town": [1]}}
    with pytest.raises(InvalidInput, match="'known', row 1"):
        findings(schema, town=["a"], years=[0])


def test_only_values_well_outside_the_training_range_are_found():
    found = findings(learned(["hour", "years"]), hour=[-8, -9, 25, 26], years=[1, 1, 1, 1])
    assert found == {"outside_training_range": {"hour": [2, 4]}}
