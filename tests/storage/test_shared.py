"""Servers that share PostgreSQL and an S3-compatible store."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from pytest import approx

from statserve.errors import InvalidInput, NotFound, Unavailable
from statserve.jobs import leases
from statserve.jobs.leases import Leases
from statserve.storage.catalogue import postgres
from statserve.storage.shared import store as shared_store
from tests.jobs.samples import LONG, SHORT, running
from tests.registries import PASSWORD, S3_SECRET, execute, frozen
from tests.servers import accepted, eventually, free_port, refusal, server
from tests.storage.services import add_line, command, fit_line, open_service

LINE = {"x": [0, 1, 2], "y": [0, 2, 4]}
FIT = {"dataset": "example-regression", "target": "y", "method": {"kind": "ols"}}


@pytest.fixture(scope="module")
def cluster(backends, tmp_path_factory):
    """Two servers, started at the same moment on an empty registry, and with one data directory."""
    folder, registry = tmp_path_factory.mktemp("cluster"), backends.new_registry()
    with ExitStack() as stack, (folder / "log").open("a") as log, ThreadPoolExecutor(2) as threads:
        options = registry | {"data_dir": folder / "data", "log": log, "processes": 1}
        servers = list(threads.map(lambda _: stack.enter_context(server(**options)), range(2)))
        for api in servers:
            api.log, api.registry = folder / "log", registry
        yield servers


@pytest.fixture
def two(backends, tmp_path):
    registry = backends.new_registry()
    with ExitStack() as stack:
        yield [open_service(stack, tmp_path / name, **registry) for name in "ab"]


def health(api):
    return accepted(api.get("/health"))


def serves(api, ref):
    return api.post(f"/v1/models/{ref}/predict", json=[{"x": 1}]).json().get("model")


def await_recovery(cluster):
    eventually(lambda: all(health(api)["status"] == "ok" for api in cluster))


def test_a_write_is_seen_at_once_where_it_was_taken_and_soon_everywhere(cluster):
    first, second = cluster
    dataset, old = first.upload(LINE), None
    for writer, other in (cluster, cluster[::-1]):
        new = writer.fit(dataset, {"kind": "ols"}, alias="live")["id"]
        assert serves(writer, "live") == serves(other, new) == new
        eventually(lambda: serves(other, "live") == new, 10)  # noqa: B023
        if old:
            writer.delete(f"/v1/models/{old}").raise_for_status()
            assert serves(writer, old) is None
            eventually(lambda: serves(other, old) is None, 10)  # noqa: B023
        old = new
    assert second.result(first.submit(FIT, "/v1/models", headers={"prefer": "respond-async"}))["n_train"] == 300


@pytest.mark.parametrize("fault", ["database stopped", "database frozen", "store frozen"])
def test_in_an_outage_loaded_models_predict_writes_get_503_and_all_recovers(backends, cluster, fault):
    first, second = cluster
    model = first.fit(first.upload(LINE), {"kind": "ols"}, alias="steady")["id"]
    eventually(lambda: serves(second, "steady") == model)
    with ExitStack() as outage:
        outage.callback(await_recovery, cluster)
        if fault == "database stopped":
            backends.postgres.stop()
            outage.callback(backends.postgres.start)
        else:
            outage.enter_context(frozen((backends.seaweed if "store" in fault else backends.postgres).process))
        for api in cluster:
            eventually(lambda: health(api)["status"] == "degraded")  # noqa: B023
            assert fault.split()[0] in health(api)["detail"]
            assert serves(api, "steady") == serves(api, model) == model
            assert api.post("/v1/models/steady/predict", content=b"x\n2\n").json()["predictions"] == approx([4])
            assert api.get("/v2/models/steady/ready").status_code == 200
            for reply in (api.post("/v1/datasets", json=LINE), api.post("/v1/models", json=FIT)):
                assert "not answering" in refusal(reply, 503)
                assert reply.headers["retry-after"]
            assert "statserve_degraded 1.0" in api.get("/metrics").text
    assert second.fit(first.upload(LINE), {"kind": "ols"}, alias="steady")["id"] != model
    log = first.log.read_text()
    assert PASSWORD not in log
    assert S3_SECRET not in log
    assert "Traceback" not in log


def test_a_job_outlives_a_restart_of_the_database(backends, cluster):
    job = running(cluster[0], LONG)
    backends.postgres.stop()
    backends.postgres.start()
    await_recovery(cluster)

    def done():
        return cluster[1].get(f"/v1/jobs/{job}").json().get("progress", {}).get("done")

    before = eventually(done)
    eventually(lambda: (done() or 0) > before)
    eventually(lambda: cluster[1].post(f"/v1/jobs/{job}/cancel").is_success)
    assert execute(cluster[0].registry["database_url"], f"SELECT interruptions FROM jobs WHERE id = '{job}'") == [(0,)]


def test_the_job_of_a_dead_server_is_finished_by_another_with_the_same_result(api, cluster):
    url = cluster[0].registry["database_url"]
    # This server's scheduler never comes, so it holds the job until it is killed.
    with server(**cluster[0].registry, dask_scheduler=f"tcp://127.0.0.1:{free_port()}") as doomed:

        def job_that_it_holds():
            job = doomed.submit(SHORT)
            return job if cluster[1].job(job, wait=2)["status"] == "queued" else None

        job = eventually(job_that_it_holds)
    execute(url, f"UPDATE jobs SET lease_expires = 0 WHERE id = '{job}'")  # to save waiting for that
    assert cluster[1].result(job) == api.result(api.submit(SHORT))


def test_a_live_lease_is_respected_and_after_an_outage_even_a_lapsed_one_is_for_a_while(two, monkeypatch):
    owner, other = (Leases(service.jobs) for service in two)
    job = two[0].jobs.add("simulation", b"{}", 1, []).id
    owner.claim(["simulation"], 1)
    other.requeue_abandoned()
    monkeypatch.setattr(leases, "LEASE_SECONDS", -1)
    monkeypatch.setattr(leases, "GRACE_SECONDS", 3600)
    owner.keep_up()
    other.keep_up()
    assert list(owner.owned()) == [job]
    other.requeue_abandoned()
    assert not owner.owned()


def test_clearing_up_spares_work_in_progress_and_removes_what_a_dead_server_left(two, monkeypatch):
    writer, sweeper = (service.store for service in two)
    with writer.writing("models", "m_slow", b"content") as key:
        sweeper.sweep()
        assert sweeper.blobs.get(key) == b"content"
    monkeypatch.setattr(shared_store, "WRITE_SECONDS", -1)
    with writer.writing("models", "m_dead", b"content") as key:
        sweeper.sweep()
        assert sweeper.blobs.get(key) is None
    with pytest.raises(Unavailable, match="given up"):
        add_line(two[0])
    assert two[1].datasets.page(10, None).items == []


def test_a_commit_whose_answer_was_lost_keeps_its_file(two, monkeypatch):
    store = two[0].store
    adopt = store.adopt

    def lose_the_answer():
        raise Unavailable("database_unavailable", "The connection dropped.")

    monkeypatch.setattr(store, "adopt", lambda key: adopt(key) or store.catalogue.after_commit(lose_the_answer))
    with pytest.raises(Unavailable):
        add_line(two[0])
    store.sweep()
    (dataset,) = two[1].datasets.page(10, None).items
    assert two[1].datasets.table(dataset.id).frame.height == 4


def test_the_other_workers_of_a_server_see_its_writes_at_once(two):
    first, second = two
    with ExitStack() as stack:
        sibling = open_service(stack, first.store.root, prepare=False, **registry_of(first))
        model = fit_line(first, add_line(first), alias="live")
        assert (sibling.models.lookup("live"), second.models.lookup("live")) == (model, None)
        second.models.get(model)
        first.aliases.delete("live")
        first.models.delete(model)
        second.store.refresh()
        for service in (sibling, second):
            with pytest.raises(NotFound):
                service.models.get(model)


def test_an_alias_that_has_answered_once_needs_the_database_no_more(two):
    first, second = two
    model = fit_line(first, add_line(first), alias="live")
    second.models.get("live")
    assert second.models.lookup("live") == model


def registry_of(service):
    return {"database_url": service.settings.database_url, "object_store": service.settings.object_store}


def test_a_query_to_a_frozen_database_gives_up(backends, two, monkeypatch):
    monkeypatch.setattr(postgres, "REPLY_SECONDS", 0.2)
    with pytest.raises(Unavailable), two[0].store.catalogue.transaction(), frozen(backends.postgres.process):
        two[0].jobs.counts()
    monkeypatch.undo()
    assert add_line(two[0])


def test_files_may_be_in_a_folder_and_the_wrong_folder_is_refused(backends, tmp_path):
    url = backends.postgres.new_database()
    with ExitStack() as stack:
        first, second = (
            open_service(stack, tmp_path / name, database_url=url, object_store=(tmp_path / "files").as_uri())
            for name in "ab"
        )
        assert second.datasets.table(add_line(first)).frame.height == 4
        assert len(list(tmp_path.glob("files/datasets/*.parquet"))) == 1
        with pytest.raises(InvalidInput, match="not where"):
            open_service(stack, tmp_path / "c", database_url=url, object_store=(tmp_path / "other").as_uri())
        execute(url, "UPDATE alembic_version SET version_num = '3'")
        with pytest.raises(InvalidInput, match="format 3"):
            open_service(stack, tmp_path / "d", **registry_of(first))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda url: {"PREDICT_KEY": "predict-key"}, "Set STATSERVE_API_KEY"),
        (lambda url: {"OBJECT_STORE": ""}, "needs both"),
        (lambda url: {"DATABASE_URL": url.replace(PASSWORD, f"{PASSWORD}x")}, "authentication failed"),
        (lambda url: {"DATABASE_URL": url.replace(PASSWORD, f"x@{PASSWORD}")}, "%40"),
        (lambda url: {"DATABASE_URL": url.replace(PASSWORD, f"x@127.0.0.1:{free_port()}/{PASSWORD}")}, "%40"),
        (lambda url: {"DATABASE_URL": f"{url}?options=-csearch_path%3Dpg_catalog"}, "permission denied"),
        (lambda url: {"DATABASE_URL": f"{url}?ssl=true"}, "invalid connection option"),
    ],
    ids=["generated key", "no store", "wrong password", "bare @", "bare @ and /", "no rights", "unknown option"],
)
def test_a_server_that_cannot_join_says_why_and_shows_no_password(backends, tmp_path, change, complaint):
    url = backends.postgres.url()
    settings = {"DATABASE_URL": url, "OBJECT_STORE": (tmp_path / "files").as_uri()} | change(url)
    env = os.environ | {f"STATSERVE_{name}": value for name, value in settings.items()}
    status, output = command("serve", "--data-dir", tmp_path, env=env)
    assert status == 1
    assert complaint in output
    assert PASSWORD not in output
    assert "Traceback" not in output
