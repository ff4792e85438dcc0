import io
import resource
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import psutil
import pytest
from pytest import approx

from statserve.errors import InvalidInput
from statserve.storage.embedded import EmbeddedStore
from tests.servers import accepted, eventually, refusal, server
from tests.storage.services import command

LINE = {"x": [0, 1], "y": [0, 2]}


def start(data_dir):
    """What a server that cannot start says."""
    status, output = command("serve", "--data-dir", data_dir)
    assert status
    return output


def test_a_newer_store_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "catalogue.sqlite")) as db:
        db.execute("PRAGMA user_version = 3")
    assert "format 3" in start(tmp_path)


def test_files_with_no_catalogue_are_never_cleared_away(tmp_path):
    (tmp_path / "datasets").mkdir()
    (tmp_path / "datasets/mine.parquet").touch()
    with pytest.raises(InvalidInput, match="no catalogue"):
        EmbeddedStore(tmp_path).prepare()
    assert (tmp_path / "datasets/mine.parquet").exists()


def test_files_that_an_older_catalogue_does_not_list_are_set_aside(tmp_path):
    EmbeddedStore(tmp_path).prepare()
    (tmp_path / "models/m_later.zip").write_bytes(b"whole")
    assert [path.read_bytes() for path in EmbeddedStore(tmp_path).prepare()] == [b"whole"]
    assert not list(tmp_path.glob("models/*"))


def test_a_second_server_exits_and_a_damaged_file_fails_alone(tmp_path):
    with server(data_dir=tmp_path) as api:
        assert "Another statserve" in start(tmp_path)
        dataset = api.upload(LINE)
        damaged, sound = (api.fit(dataset, {"kind": "ols"}, alias=alias)["id"] for alias in ("live", None))
    for path in (tmp_path / f"datasets/{dataset}.parquet", tmp_path / f"models/{damaged}.zip"):
        content = bytearray(path.read_bytes())
        content[40] ^= 1
        path.write_bytes(content)
    with server(data_dir=tmp_path) as api:
        assert "damaged" in eventually(lambda: api.get("/health").json()["detail"])
        assert "damaged" in refusal(api.get(f"/v1/datasets/{dataset}/rows"), 409)
        assert "damaged" in refusal(api.post(f"/v1/models/{damaged}/predict", json=[{"x": 1}]), 409)
        assert api.predict(sound, [{"x": 1}])["predictions"] == approx([2])
        accepted(api.put("/v1/aliases/live", json={"model": sound}))
        assert api.get("/health").json()["status"] == "ok"
        assert api.delete(f"/v1/models/{damaged}").status_code == 204


def test_a_write_that_the_disk_refuses_changes_nothing(tmp_path):
    with server(data_dir=tmp_path) as api:
        dataset, files = api.upload(LINE), set(tmp_path.glob("*/*"))
        psutil.Process(api.process.pid).rlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
        spec = {"population": {"kind": "function", "truth": "x1"}, "n": 200_000}
        assert refusal(api.post("/v1/datasets/sample", json=spec), 507)
        assert refusal(api.post("/v1/datasets", content=b"x\n" + b"1\n" * 3_000_000), 507)
        assert set(tmp_path.glob("*/*")) == files
        assert accepted(api.get("/v1/datasets"))["items"][0]["id"] == dataset
    with server(data_dir=tmp_path, min_free_disk_bytes=10**18) as api:
        assert api.get("/health").json()["status"] == "degraded"
        assert "MIN_FREE_DISK_BYTES" in refusal(api.post("/v1/datasets", json=LINE), 507)
        assert api.predict("example-classes", [{"x1": 0, "x2": 1}])["predictions"] == ["a"]
        assert api.delete(f"/v1/datasets/{dataset}").status_code == 204


def test_a_large_parquet_file_is_stored_as_it_came_and_leaves_no_scratch_file(tmp_path):
    frame, content = pl.DataFrame({"x": np.random.default_rng(0).random(10**6)}), io.BytesIO()
    frame.write_parquet(content)
    with server(data_dir=tmp_path) as api:
        scratch = set(tmp_path.glob("tmp/*"))
        dataset = api.upload(content.getvalue())
        assert refusal(api.post("/v1/datasets", content=content.getvalue()[:-9]))
        assert (tmp_path / f"datasets/{dataset}.parquet").read_bytes() == content.getvalue()
        assert accepted(api.get(f"/v1/datasets/{dataset}/rows?limit=1"))["rows"] == [frame.row(0, named=True)]
        assert eventually(lambda: set(tmp_path.glob("tmp/*")) <= scratch)
