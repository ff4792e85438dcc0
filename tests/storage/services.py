"""Stores with no HTTP in front, and what 0.1.0 left behind."""

import json
import shutil
import subprocess
from pathlib import Path

import polars as pl
from pytest import approx

from statserve.models.fitting import FitSpec
from statserve.operations import models
from statserve.operations.service import Service
from statserve.settings import Settings
from statserve.storage.store import new_id
from statserve.tables.table import Table
from tests.servers import BIN, accepted

VERSION_1 = Path(__file__).parent / "version-1"


def open_service(stack, root, *, prepare=True, **settings):
    root.mkdir(exist_ok=True)
    service = Service(Settings(data_dir=root, **settings))
    stack.callback(service.stop)
    if prepare:
        service.store.prepare()
    return service


def add_line(service, name=None, slope=2):
    table = Table(pl.DataFrame({"x": [0.0, 1, 2, 3], "y": [slope * x for x in (0.0, 1, 2, 3)]}))
    return service.datasets.add(new_id("ds"), table, name).id


def fit_line(service, dataset, **spec):
    request = {"dataset": dataset, "target": "y", "method": {"kind": "ols"}} | spec
    return models.fit(service, FitSpec.model_validate(request)).id


def version_1_store(tmp_path):
    return shutil.copytree(VERSION_1 / "store", tmp_path / "version-1")


def assert_answers_as_version_1_did(api):
    for call in json.loads((VERSION_1 / "replies.json").read_text()):
        reply = accepted(api.request(call["method"], call["path"], json=call["body"]))
        for name, value in call["reply"].items():
            expected = approx(value) if name in ("predictions", "lower", "upper") else value
            assert reply[name] == expected, call["path"]


def command(*arguments, env=None):
    """The exit status, and all that was printed."""
    done = subprocess.run([BIN / "statserve", *arguments], env=env, capture_output=True, text=True, timeout=300)
    return done.returncode, done.stdout + done.stderr
