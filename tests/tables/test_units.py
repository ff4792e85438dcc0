import pytest

from statserve.tables.describing import describe, described_table
from statserve.tables.types.units import same_unit
from tests.direct import read


def test_a_table_keeps_the_unit_that_stood_beside_each_column_s_numbers():
    table = read("price,mass,share,plain\n€5,2 kg,10%,1\n€7.50,3 kg,20%,2\n")
    assert table.units == {"price": "€", "mass": "kg", "share": "%"}
    assert described_table(table.frame, describe(table), {}).units == table.units


def test_rows_for_a_model_keep_their_units():
    assert read('[{"price": "£5"}]', {"price": "number"}).units == {"price": "£"}


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [("€", "EUR", True), ("$", "US$", True), ("US$", "A$", False), ("$", "€", False), ("mW", "MW", False)],
)
def test_spellings_of_one_unit_agree(one, other, same):
    assert same_unit(one, other) is same_unit(other, one) is same
