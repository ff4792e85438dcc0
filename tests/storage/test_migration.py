"""A store of format 1, as 0.1.0 wrote it."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from statserve.errors import Conflict
from statserve.jobs.leases import Leases
from statserve.models import archive
from tests.servers import server
from tests.storage.services import assert_answers_as_version_1_did, open_service, version_1_store

RIDGE = "m_ae9836297bef0b62"
# Kills itself just before the migration's statement that begins with argv[2].
KILLED_MIGRATION = """
import os, signal, sys
from pathlib import Path
from sqlalchemy import Engine, event
from statserve.storage.embedded import EmbeddedStore

@event.listens_for(Engine, "before_cursor_execute")
def kill(connection, cursor, statement, *_):
    if statement.strip().startswith(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)

EmbeddedStore(Path(sys.argv[1])).prepare()
"""


def sql(root, statement):
    with closing(sqlite3.connect(root / "catalogue.sqlite")) as connection, connection:
        return connection.execute(statement).fetchall()


def contents(root):
    with closing(sqlite3.connect(root / "catalogue.sqlite")) as connection:
        return list(connection.iterdump()), connection.execute("PRAGMA user_version").fetchone()


def files(root):
    return {path.name: path.read_bytes() for folder in ("datasets", "models") for path in (root / folder).iterdir()}


def test_it_survives_kills_while_it_migrates_and_then_answers_as_it_did(tmp_path):
    root = version_1_store(tmp_path)
    before, stored = contents(root), files(root)
    for statement in ("INSERT INTO datasets", "INSERT INTO alembic_version"):
        killed = subprocess.run([sys.executable, "-c", KILLED_MIGRATION, root, statement], env=os.environ)
        assert killed.returncode == -signal.SIGKILL
        assert contents(root) == before
    with server(data_dir=root) as api:
        assert_answers_as_version_1_did(api)
    assert sql(root, "PRAGMA user_version") == [(2,)]
    assert files(root) == stored


def test_records_are_recovered_from_the_files_and_a_damaged_file_keeps_its_record(tmp_path):
    root = version_1_store(tmp_path)
    old_records = dict(sql(root, "SELECT id, record FROM models"))
    (root / f"models/{RIDGE}.zip").write_bytes(b"damaged")
    with ExitStack() as stack:
        service = open_service(stack, root)
        for model_id in old_records.keys() - {RIDGE}:
            assert service.models.info(model_id) == archive.load(service.models.export(model_id).content).info
            assert service.models.info(model_id).spec.target == service.models.info(model_id).target
        assert service.store.catalogue.models.record(RIDGE) == old_records[RIDGE]
        assert service.models.info("live").id == RIDGE
        with pytest.raises(Conflict, match="damaged"):
            service.models.get("live")
        assert len(service.models.page(10, None, "shapes").items) == 3
        assert service.datasets.dependents("ds_127bfb8262bf7715").n_models == 3


def test_a_job_that_was_running_is_run_again_and_keeps_its_dataset_meanwhile(tmp_path):
    root = version_1_store(tmp_path)
    sql(root, "DELETE FROM results")
    sql(root, "UPDATE jobs SET status = 'running', done = 1, datasets = 'example-classes ds_127bfb8262bf7715'")
    with ExitStack() as stack:
        service = open_service(stack, root)
        with pytest.raises(Conflict, match="in use"):
            service.datasets.delete("ds_127bfb8262bf7715")
        leases = Leases(service.jobs)
        leases.requeue_abandoned()
        leases.claim(["simulation"], 1)
        assert leases.owned() == {"job_5dddafb010bcf28d": "simulation"}


def test_a_start_with_nothing_to_migrate_loads_neither_alembic_nor_the_numerics(tmp_path):
    script = (
        "import sys, pathlib, statserve.cli as cli; cli.EmbeddedStore(pathlib.Path(sys.argv[1])).prepare();"
        "print(*sorted({'alembic', 'numba', 'psycopg'} & sys.modules.keys()))"
    )
    loaded = [subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).split() for _ in range(2)]
    assert loaded == [["alembic"], []]
