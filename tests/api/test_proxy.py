"""Behind a real nginx, configured as the manual says."""

import re
import shutil
from pathlib import Path

import httpx
import pytest

from tests.api.programs import needs
from tests.servers import accepted, eventually, free_port, process, refusal, server

MANUAL = (Path(__file__).parents[2] / "docs/http.md").read_text()
LOCATION = re.search(r"```nginx\n(.*?)```", MANUAL, re.DOTALL)[1]
FIT = {"dataset": "example-regression", "target": "y", "method": {"kind": "ols"}}


@pytest.fixture(scope="module")
def prefixed():
    with server(api_key="key", root_path="stats/", processes=1) as api:
        yield api


@pytest.fixture(scope="module")
def proxy(prefixed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nginx")
    port = free_port()
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/pid; events {{}}
        http {{
            access_log off; {temporary}
            server {{ listen 127.0.0.1:{port}; {LOCATION.replace("8000", str(prefixed.port))} }}
        }}""")
    host = f"example.test:{port}"
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers={"host": host}, timeout=600, trust_env=False)

    def answers():
        try:
            return client.get("/stats/health").is_success
        except httpx.TransportError:
            return False

    with process([shutil.which("nginx"), "-e", folder / "log", "-c", folder / "nginx.conf"]), client:
        eventually(answers)
        yield client


@needs("nginx")
def test_the_docs_and_redirects_stay_under_the_prefix(proxy):
    addresses = re.findall(r"""(?:src=|href=|url: )["'](/[^"']*)""", proxy.get("/stats/docs").text)
    assert len(addresses) >= 3
    assert all(proxy.get(address).is_success for address in addresses)
    assert accepted(proxy.get("/stats/openapi.json"))["servers"] == [{"url": "/stats"}]
    home = proxy.get("/stats/")
    assert home.is_redirect
    assert proxy.get(home.headers["location"]).is_success


@needs("nginx")
def test_links_lead_back_through_the_proxy(proxy):
    key = {"authorization": "Bearer key"}
    assert refusal(proxy.post("/stats/v1/models", json=FIT), 401)
    fitted = proxy.post("/stats/v1/models", json=FIT, headers=key)
    queued = proxy.post("/stats/v1/models", json=FIT, headers=key | {"prefer": "respond-async"})
    uploaded = proxy.post("/stats/v1/datasets", content=iter([b"a,b\n", b"1,2\n"]), headers=key)
    locations = [reply.headers["location"] for reply in (fitted, queued, uploaded)]
    assert all(proxy.get(location, headers=key).is_success for location in locations)
    assert accepted(queued)["links"]["self"] == locations[1]
    assert all(link.startswith(locations[0]) for link in accepted(fitted)["links"].values())
    assert proxy.post(f"{locations[0]}/predict", json={"dataset": "example-regression"}, headers=key).is_success


@needs("nginx")
def test_a_browser_writes_from_the_proxys_origin_and_no_other(proxy):
    def status(origin):
        headers = {"authorization": "Bearer key", "origin": origin}
        return proxy.post("/stats/v1/datasets", json={"x": [1]}, headers=headers).status_code

    assert status(f"http://{proxy.headers['host']}") == 201
    assert status("http://example.test:1") == 403


def test_a_proxy_may_pass_the_prefix_on_and_name_the_host_apart(prefixed):
    headers = {"authorization": "Bearer key", "origin": "http://example.test", "x-forwarded-host": "example.test"}
    reply = prefixed.post("/stats/v1/datasets", json={"x": [1]}, headers=headers)
    assert reply.headers["location"] == f"/stats/v1/datasets/{accepted(reply)['id']}"
    assert refusal(prefixed.get("/stats/v1/datasets"), 401)
    assert refusal(prefixed.get("/stats/stats/v1/datasets", headers=headers), 404)


@pytest.mark.parametrize("header", ["Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-IP"])
def test_a_server_with_no_key_refuses_what_came_through_a_proxy(api, header):
    assert "STATSERVE_API_KEY" in refusal(api.get("/v1/models", headers={header: "anything"}), 403)
