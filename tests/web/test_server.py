"""The workbench of a busy server that has keys, and a path prefix."""

import re
from html import unescape

import numpy as np
import orjson
import pytest
from playwright.sync_api import expect

from statserve.settings import Settings
from statserve.storage.catalogue.items import StoredFile
from statserve.storage.opening import open_store
from statserve.web.rendering import ITEMS_PER_PAGE
from tests.servers import accepted, server

KEY = {"authorization": "Bearer right"}
MODELS = 10_000


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    with server(api_key="right", predict_key="predicts", root_path="/stats", data_dir=folder) as api:
        info = accepted(api.get("/v1/models/example-classes", headers=KEY))
        store = open_store(Settings(), folder)
        with store.catalogue.transaction():  # lists read only the catalogue, so these need no files
            for i in range(MODELS):
                record = info | {"id": f"m_{i:016x}", "name": f"Copy #{i:05}"}
                store.catalogue.models.add(record["id"], StoredFile(record["id"], 0), orjson.dumps(record))
        store.close()
        yield api


def test_signing_in_and_out(guarded, visit):
    visitor = visit(f"{guarded.url}/stats")
    visitor.open("/datasets?search=classes")
    visitor.is_at("Sign in")
    for key, complaint in (("wrong", "not this server's API key"), ("predicts", "That is the predict key")):
        visitor.field("API key").fill(key)
        visitor.press("Sign in")
        visitor.sees(complaint)
    visitor.audit()

    visitor.field("API key").fill("right")
    visitor.press("Sign in")
    expect(visitor.page.locator("tbody tr")).to_have_count(1)  # back at the search that was asked for
    assert visitor.page.evaluate("document.cookie") == ""
    visitor.open("/models/example-regression")
    visitor.audit()  # the cookie fetches the plots too

    visitor.press("Sign out")
    visitor.is_at("Sign in")
    assert visitor.page.context.cookies() == []
    visitor.page.go_back()
    visitor.is_at("Sign in")


@pytest.mark.parametrize("elsewhere", ["//example.invalid", "/\\example.invalid", "https://example.invalid"])
def test_signing_in_leads_only_to_this_server(guarded, elsewhere):
    reply = guarded.post("/stats/sign-in", params={"next": elsewhere}, data={"key": "right"})
    assert (reply.status_code, reply.headers.get("location")) == (422, None)


@pytest.mark.parametrize("headers", [{}, {"authorization": "Bearer predicts"}, KEY | {"sec-fetch-site": "cross-site"}])
def test_only_the_key_holder_on_this_site_can_delete(guarded, headers):
    model = f"m_{0:016x}"
    assert guarded.post(f"/stats/models/{model}/delete", headers=headers).headers.get("location") != "/stats/models"
    assert guarded.get(f"/v1/models/{model}", headers=KEY).status_code == 200


@pytest.mark.parametrize(
    "path",
    [
        "/",
        "/datasets/example-classes",
        "/fit?model=example-classes",
        "/models",
        *(f"/models/example-classes{tab}" for tab in ("", "/try", "/score", "/drift", "/deploy", "/delete")),
        "/lab",
    ],
)
def test_every_address_on_a_page_has_the_prefix(guarded, path):
    reply = guarded.get(f"/stats{path}", headers=KEY)
    addresses = re.findall(r'(?:href|src|action)="([^"]*)"', reply.text)
    assert (reply.status_code, len(addresses) > 8) == (200, True)
    assert [address for address in addresses if not address.startswith(("/stats/", "?", "#"))] == []


def test_ten_thousand_models_are_paged_and_searched(guarded):
    def listed(query):
        page = guarded.get(f"/stats/models{query}", headers=KEY).text
        older = re.search(r'href="([^"]*)">Older', page)
        return [int(number) for number in re.findall(r">Copy #(\d+)<", page)], older and unescape(older[1])

    first, older = listed("")
    second, _ = listed(older)
    assert first + second == list(range(MODELS - 1, MODELS - 1 - 2 * ITEMS_PER_PAGE, -1))
    assert listed("?search=copy+%2300042") == ([42], None)


@pytest.mark.parametrize(
    ("path", "status"),
    [("/models/nothing", 404), ("/jobs/job_0", 404), ("/lab/nothing", 404), ("/nowhere", 404), ("/fit", 422)],
)
def test_a_refusal_is_a_page(api, path, status):
    reply = api.get(path, headers={"accept": "text/html,application/xhtml+xml"})
    assert (reply.status_code, reply.headers["content-type"]) == (status, "text/html; charset=utf-8")
    assert "GET /v1" not in reply.text


def test_a_refit_does_not_move_the_alias_of_its_original(api):
    first = api.fit("example-regression", {"kind": "ols"}, alias="refitted")
    job = api.post(f"/fit?model={first['id']}").headers["location"].rpartition("/")[2]
    assert api.result(job)["coefficients"] == pytest.approx(first["coefficients"])
    assert accepted(api.get("/v1/aliases/refitted"))["model"] == first["id"]


def test_the_classes_of_a_boolean_target_take_costs(api):
    dataset = api.upload({"x": list(range(40)), "y": [i % 3 == 0 for i in range(40)]})
    form = {"method": "logistic", "positive": "False", "costs.1.0": "5"}
    job = api.post("/fit", params={"dataset": dataset, "target": "y"}, data=form).headers["location"].rpartition("/")[2]
    model = api.result(job)
    assert model["positive"] is False
    assert api.predict(model["id"], [{"x": 20}])["predictions"] == [True]  # a third are, and missing one costs 5


def test_a_typed_row_of_every_kind_of_column_is_predicted_as_the_api_would(api):
    rng = np.random.default_rng(0)
    columns = {
        "size": rng.normal(size=90).tolist(),
        "gappy": [None if i % 4 == 0 else i % 7 for i in range(90)],
        "flag": (rng.random(90) < 0.5).tolist(),
        "day": [f"2024-03-{1 + i % 28:02}" for i in range(90)],
        "code": rng.choice(["007", "A1"], 90).tolist(),
        "y": rng.choice(["a", "b", "c"], 90).tolist(),
    }
    features = ["size", "gappy", "flag", "day", "code"]
    row = {"size": 1.234, "gappy": None, "flag": True, "day": "2024-03-05", "code": "007"}
    typed = row | {"gappy": "", "flag": "true"}
    for method, why in (({"kind": "logistic"}, "The average row"), ({"kind": "knn", "k": 9}, "nearest training rows")):
        model = api.fit(api.upload(columns), method, features=features)["id"]
        page = api.get(f"/models/{model}/try", params=typed).text
        shares = sorted(api.predict(model, [row], "probabilities")["probabilities"][0], reverse=True)
        assert [float(share) / 100 for share in re.findall(r">([\d.]+)%<", page)] == pytest.approx(shares, abs=0.005)
        assert why in page
    refused = api.get(f"/models/{model}/try", params={"size": "big"})
    assert "'size'" in unescape(re.search('role="alert".*', refused.text)[0])


def test_robust_errors_lead_only_where_they_differ(api):
    rng = np.random.default_rng(0)
    small_group = np.arange(400) < 30

    def robust_first(noise):
        dataset = api.upload({"group": small_group.tolist(), "y": (noise * rng.normal(size=400)).tolist()})
        page = api.get(f"/models/{api.fit(dataset, {'kind': 'ols'})['id']}").text
        return page.index(">Robust std. error<") < page.index(">Std. error<")

    assert robust_first(np.where(small_group, 10, 1))
    assert not robust_first(1)


def test_stored_models_that_are_compared_are_shown_by_name(api):
    models = [api.fit("example-regression", {"kind": kind}, name=f"By {kind}")["id"] for kind in ("ols", "ridge")]
    job = api.submit({"models": models, "dataset": "example-regression"}, "/v1/comparisons")
    api.result(job)
    assert re.findall(r">(By \w+)<", api.get(f"/jobs/{job}").text) == ["By ols", "By ridge"]
    assert "Comparing models" in api.get("/jobs").text


def test_on_a_log_scale_the_reasons_are_factors_in_the_targets_units(api):
    x = np.arange(-10, 11) / 10
    dataset = api.upload({"x": x.tolist(), "y": (100 * 2**x).tolist()})
    model = api.fit(dataset, {"kind": "ols"}, transform="log")["id"]
    page = api.get(f"/models/{model}/try", params={"x": 1}).text
    assert re.findall(r'<td class="number">(.*?)</td>', page) == ["100", "× 2", "200"]


@pytest.mark.parametrize(("target", "unpenalised"), [("size", "ols"), ("kind", "logistic")])
def test_a_comparison_starts_with_the_classical_method_for_its_target(api, target, unpenalised):
    dataset = api.upload({"size": [1.5, 2, 3, 4], "kind": ["a", "b", "a", "b"]})
    page = api.get("/compare", params={"dataset": dataset, "target": target}).text
    assert {"ols", "logistic"} & set(re.findall(r'value="(\w+)" selected', page)) == {unpenalised}
