import os
import subprocess

import psutil
import pytest
from distributed import Client

import statserve
from tests.clusters import cluster
from tests.jobs.samples import LONG, MEDIUM, SHORT, running
from tests.servers import accepted, eventually, server

COMPARISON = {"dataset": "example-classes", "target": "y", "methods": [{"kind": "knn"}, {"kind": "logistic"}]}


@pytest.fixture(scope="module")
def served_cluster():
    with cluster(2) as dask, server(dask_scheduler=dask.address, dask_wait_seconds=6) as api:
        api.dask = dask
        yield api


@pytest.fixture
def remote(served_cluster):
    """With a scheduler and two workers, whatever the test before has killed."""
    dask = served_cluster.dask
    if dask.scheduler.poll() is not None:
        dask.start_scheduler()
    dask.workers[:] = [worker for worker in dask.workers if worker.poll() is None]
    while len(dask.workers) < 2:
        dask.add_worker()
    with Client(dask.address) as client:
        eventually(lambda: len(client.run(os.getpid, on_error="ignore")) == 2)
    eventually(lambda: health(served_cluster) == "ok")
    return served_cluster


def kill(*processes):
    for each in processes:
        each.kill()
        each.wait()


def set_paused(client, workers, *, paused):
    """By the workers' own rule, which is to pause above a share of their memory."""

    def set_share(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = 1e-9 if paused else 0.99

    client.run(set_share, workers=workers)
    status = "paused" if paused else "running"
    eventually(lambda: all(client.scheduler_info(-1)["workers"][each]["status"] == status for each in workers))


def health(api):
    return accepted(api.get("/health"))["status"]


def test_results_equal_the_local_ones_bit_for_bit(api, remote):
    for spec, path in ((SHORT, "/v1/simulations"), (COMPARISON, "/v1/comparisons")):
        assert remote.result(remote.submit(spec, path)) == api.result(api.submit(spec, path))


def test_jobs_take_turns_and_cancelling_leaves_the_workers_idle_and_empty(remote):
    long = running(remote, LONG)
    assert remote.result(remote.submit(SHORT))["rows"]
    with Client(remote.dask.address) as client:

        def holders():
            return sum(client.run(lambda dask_worker: long in str(list(dask_worker.plugins))).values())

        assert holders() == 2
        remote.post(f"/v1/jobs/{long}/cancel").raise_for_status()
        eventually(lambda: not holders(), 10)
        eventually(lambda: not any(client.processing().values()), 10)


def test_a_killed_worker_costs_only_time_and_a_new_one_joins_in(undisturbed, remote):
    job, long = running(remote, MEDIUM), running(remote, LONG)
    kill(remote.dask.workers[0])
    remote.dask.add_worker()
    assert remote.result(job) == undisturbed
    kill(remote.dask.workers[1])
    done = remote.job(long)["progress"]["done"]
    eventually(lambda: remote.job(long)["progress"]["done"] > done + 8)
    remote.post(f"/v1/jobs/{long}/cancel").raise_for_status()


def test_a_worker_on_another_version_is_a_clear_error(remote):
    def set_version(version):
        __import__("statserve").__version__ = version

    with Client(remote.dask.address) as client:
        client.run(set_version, "0.0.1")
        try:
            assert "statserve 0.0.1" in remote.job(remote.submit(SHORT), wait=60)["error"]["detail"]
        finally:
            client.run(set_version, statserve.__version__)


def test_a_paused_worker_gives_its_batches_up_and_with_all_paused_health_says_so(undisturbed, remote):
    async def set_stealing(verb, dask_scheduler):
        await getattr(dask_scheduler.extensions["stealing"], verb)()

    with Client(remote.dask.address) as client:
        workers = list(client.run(os.getpid))
        # Otherwise Dask might itself move the batches, which it does only at times.
        client.run_on_scheduler(set_stealing, "stop")
        try:
            job = running(remote, MEDIUM)
            set_paused(client, workers[:1], paused=True)
            assert remote.result(job) == undisturbed
            set_paused(client, workers, paused=True)
            eventually(lambda: health(remote) == "degraded")
            assert "paused" in remote.job(remote.submit(SHORT), wait=60)["error"]["detail"]
        finally:
            set_paused(client, workers, paused=False)
            client.run_on_scheduler(set_stealing, "start")


def test_without_the_scheduler_jobs_wait_then_fail_and_the_rest_carries_on(remote):
    kill(remote.dask.scheduler, *remote.dask.workers)
    eventually(lambda: health(remote) == "degraded")
    assert remote.get("/health").json()["detail"] == "The Dask cluster cannot run jobs. The log says why."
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
        ours = {dask.scheduler.pid, dask.workers[0].pid}
        assert {each.laddr.ip for each in psutil.net_connections() if each.pid in ours} == {"127.0.0.1"}
