"""The rules of storage, each against SQLite with files and against PostgreSQL with S3."""

import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise

import polars as pl
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import insert

from statserve.errors import Conflict, NotFound, Problem
from statserve.jobs import leases
from statserve.jobs.leases import Leases
from statserve.storage.catalogue import schema
from statserve.storage.catalogue.sqlite import ThreadConnections
from statserve.storage.jobs import Progress
from statserve.tables.table import Table
from tests.storage.services import add_line, fit_line


def at_once(*calls):
    """Each call's value, or its refusal."""
    barrier = threading.Barrier(len(calls))

    def run(call):
        barrier.wait()
        try:
            return call()
        except Problem as problem:
            return problem

    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(run, calls))


def add_job(service, datasets=(), kind="simulation", **spec):
    return service.jobs.add(kind, json.dumps(spec).encode(), 4, list(datasets)).id


def test_the_migrations_make_the_schema_that_the_code_uses(service):
    with service.store.catalogue.database.connection() as connection:
        context = MigrationContext.configure(connection, opts={"compare_type": True})
        assert compare_metadata(context, schema.metadata) == []


def test_what_one_stores_the_other_can_use_at_once(pair):
    first, second = pair
    dataset = add_line(first, slope=3)
    model = fit_line(first, dataset, alias="live")
    assert second.datasets.table(dataset).frame["y"].to_list() == [0, 3, 6, 9]
    assert second.models.get("live").info == first.models.info(model)
    assert first.models.lookup("live") == model
    second.aliases.delete("live")
    second.models.delete(model)
    assert second.models.lookup("live") is second.models.lookup(model) is None
    with pytest.raises(NotFound):
        first.models.info(model)


def test_lists_are_paged_and_searched(service):
    sales, costs = add_line(service, "Straße 100%.csv"), add_line(service, "costs_2.csv")
    ols, ridge = fit_line(service, sales, alias="Live"), fit_line(service, costs, method={"kind": "ridge", "lambda": 1})
    study, ranking = add_job(service, name="Week 3", truth="sin(x1)"), add_job(service, [sales], "comparison")
    service.jobs.cancel(ranking)

    def models(search, limit=10, cursor=None):
        return [json.loads(record)["id"] for record in service.models.page(limit, cursor, search).items]

    def ids(items, search):
        return [item.id for item in items.page(10, None, search).items]

    assert [ids(service.datasets, search) for search in ("", "STRASSE", "%", "ts_")] == [
        [costs, sales],
        [sales],
        [sales],
        [costs],
    ]
    searches = ("", "RIDGE", "straße", sales, "live", "ridge costs", "ridge straße", ols[2:12])
    assert list(map(models, searches)) == [[ridge, ols], [ridge], [ols], [ols], [ols], [ridge], [], [ols]]
    assert models("regression", 1, int(service.models.page(1, None, "regression").next)) == [ols]
    assert service.models.page(2, None).next is None
    searches = ("week", "sin(", "cancelled", "straße", "comparison")
    assert [ids(service.jobs, search) for search in searches] == [[study], [study], [ranking], [ranking], [ranking]]
    assert [len(service.aliases.page(10, None, search).items) for search in ("liv", "ols", "ridge")] == [1, 1, 0]
    assert (service.jobs.get(study).name, service.jobs.get(study).spec["truth"]) == ("Week 3", "sin(x1)")


def test_a_list_of_models_never_reads_their_confusion_matrices(service):
    table = Table(pl.DataFrame({"x": [0.0, 1, 2, 3], "y": list("aabb")}))
    model = fit_line(service, service.datasets.add("ds_classes", table, None).id, method={"kind": "knn", "k": 1})
    (listed,) = service.models.page(10, None).items
    assert "confusion" in service.models.info(model).model_dump_json()
    assert b"confusion" not in listed
    assert json.loads(listed)["metrics"]["train"]["error_rate"] == 0


def test_a_name_that_no_database_could_hold_is_simply_unknown(service):
    for ask in (service.models.get, service.datasets.info, service.aliases.get, service.jobs.get):
        with pytest.raises(NotFound):
            ask("a\0b")
    assert service.models.page(10, None, "a\0b \ud800").items == []
    assert service.datasets.info(add_line(service, "a\0b")).name == "a\0b"


def test_what_depends_on_an_item_is_told_and_protected(service):
    train, test = add_line(service), add_line(service)
    model = fit_line(service, train, test={"dataset": test}, alias="live")
    job = add_job(service, [train, test], name="Ranking")
    for dataset in (train, test):
        dependents = service.datasets.dependents(dataset)
        assert ([each.id for each in dependents.models], dependents.n_models) == ([model], 1)
        assert [(each.id, each.name) for each in dependents.jobs] == [(job, "Ranking")]
        with pytest.raises(Conflict, match=job):
            service.datasets.delete(dataset)
    assert service.models.dependents(model).aliases == ["live"]
    service.jobs.cancel(job)
    service.datasets.delete(train)
    assert service.models.info("live").dataset == train


def test_a_rollback_skips_deleted_models_and_a_new_alias_has_no_past(service):
    dataset = add_line(service)
    first, second, third = (fit_line(service, dataset, alias="live") for _ in range(3))
    service.models.delete(second)
    assert [move.model for move in service.aliases.roll_back("live", third).history] == [first]
    service.aliases.delete("live")
    assert [move.model for move in service.aliases.point("live", third).history] == [third]


def test_of_a_move_and_a_delete_that_race_exactly_one_wins(pair):
    first, second = pair
    dataset = add_line(first)
    for attempt in range(6):
        model = fit_line(first, dataset)
        moved, deleted = at_once(
            lambda: first.aliases.point(f"a{attempt}", model),  # noqa: B023
            lambda: second.models.delete(model),  # noqa: B023
        )
        assert (type(moved).__name__, type(deleted).__name__) in {("Alias", "Conflict"), ("NotFound", "NoneType")}


def test_the_database_itself_refuses_an_alias_to_no_model(service):
    with pytest.raises(Exception, match=r"(?i)foreign key"):
        service.store.catalogue.database.write(insert(schema.aliases), name="stray", model="m_gone")


def test_rollbacks_that_race_go_back_once(pair):
    dataset = add_line(pair[0])
    models = [fit_line(pair[0], dataset, alias="live") for _ in range(3)]
    outcomes = at_once(*(lambda each=each: each.aliases.roll_back("live", models[2]) for each in pair * 2))
    assert sum(isinstance(outcome, Conflict) for outcome in outcomes) == 3
    assert pair[1].aliases.get("live").model == models[1]


def test_a_model_whose_alias_cannot_move_leaves_no_row_and_no_file(service, monkeypatch):
    model = fit_line(service, add_line(service), alias="live")
    other = service.datasets.add("ds_other", Table(pl.DataFrame({"z": [0.0, 1, 2], "y": [0.0, 1, 2]})), None).id
    written, put = [], service.store.blobs.put
    monkeypatch.setattr(service.store.blobs, "put", lambda key, content: written.append(key) or put(key, content))
    with pytest.raises(Conflict, match="break"):
        fit_line(service, other, alias="live")
    assert list(service.store.catalogue.models.files()) == [model]
    assert [service.store.blobs.get(key) for key in written] == [None]


def test_a_delete_removes_the_file_and_a_damaged_one_is_told_from_it(pair):
    first, second = pair
    dataset = add_line(first)
    deleted, damaged = fit_line(first, dataset), fit_line(first, dataset, alias="live")
    files = first.store.catalogue.models.files()
    first.models.delete(deleted)
    assert first.store.blobs.get(files[deleted].key) is None
    first.audit.run()
    assert not first.audit.damaged_models()
    sound = first.store.blobs.get(files[damaged].key)
    first.store.blobs.put(files[damaged].key, sound[:-1])
    with pytest.raises(Conflict, match="damaged"):
        second.models.get("live")
    with pytest.raises(Conflict, match="damaged"):
        first.models.export(damaged)
    first.audit.run()
    assert first.audit.damaged_models() == {damaged}
    first.aliases.point("live", fit_line(first, dataset))
    assert not first.audit.damaged_models()


@pytest.mark.parametrize(
    "read", [lambda models: models.get("live").info.id, lambda models: models.export("live").id], ids=["get", "export"]
)
def test_an_alias_is_found_even_if_its_old_model_is_deleted_while_it_loads(pair, monkeypatch, read):
    first, second = pair
    dataset = add_line(first)
    old, new = fit_line(first, dataset, alias="live"), fit_line(first, dataset)
    get = second.store.blobs.get

    def retrain_then_get(key):
        with suppress(NotFound):
            first.aliases.point("live", new)
            first.models.delete(old)
        return get(key)

    monkeypatch.setattr(second.store.blobs, "get", retrain_then_get)
    assert read(second.models) == new


def test_deleting_by_an_alias_that_moves_meanwhile_deletes_no_model(pair, monkeypatch):
    first, second = pair
    dataset = add_line(first)
    old, new = fit_line(first, dataset, alias="live"), fit_line(first, dataset)
    freeing = second.store.freeing

    def retrain_then_begin():
        if first.models.find("live") == old:
            first.aliases.point("live", new)
        return freeing()

    monkeypatch.setattr(second.store, "freeing", retrain_then_begin)
    with pytest.raises(Conflict):
        second.models.delete("live")
    assert first.aliases.roll_back("live", new).model == old


def test_the_result_of_a_job_that_has_just_been_deleted_is_not_found(service):
    job = add_job(service)
    service.jobs.succeed(job, b'{"rows":[]}')
    service.jobs.delete(job)
    with pytest.raises(NotFound):
        service.jobs.result(job)


def test_runners_that_race_never_claim_the_same_job(pair):
    jobs = [add_job(pair[0]) for _ in range(9)]
    runners = [Leases(each.jobs) for each in pair * 2]
    at_once(*(lambda runner=runner: runner.claim(["simulation"], 2) for runner in runners))
    assert sorted(job for runner in runners for job in runner.owned()) == sorted(jobs[:8])


def test_a_job_ends_once(pair):
    job = add_job(pair[0])
    results = [b'{"by": %d}' % i for i in range(4)]
    calls = [lambda i=i: pair[i % 2].jobs.succeed(job, results[i]) for i in range(4)]
    recorded = at_once(*calls)
    assert recorded.count(True) == 1
    assert pair[1].jobs.result(job) == results[recorded.index(True)]


def test_a_lapsed_lease_passes_the_job_on_and_the_old_owner_cannot_touch_it(pair, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", -1)
    job = add_job(pair[0])
    runners = [Leases(pair[i % 2].jobs) for i in range(4)]
    for dead, successor in pairwise(runners):
        assert pair[0].jobs.status(job) == "queued"
        dead.claim(["simulation"], 1)
        dead.advance({job: Progress(done=1, total=4)})
        successor.requeue_abandoned()
        dead.advance({job: Progress(done=2, total=4)})
        dead.fail(job, Problem("late", "Too late."))
    assert pair[0].jobs.get(job).error.code == "interrupted"


@pytest.mark.filterwarnings("error")
def test_a_thread_s_connection_is_freed_quietly_whether_or_not_it_opened(tmp_path):
    assert ThreadConnections(tmp_path / "file").get().execute("SELECT 1").fetchone() == (1,)
    with pytest.raises(sqlite3.OperationalError, match="unable to open"):
        ThreadConnections(tmp_path / "no folder" / "file").get()
