import json
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import psutil
import pytest

from statserve.runtime.cgroups import available_memory
from tests.jobs.samples import LONG, MEDIUM, running
from tests.servers import Server, accepted, eventually, server


@contextmanager
def two_workers(folder):
    settings = {"data_dir": folder / "data", "processes": 1}
    with (folder / "log").open("w") as log, server("--workers", 2, log=log, **settings) as api:
        eventually(lambda: (folder / "log").read_text().count("startup complete") == 2)
        api.log = folder / "log"
        yield api


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with two_workers(tmp_path_factory.mktemp("pair")) as api:
        yield api


def anew(api, method, path, **body):
    """On a new connection, so that either worker may take it."""
    return httpx.request(method, api.url + path, timeout=60, trust_env=False, verify=False, **body)


def entries(api):
    return [json.loads(line) for line in api.log.read_text().splitlines() if line.startswith("{")]


def test_every_worker_sees_a_move_or_a_delete_at_once_and_metrics_count_them_all(pair):
    def everywhere(ref):
        with ThreadPoolExecutor(8) as threads:
            return list(
                threads.map(lambda _: anew(pair, "POST", f"/v1/models/{ref}/predict", json=[{"x": 1}]), range(16))
            )

    def counted():
        pattern = r'statserve_requests_total\{method="POST",route="/v1/models/\{ref\}/predict",status="200"\} (\S+)'
        return sum(map(float, re.findall(pattern, pair.get("/metrics").text)))

    before = counted()
    dataset, old = pair.upload({"x": [0, 1], "y": [0, 1]}), None
    for _ in range(4):
        new = pair.fit(dataset, {"kind": "ols"}, alias="live")["id"]
        assert {reply.json()["model"] for reply in everywhere("live")} == {new}
        if old:
            pair.delete(f"/v1/models/{old}").raise_for_status()
            assert {reply.status_code for reply in everywhere(old)} == {404}
        old = new
    assert eventually(lambda: counted() == before + 64, 5)


def test_the_gauges_sum_over_the_workers_that_are_alive(pair):
    def memory_limit():
        return float(re.search(r"(?m)^statserve_memory_limit_bytes (\S+)", pair.get("/metrics").text)[1])

    assert eventually(lambda: memory_limit() == pytest.approx(available_memory() / 2))


def test_a_move_is_seen_at_once_while_others_keep_predicting(pair):
    models = [pair.fit("example-regression", {"kind": "ols"}, features=["x1"], alias="busy")["id"] for _ in range(2)]
    done = threading.Event()

    def keep_predicting():
        with Server(pair.port, pair.process) as own:
            while not done.is_set():
                own.predict("busy", [{"x1": 1}])

    with ThreadPoolExecutor(4) as threads:
        callers, seen = [threads.submit(keep_predicting) for _ in range(4)], []
        try:
            for model in models * 20:
                accepted(pair.put("/v1/aliases/busy", json={"model": model}))
                seen.append(accepted(anew(pair, "POST", "/v1/models/busy/predict", json=[{"x1": 1}]))["model"])
        finally:
            done.set()
    assert seen == models * 20
    assert [caller.exception() for caller in callers] == [None] * 4


def test_of_overlapping_fits_the_last_to_commit_has_the_alias(pair):
    spec = {"dataset": "example-regression", "target": "y", "method": {"kind": "ridge"}, "alias": "raced"}
    with ThreadPoolExecutor(8) as threads:
        made = list(threads.map(lambda _: accepted(anew(pair, "POST", "/v1/models", json=spec))["id"], range(8)))
    alias, newest = accepted(pair.get("/v1/aliases/raced")), accepted(pair.get("/v1/models?limit=8"))["items"]
    assert [move["model"] for move in alias["history"]] == [model["id"] for model in newest]
    assert sorted(made) == sorted(move["model"] for move in alias["history"])


def test_the_log_has_each_request_under_its_id(pair):
    assert pair.get("/v1/jobs/nope", headers={"x-request-id": "trace-7"}).headers["x-request-id"] == "trace-7"
    (entry,) = eventually(lambda: [each for each in entries(pair) if each.get("request_id") == "trace-7"])
    assert (entry["route"], entry["status"], entry["code"]) == ("/v1/jobs/{id}", 404, "unknown_job")


def test_the_log_has_each_move_of_an_alias(pair):
    first, second = (pair.fit("example-regression", {"kind": "ols"}, alias="logged")["id"] for _ in range(2))
    accepted(pair.post("/v1/aliases/logged/rollback", json={"from": second}))
    assert [entry["model"] for entry in entries(pair) if entry.get("alias") == "logged"] == [first, second, first]


def test_when_the_worker_that_owns_the_pool_dies_its_job_runs_again_and_its_processes_end(pair, undisturbed):
    job = running(pair, MEDIUM)
    workers = psutil.Process(pair.process.pid).children()
    owner = max(workers, key=lambda worker: len(worker.children()))
    orphans = [child for child in owner.children() if "popen_loky" in " ".join(child.cmdline())]
    owner.kill()
    assert eventually(lambda: not any(each.is_running() and each.status() != "zombie" for each in orphans), 10)
    assert accepted(anew(pair, "GET", f"/v1/jobs/{job}?wait=50"))["result"] == undisturbed
    eventually(lambda: pair.log.read_text().count("startup complete") == 3)  # the pair is whole again


def test_shutdown_answers_those_who_wait_and_leaves_nothing_behind(tmp_path):
    with two_workers(tmp_path) as pair:
        job, children = running(pair, LONG), pair.children()
        with ThreadPoolExecutor(1) as thread:
            waiting = thread.submit(anew, pair, "GET", f"/v1/jobs/{job}?wait=300")
            eventually(lambda: pair.job(job)["progress"]["done"] > 3)
            pair.process.send_signal(signal.SIGTERM)
            assert accepted(waiting.result())["status"] == "running"
        assert pair.process.wait(30) == 0
        assert eventually(lambda: not any(each.is_running() and each.status() != "zombie" for each in children), 10)
