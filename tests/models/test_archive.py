import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import orjson
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statserve.errors import InvalidInput
from statserve.models import archive
from statserve.models.predicting import PredictOptions, predict_values
from statserve.reports import model_charts, pages
from tests.direct import fit
from tests.models.test_contract import rows

VERSION_1 = Path(__file__).parents[1] / "storage/version-1/store/models"
FILES = [
    archive.dump(fit(rows(3, 30), {"kind": "knn", "k": [1, 3]}, features=["a", "b"])),
    archive.dump(fit(rows(0, 30), {"kind": "ols", "degree": 2}, derived={"c": "a * b"})),
    archive.dump(fit(rows(2, 30), {"kind": "ridge", "lambda": [1, 2]}, costs={"p": {"q": 2}})),
    archive.dump(
        fit(
            rows(0, 30).with_columns(y=pl.col("y").exp(), b=pl.when(pl.col("b") < 1).then("b")),
            {"kind": "lasso", "lambda": [1, 2]},
            terms=["spline(a, 2):colour", "b:flag"],
            transform="log",
        )
    ),
    *(path.read_bytes() for path in sorted(VERSION_1.glob("m_*.zip"))),
]


def edited(file, edit):
    with zipfile.ZipFile(io.BytesIO(file)) as source:
        members = {name: source.read(name) for name in source.namelist()}
    document = json.loads(members["model.json"])
    edit(document, members)
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as target:
        for name, content in (members | {"model.json": json.dumps(document)}).items():
            target.writestr(name, content)
    return out.getvalue()


def places(node):
    for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
        yield node, key
        yield from places(node[key])


def set_array(name, value):
    def edit(document, members):
        file = document["model"]["pipeline"]["path"][name]["file"]
        members[file] = np.full(len(members[file]) // 8, value).tobytes()

    return edit


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda document, _: document.update(version=3), "version 3.*Upgrade"),
        (lambda document, _: document["model"]["pipeline"]["path"].update(ks=[31]), "k is not"),
        (lambda document, _: document["model"]["pipeline"]["path"]["X"].update(shape=[20, 3]), "rows do not fit"),
        (lambda document, _: document["model"]["pipeline"]["path"]["X"].update(dtype="|O"), "float64"),
        (set_array("y", 3.0), "no such class"),
        (set_array("X", np.nan), "not finite"),
    ],
)
def test_an_unsound_file_is_refused_with_the_reason(edit, words):
    with pytest.raises(InvalidInput, match=words):
        archive.load(edited(FILES[0], edit))


@settings(max_examples=700)
@given(st.sampled_from(FILES), st.data())
def test_any_file_is_refused_or_works(file, data):
    def edit(document, members):
        if data.draw(st.integers(0, 4)):
            node, key = data.draw(st.sampled_from(list(places(document))))
            node[key] = data.draw(st.sampled_from([None, 0, -1, 2, 10**9, "", "a", [], [1], {}, True]))
        else:
            name = data.draw(st.sampled_from(list(members)))
            members[name] = np.full(
                len(members[name]) // 8, data.draw(st.sampled_from([0.0, -1.0, 0.5, 99.0]))
            ).tobytes()

    at = data.draw(st.integers(0, len(file)))
    damaged = (
        edited(file, edit)
        if data.draw(st.integers(0, 5))
        else file[:at] + data.draw(st.binary(max_size=4)) + file[at + 2 :]
    )
    try:
        model = archive.load(damaged).identified("m_1")
    except InvalidInput:
        return
    model.warm()
    values = np.zeros((1, len(model.schema.features)))
    with suppress(InvalidInput):
        predict_values(model, values, PredictOptions(interval=None if model.schema.classes else "prediction"))
    charts = [model_charts.model_chart(model, name) for name in model.plots]
    assert all(chart.panels for chart in charts)
    assert "m_1" in pages.model_page(model, None, dict.fromkeys(model.plots, b"<svg/>"))


def test_a_whole_number_too_large_for_json_writers_is_read_as_a_float():
    model = archive.load(
        edited(FILES[2], lambda document, _: document["model"]["paths"][0]["settings"][0].update({"lambda": 10**30}))
    )
    assert orjson.loads(orjson.dumps(model.paths[0].settings[0])) == {"lambda": 1e30}
