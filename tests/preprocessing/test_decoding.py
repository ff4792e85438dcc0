"""Plain rows give the columns that the table reader gives."""

import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from statserve.preprocessing.schema import Feature, InputSchema
from tests.direct import read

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
    return st.one_of(cells, cells.map(lambda cell: cell), ODD)


RECORD = st.fixed_dictionaries(
    {
        "a": mostly(st.floats(0, 9)),
        "code": mostly(st.sampled_from("7xz")),
        "flag": mostly(st.booleans()),
        "day": mostly(DAYS),
    },
    optional={"A": ODD},
)


@settings(max_examples=500)
@given(st.sampled_from(SCHEMAS), st.lists(RECORD, min_size=1, max_size=2), st.booleans())
def test_plain_rows_are_decoded_as_the_table_reader_would_or_left_to_it(schema, records, split):
    names = list(records[0])
    rows = [[record.get(name) for name in names] for record in records]
    body = json.dumps({"columns": names, "data": rows} if split else records)
    if (plain := schema.decoder.from_json(body.encode())) is not None:
        general = schema.columns(read(body, schema.inputs))
        np.testing.assert_allclose(plain.numbers, general.numbers, rtol=1e-15)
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
