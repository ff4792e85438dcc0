import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from statserve.models.predicting import values_of
from tests.direct import fit, read

ROWS = {
    "a": [1, 2, None, 4, 6],
    "flag": [True, False, True, False, True],
    "code": ["7", "x", "7", None, "x"],
    "y": [1, 2, 3, 5, 4],
}
MODELS = [
    fit(ROWS, {"kind": "ols"}, missing=missing, **spec)
    for missing in ("drop", "impute")
    for spec in ({}, {"features": ["a"]}, {"features": ["root", "code"], "derived": {"root": "sqrt(a) * flag"}})
]
ODD = st.sampled_from([None, True, 7, "7", " x", "new", "NA", "(missing)", "1,5", -1, 1e200])
RECORD = st.fixed_dictionaries(
    {"a": st.floats(0, 9) | ODD, "code": st.sampled_from("7x") | ODD, "flag": st.booleans() | ODD}, optional={"A": ODD}
)


@settings(max_examples=600)
@given(st.sampled_from(MODELS), st.lists(RECORD, min_size=1, max_size=2), st.booleans())
def test_the_lean_way_gives_what_the_general_way_gives_or_stands_aside(model, records, split):
    names = list(records[0])
    body = json.dumps(
        {"columns": names, "data": [[row.get(name) for name in names] for row in records]} if split else records
    )
    if (lean := model.reader.read(body.encode())) is not None:
        np.testing.assert_array_equal(lean, values_of(model, read(body, model.schema.inputs))[0])


def test_plain_bodies_do_take_the_lean_way():
    assert all(model.reader.read(b'{"rows": [{"a": 4, "flag": true, "code": "x"}]}') is not None for model in MODELS)
