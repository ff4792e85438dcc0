import io
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import polars as pl
import psutil
import pytest

from tests.servers import arrow, eventually, refusal, server

SLOW_FIT = {"target": "y", "method": {"kind": "knn", "k": 500}, "cv": {"folds": "loo"}}
LONG_JOB = {"population": {"kind": "function", "truth": "x1"}, "methods": [{"kind": "ols"}], "replicates": 10**6}


@pytest.fixture(scope="module")
def capped():
    limits = {
        "max_rows_bytes": 10_000,
        "max_spec_bytes": 2_000,
        "max_stall_seconds": 0.5,
        "max_memory_bytes": 200 * 10**6,
        "max_cache_bytes": 1,
        "max_running": 1,
        "max_waiting": 0,
        "max_jobs": 1,
        "max_reply_values": 100,
        "max_request_seconds": 3,
        "max_job_seconds": 2,
    }
    with server(**limits) as api:
        eventually(lambda: api.post("/v1/datasets", content=arrow({"x": [1]})).is_success)  # its reader has started
        api.slow = SLOW_FIT | {
            "dataset": api.upload(arrow(dict(zip("aby", np.random.default_rng(0).random((3, 50_000)), strict=True))))
        }
        yield api


def test_bodies_beyond_their_limit_are_refused_however_they_are_sent(capped):
    for path, limit in (("/v1/models", "SPEC"), ("/v1/models/example-classes/predict", "ROWS")):
        for content in (b" " * 20_000, iter([b" " * 20_000])):
            assert f"MAX_{limit}_BYTES" in refusal(capped.post(path, content=content), 413)


def test_a_stalled_body_is_timed_out(capped):
    with socket.create_connection(("127.0.0.1", capped.port), timeout=30) as connection:
        connection.sendall(b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\na,b")
        assert b" 408 " in connection.recv(100)


def test_work_that_could_never_fit_in_memory_is_refused(capped):
    population = LONG_JOB["population"]
    assert "MAX_MEMORY" in refusal(capped.post("/v1/datasets/sample", json={"population": population, "n": 10**9}), 413)
    assert "MAX_MEMORY" in refusal(capped.post("/v1/simulations", json=LONG_JOB | {"n_train": 10**9}), 413)
    levels = capped.upload({"code": [f"c{i % 3000}" for i in range(9000)], "y": list(range(9000))})
    assert "MAX_MEMORY" in refusal(
        capped.post("/v1/models", json={"dataset": levels, "target": "y", "method": {"kind": "ols"}}), 413
    )


def test_a_small_file_that_decodes_into_a_huge_table_is_stopped(capped):
    file = io.BytesIO()
    pl.select(pl.repeat(0.5, 60_000_000).alias("x")).write_parquet(file)
    assert "MAX_MEMORY" in refusal(capped.post("/v1/datasets", content=file.getvalue()), 413)
    assert capped.upload(arrow({"x": [1]}))


def test_what_leaves_memory_loads_again(capped):
    models = [capped.fit(capped.upload({"x": [0, 1], "y": [0, slope]}), {"kind": "ols"})["id"] for slope in (1, 2)]
    assert [capped.predict(model, [{"x": 1}])["predictions"] for model in models * 2] == [[1], [2], [1], [2]]
    assert "MAX_REPLY_VALUES" in refusal(capped.post(f"/v1/models/{models[0]}/predict", json=[{"x": 1}] * 101))


def test_a_full_queue_says_so_while_predictions_go_on_and_the_deadline_frees_it(capped):
    def upload():
        return capped.post("/v1/datasets", json={"x": [1]})

    with ThreadPoolExecutor(1) as thread:
        slow = thread.submit(httpx.post, f"{capped.url}/v1/models", json=capped.slow, timeout=60, trust_env=False)
        time.sleep(1)
        assert upload().headers["retry-after"]
        assert "MAX_WAITING" in refusal(upload(), 429)
        assert capped.predict("example-classes", [{"x1": 0, "x2": 1}])["predictions"] == ["a"]
        assert "MAX_REQUEST_SECONDS" in refusal(slow.result())
    assert upload().is_success


def test_a_caller_that_hangs_up_stops_its_work(api):
    rows = arrow(dict(zip("aby", np.random.default_rng(0).random((3, 50_000)), strict=True)))
    with pytest.raises(httpx.TimeoutException):
        api.post("/v1/models", json=SLOW_FIT | {"dataset": api.upload(rows)}, timeout=1)
    eventually(lambda: 'status="499"' in api.get("/metrics").text, 20)
    assert eventually(lambda: psutil.Process(api.process.pid).cpu_percent(0.3) < 20, 20)


def test_jobs_are_bounded_in_number_and_time(capped):
    job = capped.submit(LONG_JOB)
    assert "MAX_JOBS" in refusal(capped.post("/v1/simulations", json=LONG_JOB), 429)
    assert "MAX_JOB_SECONDS" in capped.job(job, wait=60)["error"]["detail"]


def test_sizes_of_models_are_bounded(api):
    wide = api.upload(
        {f"x{j}": np.random.default_rng(j).random(70).tolist() for j in range(60)} | {"y": list(range(70))}
    )
    many = api.upload({"code": [f"c{i}" for i in range(5001)], "y": list(range(5001))})
    for spec, words in [
        ({"dataset": wide, "method": {"kind": "subset"}}, "forward"),
        ({"dataset": wide, "method": {"kind": "ols", "degree": 31}}, "MAX_DEGREE"),
        ({"dataset": many, "method": {"kind": "ols"}, "features": ["code"]}, "MAX_LEVELS"),
        ({"dataset": many, "method": {"kind": "ols"}, "target": "code"}, "MAX_CLASSES"),
    ]:
        assert words in refusal(api.post("/v1/models", json={"target": "y"} | spec))
    assert api.fit(wide, {"kind": "subset", "size": 3})["method"]["size"] == 3
