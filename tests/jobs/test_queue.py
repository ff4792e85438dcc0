import csv
import io

import psutil
from pytest import approx

from tests.direct import simulate
from tests.jobs.samples import LONG, MEDIUM, POPULATION, SHORT, running
from tests.servers import accepted, eventually, refusal, server


def busy(api):
    """The server's child processes that are computing."""
    children = api.children()
    before = [sum(child.cpu_times()[:2]) for child in children]
    psutil.wait_procs(children, 0.4)
    return [child for child, was in zip(children, before, strict=True) if sum(child.cpu_times()[:2]) > was + 0.01]


def test_a_result_is_the_same_bit_for_bit_in_one_process_or_many(api):
    assert api.result(api.submit(SHORT))["rows"] == simulate(**SHORT)["rows"]


def test_a_result_comes_as_csv_too(api):
    job = api.submit(SHORT)
    rows = api.result(job)["rows"]
    lines = list(csv.DictReader(io.StringIO(api.get(f"/v1/jobs/{job}/result.csv").text)))
    assert [(line["method"], line["k"]) for line in lines] == [("knn", "1"), ("knn", "5"), ("lasso", "")]
    assert [float(line["bias2_se"]) for line in lines] == approx([row["se"]["bias2"] for row in rows])
    assert "succeeded" in refusal(api.post(f"/v1/jobs/{job}/cancel"), 409)
    assert api.delete(f"/v1/jobs/{job}").status_code == 204
    assert refusal(api.get(f"/v1/jobs/{job}"), 404)


def test_a_failure_says_why(api):
    job = api.job(api.submit(SHORT | {"population": POPULATION | {"truth": "sqrt(x1)"}}), wait=60)
    assert (job["status"], job["error"]["code"]) == ("failed", "not_finite")


def test_cancelling_stops_even_a_long_batch_and_frees_the_dataset(api):
    dataset = accepted(api.post("/v1/datasets/sample", json={"population": POPULATION, "n": 300_000}))["id"]
    job = running(api, {"dataset": dataset, "target": "y", "methods": [{"kind": "knn"}]}, "/v1/comparisons")
    assert job in refusal(api.delete(f"/v1/datasets/{dataset}"), 409)
    assert "example" in refusal(api.delete("/v1/datasets/example-classes"), 409)
    assert "<progress" in api.get(f"/v1/jobs/{job}/report").text
    eventually(lambda: busy(api))
    assert accepted(api.post(f"/v1/jobs/{job}/cancel"))["status"] == "cancelled"
    eventually(lambda: not busy(api), 10)
    assert api.delete(f"/v1/datasets/{dataset}").status_code == 204


def test_a_dead_pool_process_costs_only_time_unless_a_batch_dies_alone(api, undisturbed):
    job = running(api, MEDIUM)
    max(api.children(), key=lambda child: sum(child.cpu_times()[:2])).kill()
    assert api.result(job) == undisturbed

    job, spared = running(api, LONG), set(api.children()) - set(eventually(lambda: busy(api)))

    def killed_again():
        for child in set(api.children()) - spared:
            child.kill()
        return api.job(job, wait=0.2)["error"]

    assert eventually(killed_again)["code"] == "process_died"
    assert api.result(api.submit(MEDIUM)) == undisturbed


def test_interrupted_jobs_run_again_but_not_for_ever(undisturbed, tmp_path):
    with server(data_dir=tmp_path, processes=1) as first:
        endless, finite = running(first, LONG), running(first, MEDIUM)
    with server(data_dir=tmp_path, processes=1) as second:
        assert second.result(finite) == undisturbed
        children = second.children()
        second.process.kill()
        eventually(lambda: not any(child.is_running() and child.status() != "zombie" for child in children), 10)
    with server(data_dir=tmp_path, processes=1) as third:
        third.result(third.submit(SHORT))
        assert third.job(endless)["status"] == "running"
    with server(data_dir=tmp_path, processes=1) as fourth:
        assert fourth.job(endless, wait=30)["error"]["code"] == "interrupted"
