import socket
import stat
import subprocess

import pytest
from dotenv import dotenv_values

from statserve.keys import keys_file
from statserve.settings import Settings
from tests.servers import BIN, accepted, refusal, server

PREDICT, ROW = "/v1/models/example-classes/predict", [{"x1": 0, "x2": 1}]


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({"sec-fetch-site": "same-origin", "origin": "http://anything"}, True),
        ({"sec-fetch-site": "same-site"}, False),
        ({"origin": "null"}, False),
        ({"origin": "http://localhost:1", "host": "localhost:1"}, True),
        ({"origin": "http://localhost:2", "host": "localhost:1"}, False),
        ({"host": "127.0.0.1.example"}, False),
    ],
)
def test_other_sites_cannot_write_through_a_browser(api, headers, allowed):
    assert api.post(PREDICT, json=ROW, headers=headers).status_code == (200 if allowed else 403)


def test_keys_are_checked_before_the_body_and_stay_out_of_the_log(tmp_path):
    with (
        (tmp_path / "log").open("w") as log,
        server(api_key="full-secret", predict_key="predict-secret", log=log) as api,
    ):
        assert all(api.get(path).is_success for path in ("/health", "/docs", "/openapi.json", "/v2/health/ready"))
        assert api.get("/metrics").headers["www-authenticate"].startswith("Bearer")
        assert refusal(api.get("/v1/models", auth=("full-secret", "wrong")), 401)
        assert api.get(
            "/v1/models/example-classes/report", auth=("anyone", "full-secret"), headers={"host": "a.example"}
        ).is_success
        with socket.create_connection(("127.0.0.1", api.port)) as connection:
            connection.sendall(b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\n")
            assert b" 401 " in connection.recv(100)
        api.headers["authorization"] = "Bearer predict-secret"
        assert accepted(api.post(PREDICT, json=ROW))["predictions"] == ["a"]
        assert api.get("/v2/models/example-classes").is_success
        assert api.post("/mlflow/example-classes/invocations", json={"instances": ROW}).is_success
        assert refusal(api.post(PREDICT, json={"dataset": "example-classes"}), 403)
        assert all(refusal(api.get(path), 403) for path in ("/v1/models/example-classes", "/v1/datasets", "/metrics"))
    assert "secret" not in (tmp_path / "log").read_text()


def test_beyond_loopback_keys_are_generated_once_into_a_private_file(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", environment := {})
    assert keys_file(Settings(data_dir=tmp_path)) is None
    exposed = Settings(data_dir=tmp_path, host="0.0.0.0")
    keys = dotenv_values(path := keys_file(exposed))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert environment == keys == dotenv_values(keys_file(exposed))
    assert len(set(keys.values())) == 2


def test_a_replica_predicts_from_exported_files_and_takes_no_writes(api, tmp_path):
    model = api.fit("example-classes", {"kind": "knn", "k": 15})["id"]
    for name in ("copy.zip", "moons.zip"):
        (tmp_path / name).write_bytes(api.get(f"/v1/models/{model}/export").content)
    with server("--load", tmp_path) as replica:
        assert replica.predict("moons", ROW, "probabilities") == api.predict(model, ROW, "probabilities")
        assert "replica" in refusal(replica.delete("/v1/aliases/moons"), 403)
    (tmp_path / "broken.zip").write_bytes(b"PK")
    failed = subprocess.run(
        [BIN / "statserve", "serve", "--load", tmp_path], capture_output=True, text=True, timeout=60
    )
    assert failed.returncode
    assert "broken.zip" in failed.stderr
