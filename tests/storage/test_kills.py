"""kill -9 at random moments during writes. `make test` does it 6 times; CI sets KILLS to 50."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
from pytest import approx

from tests.servers import Server, accepted, eventually, server

KILLS = int(os.environ.get("KILLS", 6))
WRITERS = 3
JOB = {"population": {"kind": "function", "truth": "x1"}, "methods": [{"kind": "ols"}], "replicates": 2}


def keep_writing(api, alias, acknowledged):
    with Server(api.port, api.process) as writer, suppress(httpx.TransportError):
        for slope in range(1, 10_000):
            dataset = writer.upload({"x": list(range(200)), "y": [slope * x for x in range(200)]})
            acknowledged["datasets"].add(dataset)
            model = writer.fit(dataset, {"kind": "ols"}, alias=alias)["id"]
            acknowledged["models"].add(model)
            acknowledged["moves"][alias] = model, slope
            if slope % 10 == 2:
                acknowledged["jobs"].add(writer.submit(JOB))


def kill_during_writes(api, aliases, acknowledged, delay):
    """The delay begins once every writer has had a write acknowledged, however slow the machine is."""
    with ThreadPoolExecutor(len(aliases)) as threads:
        writers = [threads.submit(keep_writing, api, alias, acknowledged) for alias in aliases]
        try:
            eventually(lambda: set(aliases) <= set(acknowledged["moves"]) or any(each.done() for each in writers))
            time.sleep(delay)
        finally:
            api.kill()
    assert [writer.exception() for writer in writers] == [None] * len(aliases)


def stored(api, kind):
    return {item["id"] for item in accepted(api.get(f"/v1/{kind}?limit=10000"))["items"]}


def test_nothing_acknowledged_is_lost_and_nothing_partial_appears(tmp_path):
    rng, checked = random.Random(0), {"example-regression", "example-classes"}
    acknowledged = {"datasets": set(), "models": set(), "jobs": set(), "moves": {}}
    for kill in range(KILLS + 1):
        with server(data_dir=tmp_path, processes=1) as api:
            present = {kind: stored(api, kind) for kind in ("datasets", "models", "jobs")}
            assert all(acknowledged[kind] <= present[kind] for kind in present)
            assert {path.stem for path in tmp_path.glob("[dm]*/*")} == present["datasets"] | present["models"]
            for dataset in present["datasets"] - checked:
                assert accepted(api.get(f"/v1/datasets/{dataset}/rows?limit=1"))["n_rows"] == 200
            for model in present["models"] - checked:
                assert api.predict(model, [{"x": 0}])["predictions"] == approx([0], abs=1e-9)
            checked |= present["datasets"] | present["models"]
            for alias, (model, slope) in acknowledged["moves"].items():
                # One later move may have been committed without being acknowledged.
                assert model in [move["model"] for move in accepted(api.get(f"/v1/aliases/{alias}"))["history"][:2]]
                assert api.predict(model, [{"x": 1}])["predictions"] == approx([slope])
            if kill < KILLS:
                aliases = [f"a{kill}-{i}" for i in range(WRITERS)]
                kill_during_writes(api, aliases, acknowledged, delay=rng.uniform(0, 0.4))
            else:
                # A job that was running at three of the kills is meant to fail.
                ends = [api.job(job, wait=100) for job in acknowledged["jobs"]]
                assert all(job["result"] or job["error"]["code"] == "interrupted" for job in ends)
    assert len(acknowledged["moves"]) == WRITERS * KILLS
