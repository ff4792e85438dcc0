"""Plain rows give the columns that the table reader gives."""

import json
from operator import itemgetter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statserve.preprocessing.schema import Feature, InputSchema
from tests.direct import read
from tests.servers import arrow

TYPES = {"a": "number", "flag": "boolean", "code": "category", "day": "date"}


def schema_of(*names):
    features = [Feature(name, TYPES[name], ["7", "x"] if name == "code" else None) for name in names]
    return InputSchema({name: TYPES[name] for name in names}, {}, features, "y", None, "impute")


SCHEMAS = [schema_of(*TYPES), schema_of("a"), schema_of("code", "a"), schema_of("day")]
ODD = st.sampled_from(
    [None, True, 7, 10**30, "7", " x", "x\0", "", "e\u0301", "é", "NA", "(missing)", "1,5", -1, 1e200, "2024-02-30"]
)
DAYS = st.dates().map(str) | st.datetimes().map(lambda time: time.isoformat())
DAYS |= st.sampled_from(["2024-03-01 10:30", "2024-03-01T10:30:00Z", "2024-03-01T10:30:00+02:00", "20240301"])


def mostly(cells):
    return st.integers(0, 3).flatmap(lambda k: cells if k else ODD)


RECORD = st.fixed_dictionaries(
    {
        "a": mostly(st.floats(0, 9)),
        "code": mostly(st.sampled_from("7xz")),
        "flag": mostly(st.booleans()),
        "day": mostly(DAYS),
    },
    optional={"A": ODD},
)


def as_split(records):
    names = list(records[0])
    return {"columns": names, "data": [[record.get(name) for name in names] for record in records]}


def as_columns(records):
    return {name: [record.get(name) for record in records] for name in records[0]}


FORMS = st.sampled_from([list, as_split, as_columns, itemgetter(0)])


@settings(max_examples=600)
@given(st.sampled_from(SCHEMAS), st.lists(RECORD, min_size=1, max_size=2), FORMS)
def test_plain_rows_are_decoded_as_the_table_reader_would_or_left_to_it(schema, records, form):
    body = json.dumps(form(records))
    if (plain := schema.decoder.from_body(body.encode())) is not None:
        general = schema.columns(read(body, schema.inputs))
        np.testing.assert_array_equal(plain.numbers, general.numbers)
        assert {name: text.array().tolist() for name, text in plain.texts.items()} == {
            name: text.array().tolist() for name, text in general.texts.items()
        }


def test_rows_of_every_type_are_plain_even_with_gaps_and_new_levels():
    body = b"""{"rows": [{"a": 4, "flag": true, "code": "new", "day": "1970-01-03T12:00"},
                         {"a": null, "flag": null, "code": null, "day": null}]}"""
    schema = SCHEMAS[0]
    np.testing.assert_array_equal(
        schema.values(schema.decoder.from_json(body)), [[4, 1, -1, 2.5], [np.nan, np.nan, -1, np.nan]]
    )


@pytest.mark.parametrize(
    "body",
    [b'{"a": 4, "code": "x"}', b'{"a": [4], "code": ["x"]}', b"a,code\n4,x\n", arrow({"a": [4], "code": ["x"]})],
    ids=["record", "columns", "csv", "arrow"],
)
def test_one_row_is_plain_in_every_small_form(body):
    schema = schema_of("code", "a")
    assert schema.values(schema.decoder.from_body(body)).tolist() == [[1, 4]]
