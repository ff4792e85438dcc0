import subprocess

import psutil
import pytest
from distributed import Client

from tests.clusters import cluster
from tests.jobs.test_queue import LONG, MEDIUM, SHORT, running
from tests.servers import accepted, eventually, server

COMPARISON = {"dataset": "example-classes", "target": "y", "methods": [{"kind": "knn"}, {"kind": "logistic"}]}


@pytest.fixture(scope="module")
def remote():
    with cluster(2) as dask, server(dask_scheduler=dask.address, dask_wait_seconds=6) as api:
        eventually(lambda: health(api) == "ok" and api.get("/health").json()["detail"] is None)
        with Client(dask.address) as client:
            client.wait_for_workers(2)
        api.dask = dask
        yield api


def health(api):
    return accepted(api.get("/health"))["status"]


def test_results_equal_the_local_ones_bit_for_bit(api, remote):
    for spec, path in ((SHORT, "/v1/simulations"), (COMPARISON, "/v1/comparisons")):
        assert remote.result(remote.submit(spec, path)) == api.result(api.submit(spec, path))


def test_jobs_take_turns_and_cancelling_leaves_the_workers_idle_and_empty(remote):
    long = running(remote, LONG)
    assert remote.result(remote.submit(SHORT))["rows"]
    remote.post(f"/v1/jobs/{long}/cancel").raise_for_status()
    with Client(remote.dask.address) as client:
        eventually(lambda: not any(client.run(lambda dask_worker: long in dask_worker.plugins).values()), 10)
        eventually(lambda: not any(client.processing().values()), 10)


def test_a_killed_worker_costs_only_time_and_a_new_one_joins_in(api, remote):
    job, long = running(remote, MEDIUM), running(remote, LONG)
    remote.dask.workers[0].kill()
    remote.dask.add_worker()
    assert remote.result(job) == api.result(api.submit(MEDIUM))
    remote.dask.workers[1].kill()
    done = remote.job(long)["progress"]["done"]
    eventually(lambda: remote.job(long)["progress"]["done"] > done + 8)
    remote.post(f"/v1/jobs/{long}/cancel").raise_for_status()


def test_a_worker_on_another_version_is_a_clear_error(remote):
    with Client(remote.dask.address) as client:
        client.run(lambda: setattr(__import__("statserve"), "__version__", "0.0.1"))
    assert "statserve 0.0.1" in remote.job(remote.submit(SHORT), wait=60)["error"]["detail"]


def test_without_the_scheduler_jobs_wait_then_fail_and_the_rest_carries_on(remote):
    remote.dask.scheduler.kill()
    for worker in remote.dask.workers:
        worker.kill()
    eventually(lambda: health(remote) == "degraded")
    job = remote.submit(SHORT)
    assert remote.fit("example-regression", {"kind": "ols"})["n_train"] == 300
    assert remote.job(job)["status"] == "queued"
    assert remote.dask.address in remote.job(job, wait=60)["error"]["detail"]
    remote.dask.start_scheduler()
    remote.dask.add_worker()
    eventually(lambda: health(remote) == "ok")
    assert remote.result(remote.submit(SHORT))["rows"]


def test_dask_s_tls_settings_are_honoured(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    settings = {"REQUIRE_ENCRYPTION": True, "TLS__CA_FILE": certificate}
    for role in ("CLIENT", "SCHEDULER", "WORKER"):
        settings |= {f"TLS__{role}__KEY": key, f"TLS__{role}__CERT": certificate}
    for name, value in settings.items():
        monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__{name}", str(value))
    with cluster(1, "tls") as dask, server(dask_scheduler=dask.address) as api:
        assert api.result(api.submit(SHORT))["rows"]
        own = {dask.scheduler.pid, dask.workers[0].pid}
        assert {each.laddr.ip for each in psutil.net_connections() if each.pid in own} == {"127.0.0.1"}
