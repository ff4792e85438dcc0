"""Model files that 0.1.0 wrote, beside what it predicted with them."""

import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from statserve.errors import InvalidInput
from statserve.models import archive
from tests.direct import answer, read

FOLDER = Path(__file__).parent / "version-1"
REPLIES = json.loads((FOLDER / "replies.json").read_text())


def load(name):
    return archive.load((FOLDER / name).read_bytes())


@pytest.mark.parametrize("name", REPLIES)
def test_it_predicts_as_it_did_also_once_exported_again(name):
    call = REPLIES[name]
    for model in (load(name), archive.load(archive.dump(load(name)))):
        reply = answer(model, read(json.dumps(call["rows"]), model.schema.inputs), **call["options"])
        for field, expected in call["reply"].items():
            assert reply[field] == (expected if isinstance(expected[0], str) else approx(np.array(expected), rel=1e-10))


def test_it_shows_what_can_be_recovered_of_its_request():
    spec = load("ridge-drop.zip").info.model_dump()["spec"]
    assert (spec["method"]["df"], spec["costs"]["p"]["q"], spec["test"]["fraction"]) == (2, 3, 0.2)
    assert (list(spec["derived"]), spec["missing"]) == (["d"], "drop")


def test_a_gap_is_refused_where_no_mean_was_stored():
    model, row = load("ols-drop.zip"), REPLIES["ols-drop.zip"]["rows"][0]
    with pytest.raises(InvalidInput, match="fit the model again"):
        answer(model, read(json.dumps([row | {"a": None}]), model.schema.inputs))
