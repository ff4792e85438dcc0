"""What real HTTP clients send, and expect back."""

import gzip
import json
import re
import socket
import subprocess
import zlib
from http.client import HTTPResponse
from pathlib import Path

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.api.programs import needs
from tests.servers import accepted, eventually, refusal

PREDICT = "/v1/models/example-classes/predict"
ROW = b'[{"x1": 0, "x2": 1}]'
POPULATION = {"kind": "function", "truth": "x1"}


def reply_from(connection):
    reply = HTTPResponse(connection)
    reply.begin()
    return json.load(reply)


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(
    ("framing", "body"),
    [
        (b"Content-Length: %d" % len(ROW), ROW),
        (b"Transfer-Encoding: chunked", b"%x\r\n%b\r\n0\r\n\r\n" % (len(ROW), ROW)),
    ],
)
def test_an_offer_of_http_2_is_declined_and_the_connection_lives_on(api, framing, body, apart):
    offer = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk"
    head = b"POST %b HTTP/1.1\r\nHost: localhost\r\n%b\r\n%b\r\n\r\n" % (PREDICT.encode(), offer, framing)
    with socket.create_connection(("127.0.0.1", api.port), timeout=60) as connection:
        for _ in range(2):
            connection.sendall(head if apart else head + body)
            if apart:
                api.get("/health")  # by now the server has read the head
                connection.sendall(body)
            assert reply_from(connection)["predictions"] == ["a"]


@needs("curl")
def test_curl_with_http2(api):
    command = ["curl", "-s", "--noproxy", "*", "--http2", api.url + PREDICT, "-d", ROW]
    assert json.loads(subprocess.check_output(command))["predictions"] == ["a"]


@needs("javac")
def test_javas_standard_client(api, tmp_path):
    (tmp_path / "Post.java").write_text("""
        import java.net.URI;
        import java.net.http.*;

        public class Post {
            public static void main(String[] args) throws Exception {
                var client = HttpClient.newHttpClient();
                var request = HttpRequest.newBuilder(URI.create(args[0]))
                    .POST(HttpRequest.BodyPublishers.ofString(args[1])).build();
                for (int i = 0; i < 2; i++)
                    System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
            }
        }""")
    replies = subprocess.check_output(["java", tmp_path / "Post.java", api.url + PREDICT, ROW]).splitlines()
    assert [json.loads(reply)["predictions"] for reply in replies] == [["a"], ["a"]]


@needs("javac")
def test_the_manuals_java_program_prints_an_interval(api, tmp_path):
    page = (Path(__file__).parents[2] / "docs/clients.md").read_text()
    (program,) = re.findall(r"```java\n(.*?)```", page, re.DOTALL)
    (tmp_path / "Predict.java").write_text(program.replace("http://localhost:8000", api.url))
    reply = json.loads(subprocess.check_output(["java", tmp_path / "Predict.java"]))
    assert reply["lower"][0] < reply["predictions"][0] < reply["upper"][0]


@settings(max_examples=15)
@given(n=st.sampled_from([1, 300, 70_000]), members=st.integers(1, 3), chunk=st.integers(50, 100_000))
def test_a_gzip_body_is_the_plain_one_however_it_is_cut(api, n, members, chunk):
    text = b"x1,x2\n" + b"0,1\n" * n
    size = -(-len(text) // members)
    packed = b"".join(gzip.compress(text[start : start + size]) for start in range(0, len(text), size))
    chunks = (packed[start : start + chunk] for start in range(0, len(packed), chunk))
    assert accepted(api.post("/v1/datasets", content=chunks, headers={"content-encoding": "gzip"}))["n_rows"] == n


def test_every_kind_of_body_may_be_compressed(api):
    assert api.post(PREDICT, content=zlib.compress(ROW), headers={"content-encoding": "deflate"}).is_success
    spec = gzip.compress(json.dumps({"population": POPULATION, "n": 5}).encode())
    assert accepted(api.post("/v1/datasets/sample", content=spec, headers={"content-encoding": "GZIP"}))["n_rows"] == 5


@pytest.mark.parametrize(
    ("coding", "body", "status", "words"),
    [
        ("gzip", gzip.compress(b" " * 11_000_000), 413, "once it is unpacked"),
        ("gzip", gzip.compress(b"{}")[:-4], 422, "ends too soon"),
        ("gzip", b"", 422, "ends too soon"),
        ("gzip", b"{}{}", 422, "not compressed"),
        ("br", b"{}", 422, "'br' is not supported"),
    ],
    ids=["bomb", "cut", "empty", "plain", "brotli"],
)
def test_a_compressed_body_at_fault(api, coding, body, status, words):
    assert words in refusal(api.post("/v1/models", content=body, headers={"content-encoding": coding}), status)


@pytest.mark.parametrize(
    ("accept", "media_type"),
    [
        ("*/*", "application/json"),
        ("text/csv, */*", "text/csv"),
        ("TEXT/CSV; charset=utf-8", "text/csv"),
        ("text/*", "text/csv"),
        ("text/csv;q=0.5, application/json;q=0.9", "application/json"),
        ("application/json;q=.1, text/csv;q=0.25", "text/csv"),
        ("text/csv;q=0", "application/json"),
        ("application/x-parquet", "application/vnd.apache.parquet"),
        ("text/html,application/xhtml+xml,*/*;q=0.8", "application/json"),
        ("nonsense;;", "application/json"),
    ],
)
def test_accept(api, accept, media_type):
    reply = api.get("/v1/datasets/example-classes/rows", headers={"accept": accept})
    assert reply.headers["content-type"].partition(";")[0] == media_type


def test_whatever_is_made_has_a_location(api):
    made = [
        api.post("/v1/datasets", json={"x": [1]}),
        api.post("/v1/datasets/sample", json={"population": POPULATION, "n": 5}),
        api.post("/v1/models", json={"dataset": "example-regression", "target": "y", "method": {"kind": "ols"}}),
        api.post("/v1/models/import", content=api.get("/v1/models/example-classes/export").content),
    ]
    for reply in made:
        assert reply.status_code == 201
        assert accepted(api.get(reply.headers["location"])) == reply.json()


def test_a_declared_charset_is_believed_unless_the_option_names_another(api):
    def name(**request):
        return accepted(api.post("/v1/datasets", **request))["columns"][0]["name"]

    text = "čas\n1\n".encode("cp1250")
    assert name(content=text, headers={"content-type": 'text/csv; Charset="windows-1250"'}) == "čas"
    assert name(files={"file": ("a.csv", text, "text/csv; charset=cp1250")}) == "čas"
    assert (
        name(content=text, headers={"content-type": "text/csv; charset=cp1251"}, params={"encoding": "cp1250"}) == "čas"
    )
    assert name(content="été\n1\n".encode("cp1252"), headers={"content-type": "text/csv; charset=UTF-8"}) == "été"


def test_a_list_of_models_has_their_errors_and_no_confusion_matrices(api):
    model = api.fit("example-classes", {"kind": "knn", "k": 3}, test={"fraction": 0.2})
    (listed,) = accepted(api.get("/v1/models", params={"limit": 1}))["items"]
    for part in ("train", "test"):
        assert model["metrics"][part].pop("confusion")
        assert listed["metrics"][part] == model["metrics"][part]


def test_a_long_poll_stops_when_its_caller_hangs_up(api):
    job = api.submit({"population": POPULATION, "methods": [{"kind": "ols"}], "replicates": 10**6})
    try:
        with pytest.raises(httpx.TimeoutException):
            api.get(f"/v1/jobs/{job}", params={"wait": 600}, timeout=0.2)
        eventually(lambda: 'route="/v1/jobs/{id}",status="499"' in api.get("/metrics").text)
    finally:
        api.delete(f"/v1/jobs/{job}")


def test_the_rows_of_a_large_result_as_csv_until_the_job_is_deleted(api):
    spec = {"population": POPULATION, "methods": [{"kind": "ols"}], "replicates": 10, "test": {"n": 20_000}}
    jobs = [api.submit(spec | {"pointwise": pointwise}) for pointwise in (True, False)]
    large, _ = (api.get(f"/v1/jobs/{job}", params={"wait": 500}) for job in jobs)
    assert len(large.content) > 2**22
    first, again, plain = (api.get(f"/v1/jobs/{job}/result.csv").text for job in [jobs[0], *jobs])
    assert first == again == plain
    assert "test_error" in plain
    api.delete(f"/v1/jobs/{jobs[0]}")
    assert refusal(api.get(f"/v1/jobs/{jobs[0]}/result.csv"), 404)


@pytest.mark.parametrize("field", [{"features": [[]] * 300_000}, {"derived": dict.fromkeys(range(300_000))}])
def test_a_long_field_is_refused_at_its_first_fault(api, field):
    spec = {"dataset": "example-regression", "target": "y", "method": {"kind": "ols"}} | field
    assert refusal(api.post("/v1/models", json=spec)).count("should be a valid string") == 1


@pytest.mark.parametrize("path", [PREDICT, "/v1/datasets"])
def test_a_broken_form_is_refused(api, path):
    reply = api.post(path, content=b"--b\r\n\xff--b--", headers={"content-type": "multipart/form-data; boundary=b"})
    assert "cannot be read" in refusal(reply)


def test_an_entry_that_contradicts_its_comparison_is_refused(api):
    spec = {"dataset": "example-regression", "target": "y", "family": "gamma"}
    reply = api.post("/v1/comparisons", json=spec | {"methods": [{"kind": "glm", "transform": "log"}]})
    assert "leave out transform" in refusal(reply)
