"""`statserve backup` and `statserve copy`."""

import os
from contextlib import ExitStack

import pytest

from statserve.errors import Conflict, InvalidInput
from statserve.storage.embedded import EmbeddedStore
from statserve.storage.transfer import back_up, copy_store
from tests.servers import accepted, server
from tests.storage.services import (
    add_line,
    assert_answers_as_version_1_did,
    command,
    fit_line,
    open_service,
    version_1_store,
)


def source_of(service):
    return service.store if service.store.shared else service.store.root


def inventory(service):
    catalogue = service.store.catalogue
    return {
        "files": {
            (kind, item): service.store.content(kind, item)
            for kind, rows in catalogue.items.items()
            for item in rows.files()
        },
        "datasets": service.datasets.page(100, None).items,
        "models": service.models.page(100, None).items,
        "aliases": service.aliases.page(100, None).items,
        "jobs": [(job, service.jobs.result(job.id)) for job in service.jobs.page(100, None).items],
    }


def test_a_backup_of_a_running_server_is_restored_with_its_keys(tmp_path):
    root, copy = version_1_store(tmp_path), tmp_path / "backup"
    with server(data_dir=root, predict_key="so-the-api-key-is-generated") as api:
        key = (root / "keys.env").read_text().split()[0].partition("=")[2]
        api.headers["authorization"] = f"Bearer {key}"
        latest = api.fit("example-regression", {"kind": "ols"}, alias="latest")
        assert command("backup", copy, "--data-dir", root) == (
            0,
            f"Copied 3 datasets, 6 models, 2 aliases and 1 job to {copy}.\n",
        )
    assert (copy / "keys.env").stat().st_mode & 0o777 == 0o600
    assert "not empty" in command("backup", copy, "--data-dir", root)[1]
    with server(data_dir=copy, predict_key="so-the-api-key-is-generated") as restored:
        restored.headers["authorization"] = f"Bearer {key}"
        assert_answers_as_version_1_did(restored)
        assert accepted(restored.get("/v1/models/latest")) == latest


def test_a_backup_is_whole_though_models_are_replaced_while_it_runs(pair, tmp_path_factory, monkeypatch):
    service, retrainer = pair
    dataset, folder = add_line(service), tmp_path_factory.mktemp("backup")
    kept, replaced = fit_line(service, dataset), fit_line(service, dataset, alias="live")
    service.jobs.succeed(service.jobs.add("simulation", b"{}", 1, []).id, b'{"rows": []}')
    writing, retrained = EmbeddedStore.writing, []

    def retrain_once_one_model_is_copied(store, kind, item_id, content):
        if item_id == replaced:
            pytest.fail("it was deleted first")
        if item_id == kept and not retrained:
            retrained.append(True)
            fit_line(retrainer, dataset, alias="live")
            retrainer.models.delete(replaced)
            retrainer.models.delete(kept)
        return writing(store, kind, item_id, content)

    monkeypatch.setattr(EmbeddedStore, "writing", retrain_once_one_model_is_copied)
    copied = back_up(source_of(service), folder)
    assert (copied.models, copied.damaged) == (1, [])
    assert len(list(folder.glob("models/*"))) == 1
    with ExitStack() as stack:
        assert inventory(open_service(stack, folder)) == inventory(service)


def test_a_lost_file_is_reported_and_the_rest_is_copied(service, tmp_path_factory):
    lost, sound = add_line(service), add_line(service)
    service.store.blobs.delete(service.store.catalogue.datasets.file(lost).key)
    folder = tmp_path_factory.mktemp("backup")
    assert back_up(source_of(service), folder).damaged == [lost]
    with ExitStack() as stack:
        assert open_service(stack, folder).datasets.table(sound).frame.height == 4


def test_no_server_starts_on_half_a_backup(tmp_path, monkeypatch):
    (tmp_path / "backup").mkdir()
    monkeypatch.setattr(EmbeddedStore, "adopt", lambda store, key: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        back_up(version_1_store(tmp_path), tmp_path / "backup")
    with pytest.raises(InvalidInput, match="no catalogue"):
        EmbeddedStore(tmp_path / "backup").prepare()


def test_a_directory_of_format_1_goes_into_a_registry_and_back(backends, tmp_path):
    root, registry = version_1_store(tmp_path), backends.new_registry()
    env = os.environ | {f"STATSERVE_{name.upper()}": value for name, value in registry.items()}
    catalogue = (root / "catalogue.sqlite").read_bytes()
    everything = "Copied 3 datasets, 5 models, 1 alias and 1 job"
    assert command("copy", "--from", root, env=env) == (0, f"{everything} to the registry.\n")
    assert (root / "catalogue.sqlite").read_bytes() == catalogue
    assert everything in command("copy", "--to", tmp_path / "back", env=env)[1]
    with ExitStack() as stack:
        shared = open_service(stack, tmp_path / "scratch", **registry)
        original = inventory(open_service(stack, root))
        assert inventory(shared) == inventory(open_service(stack, tmp_path / "back")) == original
        assert copy_store(root, shared.store).models == 0
        shared.aliases.roll_back("live", None)
        with pytest.raises(Conflict, match="'live' points at another"):
            copy_store(root, shared.store)
