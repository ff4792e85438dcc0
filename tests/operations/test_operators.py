"""What operators see, and the platforms that they run it on."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from statserve.runtime.cgroups import available_memory
from statserve.settings import Settings
from tests.jobs.samples import LONG, POPULATION, SHORT, running
from tests.servers import accepted, eventually, refusal, server
from tests.storage.services import command

ROOT = Path(__file__).parents[2]
LIMIT = 200_000_000
FIT = {"dataset": "example-regression", "target": "y", "method": {"kind": "ols"}}


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watched")
    settings = {"data_dir": folder / "data", "max_memory_bytes": LIMIT, "max_running": 1, "max_running_jobs": 1}
    with (folder / "log").open("w") as log, server(log=log, **settings) as api:
        api.folder = folder
        yield api


def gauges(api):
    families = text_string_to_metric_families(api.get("/metrics").text)
    return {
        (sample.name.removeprefix("statserve_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def test_the_gauges_follow_memory_the_queues_the_cache_and_the_disk(watched):
    before = gauges(watched)
    watched.upload({"x": list(range(50_000))})
    jobs = [running(watched, LONG), watched.submit(SHORT)]
    during = gauges(watched)
    assert during["cache_bytes",] - before["cache_bytes",] == pytest.approx(8 * 50_000, rel=0.01)
    assert 0 < during["memory_reserved_bytes",] <= during["memory_limit_bytes",] == LIMIT
    assert (during["jobs", "running"], during["jobs", "queued"], during["queue_depth", "heavy"]) == (1, 1, 0)
    assert during["disk_free_bytes",] == pytest.approx(psutil.disk_usage(str(watched.folder)).free, rel=0.1)
    for job in jobs:
        watched.delete(f"/v1/jobs/{job}").raise_for_status()
    eventually(lambda: gauges(watched)["memory_reserved_bytes",] == 0)


def test_the_log_says_how_each_job_ended(watched):
    succeeded = watched.submit(SHORT)
    failed = watched.submit(SHORT | {"population": POPULATION | {"truth": "sqrt(x1)"}})
    cancelled = watched.submit(LONG)
    watched.job(failed, wait=100)
    accepted(watched.post(f"/v1/jobs/{cancelled}/cancel"))

    def endings():
        entries = [json.loads(line) for line in (watched.folder / "log").read_text().splitlines() if line[0] == "{"]
        return {each["job"]: (each["status"], each.get("code")) for each in entries if each["message"] == "job ended"}

    expected = {succeeded: ("succeeded", None), failed: ("failed", "not_finite"), cancelled: ("cancelled", None)}
    eventually(lambda: expected.items() <= endings().items(), 10)


def test_deleting_a_job_gives_its_disk_space_back(watched):
    def catalogue_bytes():
        return sum(path.stat().st_size for path in (watched.folder / "data").glob("catalogue.sqlite*"))

    job = watched.submit(SHORT | {"replicates": 2, "pointwise": True, "test": {"n": 5_000}})
    size = len(json.dumps(watched.result(job), separators=",:"))
    assert 10**6 < size < catalogue_bytes()
    watched.delete(f"/v1/jobs/{job}").raise_for_status()
    assert catalogue_bytes() < size / 2


def test_if_match_lets_only_one_of_two_who_saw_the_same_alias_move_it(api):
    first, second, third = (accepted(api.post("/v1/models", json=FIT))["id"] for _ in range(3))
    url = "/v1/aliases/contested"

    def put(model, header, value):
        return api.put(url, json={"model": model}, headers={header: value})

    assert "does not exist" in refusal(put(first, "if-match", "*"), 412)
    seen = put(first, "if-none-match", "*").headers["etag"]
    assert seen == api.get(url).headers["etag"] == f'"{first}"'
    assert refusal(put(second, "if-none-match", "*"), 412)
    assert put(second, "if-match", f'"other", {seen}').headers["etag"] == f'"{second}"'
    assert second in refusal(put(third, "if-match", seen), 412)
    assert refusal(api.post(f"{url}/rollback", headers={"if-match": seen}), 412)
    assert refusal(api.delete(url, headers={"if-match": seen}), 412)
    assert accepted(api.post(f"{url}/rollback", headers={"if-match": f'"{second}"'}))["model"] == first
    assert api.delete(url, headers={"if-match": seen}).status_code == 204


def test_lists_are_searched_and_a_job_s_spec_can_be_posted_again(api):
    job = api.submit(SHORT | {"name": "Zymurgy, week 3", "replicates": 2})
    model = accepted(api.post("/v1/models", json=FIT | {"name": "Zymurgy", "alias": "brewing"}))["id"]
    (listed,) = accepted(api.get("/v1/jobs?search=ZYMURGY+week"))["items"]
    assert (listed["id"], listed["name"]) == (job, "Zymurgy, week 3")
    assert api.result(api.submit(listed["spec"])) == api.result(job)
    assert [each["id"] for each in accepted(api.get("/v1/models?search=zymurgy"))["items"]] == [model]
    assert [each["name"] for each in accepted(api.get("/v1/aliases?search=zymurgy"))["items"]] == ["brewing"]
    assert accepted(api.get("/v1/datasets?search=zymurgy"))["items"] == []


def test_the_command_names_the_version_that_the_server_reports(api):
    assert command("--version") == (0, f"statserve {api.get('/health').json()['version']}\n")


def test_the_port_that_kubernetes_injects_is_ignored(monkeypatch):
    monkeypatch.setenv("STATSERVE_PORT", "tcp://10.96.0.7:80")
    assert Settings().port == 8000
    monkeypatch.setenv("STATSERVE_PORT", "9000")
    assert Settings().port == 9000


@pytest.mark.parametrize(
    ("membership", "limits", "expected"),
    [
        ("0::/a.slice/ours", {"a.slice/ours/memory.max": 3000, "a.slice/other/memory.max": 1000}, 3000),
        ("0::/a.slice/ours", {"a.slice/ours/memory.max": "max", "a.slice/memory.max": 2000}, 2000),
        ("4:cpu,memory:/job\n1:pids:/x", {"memory/job/memory.limit_in_bytes": 4000}, 4000),
        ("4:memory:/docker/not-mounted-here", {"memory/memory.limit_in_bytes": 5000}, 5000),
        ("0::/", {"memory.max": "max"}, psutil.virtual_memory().total),
    ],
)
def test_memory_is_limited_by_the_process_s_own_control_group(tmp_path, membership, limits, expected):
    files = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert available_memory(tmp_path) == expected


def test_on_a_read_only_root_what_the_image_compiled_is_still_used(tmp_path):
    image, data = tmp_path / "image", tmp_path / "data"
    image.mkdir()
    (image / "kernel.py").write_text("import numba\n\n@numba.njit('i8(i8)', cache=True)\ndef f(x):\n    return x\n")
    script = (
        "import sys, pathlib, statserve.directories as d; d.provide_caches(pathlib.Path(sys.argv[1]));"
        "import kernel; print(sum(kernel.f.stats.cache_hits.values()))"
    )
    env = os.environ | {"NUMBA_CACHE_DIR": str(image / "numba"), "HOME": str(image), "XDG_CACHE_HOME": str(image)}
    # Root may write anywhere, unless it gives that up.
    plain_user = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []

    def cache_hits():
        return int(subprocess.check_output([*plain_user, sys.executable, "-c", script, data], cwd=image, env=env))

    assert cache_hits() == 0
    subprocess.run(["chmod", "-R", "a-w", image], check=True)
    try:
        assert cache_hits() == 1
    finally:
        subprocess.run(["chmod", "-R", "u+w", image], check=True)


def test_compose_and_the_kubernetes_example_name_only_real_settings_and_publish_only_on_loopback():
    compose = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
    manifest = (ROOT / "docs/deployment.md").read_text().split("```yaml")[1].split("```")[0]
    deployment, service = yaml.safe_load_all(manifest)
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    names = {variable["name"] for variable in container["env"]}
    names |= {name for each in compose["services"].values() for name in each.get("environment", {})}
    ours = {name.removeprefix("STATSERVE_").lower() for name in names if name.startswith("STATSERVE_")}
    assert {"database_url", "object_store"} <= ours <= Settings.model_fields.keys()
    assert service["spec"]["selector"] == deployment["spec"]["template"]["metadata"]["labels"]
    assert all(port.startswith("127.0.0.1:") for each in compose["services"].values() for port in each.get("ports", []))
