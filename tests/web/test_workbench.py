"""Each screen, in a real browser. The names are markup, so any that did not stay text would show."""

import io
import json
import os
import re
import subprocess
import sys
from functools import partial

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect
from pytest import approx

from tests.servers import accepted

TARGET = "<b>price</b>"
TOWN = '"><img src=x onerror=alert(1)>'
FILE = "<i>houses</i>.csv"
PHONE = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}


def houses(seed, n=120, scale=1):
    rng = np.random.default_rng(seed)
    area = rng.uniform(50, 150, n).round(1)
    town = rng.choice(["north", TOWN], n)
    price = (2 * area + 40 * (town == TOWN) + rng.normal(0, 5, n)).round(1)
    return pl.DataFrame({"area": area * scale, "town": town, TARGET: price})


@pytest.fixture(scope="module")
def dataset(api):
    return api.upload(houses(0).write_csv().encode(), name=FILE)


@pytest.fixture(scope="module")
def model(api, dataset):
    return api.fit(dataset, {"kind": "ols"}, TARGET, name=f"Of {TARGET} " + "long" * 30, cv={})


def id_in(visitor):
    return visitor.page.url.rpartition("/")[2]


def test_from_a_file_to_a_model_with_one_button(api, visit):
    visitor = visit(api.url)
    visitor.open("/")
    visitor.audit()
    visitor.choose_file(FILE, houses(0).write_csv())
    visitor.press("Upload")
    visitor.is_at(FILE)
    visitor.sees(TOWN)
    expect(visitor.page.get_by_role("img", name="Histogram")).to_have_count(3)
    visitor.audit()

    visitor.field("Column to predict").select_option(TARGET)
    visitor.press("Fit a model")
    visitor.sees(f"On rows that it had not seen, this model typically misses {TARGET} by")
    info = accepted(api.get(f"/v1/models/{id_in(visitor)}"))
    visitor.sees(f"by {info['metrics']['cv']['rmse']:.3g}.")
    visitor.audit()
    name, report = visitor.saved(lambda: visitor.follow("Save report"))
    assert name.endswith("price-b.html")
    assert b"typically misses &lt;b&gt;price" in report

    visitor.page.go_back()
    visitor.is_at(FILE)


def test_a_refused_file_is_kept_and_the_cause_stands_by_its_option(api, visit):
    visitor = visit(api.url)
    visitor.open("/datasets/new")
    visitor.choose_file("days.csv", "day,y\n01/02/2024,1\n03/04/2024,2\n")
    visitor.page.get_by_text("How to read the file").click()
    visitor.field("Header row").fill("first")
    visitor.press("Upload")
    expect(visitor.field("Header row")).to_have_attribute("aria-invalid", "true")
    expect(visitor.field("Header row")).to_be_focused()
    visitor.was_refused(422)
    visitor.audit()

    visitor.field("Header row").fill("")
    visitor.field("Date order").select_option("Month first")
    visitor.press("Upload")
    visitor.is_at("days.csv")
    visitor.sees("2024-01-02 to 2024-03-04")


def test_a_fit_with_options_can_be_changed_and_run_again(api, visit, dataset):
    visitor = visit(api.url, **PHONE)
    visitor.open(f"/datasets/{dataset}")
    visitor.audit()
    visitor.field("Column to predict").select_option("town")
    visitor.press("Fit with options…")
    visitor.field("Method").select_option("knn")
    visitor.page.get_by_text("Settings").filter(visible=True).click()
    visitor.field("k").fill("3")
    visitor.field("Name").fill("Towns")
    for section in ("Classes and costs", "Test rows"):
        visitor.page.locator("summary", has_text=section).click()
    visitor.field(f"Truly north, predicted {TOWN}").fill("4")
    visitor.field("A share of the rows").fill("25")
    visitor.press("Fit the model")
    expect(visitor.field("A share of the rows")).to_have_attribute("aria-invalid", "true")
    visitor.was_refused(422)
    visitor.audit()

    visitor.field("A share of the rows").fill("0.25")
    visitor.press("Fit the model")
    visitor.sees("picks the wrong class")
    visitor.audit()
    first = accepted(api.get(f"/v1/models/{id_in(visitor)}"))
    assert (first["method"]["k"], first["metrics"]["test"]["n"]) == (3, 30)
    assert first["spec"]["costs"] == {"north": {TOWN: 4}}

    visitor.follow("Change and refit…")
    visitor.field("Name").fill("Towns again")
    visitor.press("Fit the model")
    visitor.sees("picks the wrong class")
    visitor.is_at("Towns again")
    assert accepted(api.get(f"/v1/models/{id_in(visitor)}"))["metrics"] == first["metrics"]


def test_the_winner_of_a_comparison_is_fitted_in_one_step(api, visit, dataset):
    visitor = visit(api.url)
    visitor.open(f"/compare?dataset={dataset}&target=area")
    for row, kind in enumerate(("knn", "ols", "", "", ""), start=1):
        visitor.field(f"Method {row}").select_option(kind)
    visitor.audit()
    visitor.press("Compare")
    visitor.sees("Least squares had the least error")
    visitor.audit()
    visitor.press("Fit the winner")
    visitor.sees("typically misses area")
    assert accepted(api.get(f"/v1/models/{id_in(visitor)}"))["method"]["kind"] == "ols"


def test_a_scored_file_has_its_own_columns_and_intervals(api, visit, model):
    fresh = houses(1, n=5).drop(TARGET).with_columns(code=pl.lit("007"))
    visitor = visit(api.url)
    visitor.open(f"/models/{model['id']}/score")
    visitor.choose_file("neue Häuser.csv", fresh.drop("area").write_csv())
    visitor.press("Score and download")
    expect(visitor.page.get_by_role("alert")).to_contain_text("'area'")
    visitor.was_refused(422)
    visitor.audit()

    visitor.choose_file("neue Häuser.csv", fresh.write_csv())
    name, content = visitor.saved(lambda: visitor.press("Score and download"))
    scored = pl.read_csv(io.BytesIO(content), schema_overrides={"code": pl.String})
    answer = api.predict(model["id"], fresh.to_dicts(), level=0.9)
    assert name == "neue-Häuser-scored.csv"
    assert scored.select(fresh.columns).equals(fresh)
    assert scored["prediction"].to_list() == approx(answer["predictions"])
    assert scored["upper"].to_list() == approx(answer["upper"])


def test_an_alias_is_moved_and_rolled_back_and_guards_its_model(api, visit, dataset, model):
    newer = api.fit(dataset, {"kind": "ols"}, TARGET, name="Newer", cv={})
    accepted(api.put("/v1/aliases/houses", json={"model": model["id"]}))
    visitor = visit(api.url, **PHONE)
    visitor.open(f"/models/{newer['id']}/deploy")
    visitor.audit()
    visitor.field("Alias").fill("houses")
    visitor.press("Point the alias here")
    visitor.sees("It points at Newer.")
    visitor.audit()

    visitor.open(f"/models/{newer['id']}/delete")
    visitor.sees("The alias houses")
    expect(visitor.page.get_by_role("button", name="Delete")).to_have_count(0)
    visitor.follow("houses")
    visitor.press("Roll back")
    visitor.sees(f"It points at {model['name']}.")
    visitor.follow("Aliases")
    visitor.audit()

    visitor.follow("houses")
    visitor.follow("Delete…")
    visitor.press("Delete")
    visitor.is_at("Aliases")
    assert api.get("/v1/aliases/houses").status_code == 404


def test_searching_and_deleting_by_keyboard(api, visit):
    dataset = api.upload(houses(2).write_csv().encode(), name="Doomed rows")
    model = api.fit(dataset, {"kind": "ols"}, TARGET, name="Survivor")
    visitor = visit(api.url)
    visitor.open("/datasets")
    visitor.audit()
    for key in ("Tab", "Enter", "Tab", "Tab"):  # the link that skips the menu; then past the upload button
        visitor.page.keyboard.press(key)
    visitor.page.keyboard.type("doomed\n")
    expect(visitor.page.locator("tbody tr")).to_have_count(1)

    visitor.open(f"/datasets/{dataset}/delete")
    visitor.sees("It has 1 model")
    visitor.audit()
    visitor.page.get_by_role("button", name="Delete").press("Enter")
    visitor.is_at("Datasets")
    assert visitor.open(f"/datasets/{dataset}").status == 404
    visitor.sees(f"There is no dataset '{dataset}'.")
    visitor.was_refused(404)
    visitor.audit()

    visitor.open("/models?search=survivor")
    visitor.sees("from 2 features of a deleted dataset")
    visitor.audit()
    visitor.follow("Survivor")
    visitor.sees("which is not on this server")
    visitor.follow("Delete…")
    visitor.press("Delete")
    visitor.is_at("Models")
    assert api.get(f"/v1/models/{model['id']}").status_code == 404


def test_a_study_is_cancelled_changed_and_saved_for_a_slide(api, visit):
    visitor = visit(api.url)
    visitor.open("/lab")
    visitor.audit()
    visitor.follow("Change…")
    visitor.audit()
    visitor.field("Truth").fill("cos(2*x1)")
    visitor.field("Replicates").fill("200000")
    visitor.press("Run")
    expect(visitor.page.get_by_role("progressbar")).to_have_attribute("value", re.compile("[1-9]"))
    visitor.press("Cancel")
    visitor.sees("This job was cancelled")

    visitor.follow("Change and run again…")
    visitor.field("Replicates").fill("5")
    visitor.press("Run")
    visitor.sees("Under each figure is its standard error")
    visitor.audit()
    job = api.job(id_in(visitor))
    assert job["spec"]["population"]["truth"] == "cos(2*x1)"
    expect(visitor.page.locator("main")).not_to_contain_text("Only up to a point")  # the study's conclusion
    for format, start in (("png", b"\x89PNG"), ("svg", b"<")):
        name, content = visitor.saved(partial(visitor.follow, f"Save {format.upper()}: Results"))
        assert name.endswith(f"-changed-plot.{format}")
        assert content.startswith(start)
    name, content = visitor.saved(lambda: visitor.follow("Save CSV"))
    assert name.endswith(".csv")
    assert pl.read_csv(content)["test_error"].to_list() == approx([row["test_error"] for row in job["result"]["rows"]])

    visitor.follow("Jobs")
    visitor.sees("cos(2*x1)")
    visitor.audit()
    visitor.page.locator(f"a[href$='{job['id']}/delete']").click()
    visitor.press("Delete")
    visitor.is_at("Jobs")
    assert api.get(f"/v1/jobs/{job['id']}").status_code == 404


def test_a_row_is_tried_and_explained_and_survives_reload_and_back(api, visit, model):
    visitor = visit(api.url)
    visitor.open(f"/models/{model['id']}/try")
    typical = visitor.page.locator(".answer").inner_text()
    visitor.field("area").fill("140")
    visitor.field("town").select_option(TOWN)
    visitor.press("Predict")
    answer = api.predict(model["id"], [{"area": 140, "town": TOWN}], level=0.9)
    expect(visitor.page.locator(".answer")).to_have_text(f"{answer['predictions'][0]:.4g}")
    visitor.page.reload()
    visitor.sees(f"between {answer['lower'][0]:.4g} and {answer['upper'][0]:.4g}")
    step = model["coefficients"]["area"] * (140 - houses(0)["area"].mean())
    expect(visitor.page.get_by_role("row").nth(1)).to_contain_text(f"area +{step:.3g}")
    visitor.audit()
    visitor.page.go_back()
    expect(visitor.page.locator(".answer")).to_have_text(typical)


def test_drift_names_the_column_whose_unit_changed(api, visit, model):
    visitor = visit(api.url, **PHONE)
    visitor.open(f"/models/{model['id']}/drift")
    drop = """([zone, text]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], "new.csv"));
        zone.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
    }"""
    visitor.page.evaluate(drop, [visitor.page.query_selector(".drop"), houses(3, scale=10).write_csv()])
    visitor.sees("1 column of 2 has drifted: area.")
    visitor.audit()


def test_the_copied_calls_run_whatever_a_column_is_named(api, visit, tmp_path):
    name = 'it\'s $(touch made) "x" `y`'
    model = api.fit(api.upload({name: [1, 2, 3, 4, 5], "y": [2, 4, 6, 8, 10]}), {"kind": "ols"})
    visitor = visit(api.url, permissions=["clipboard-read", "clipboard-write"])
    visitor.open(f"/models/{model['id']}/deploy")

    def output(language, *interpreter):
        visitor.press(f"Copy the {language} call")
        call = visitor.page.evaluate("navigator.clipboard.readText()")
        environment = os.environ | {"no_proxy": "*"}
        return json.loads(subprocess.check_output([*interpreter, "-c", call], cwd=tmp_path, env=environment))

    assert output("curl", "bash")["predictions"] == output("Python", sys.executable) == approx([6], abs=0.5)
    assert list(tmp_path.iterdir()) == []


def test_uploading_and_fitting_need_no_script(api, visit):
    visitor = visit(api.url, java_script_enabled=False)
    visitor.open("/")
    visitor.choose_file("plain.csv", houses(4).write_csv())
    visitor.press("Upload")
    visitor.field("Column to predict").select_option("area")
    visitor.press("Fit a model")
    visitor.sees("typically misses area")
