"""The whole job in Swagger UI, in a real browser."""

import json
import os

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browsers import CHROMIUM, launch
from tests.servers import server

pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs chromium on PATH")


def execute(page, operation, ref=None, body=None, file=None):
    block = page.locator(f"[id$='-{operation}']")
    block.locator(".opblock-summary-control").click()
    if ref:
        block.locator("tr[data-param-name='ref'] input").fill(ref)
    if body:
        expect(block.locator("textarea")).not_to_be_empty()
        block.locator("textarea").fill(json.dumps(body))
    if file:
        block.locator("input[type=file]").set_input_files(file)
    page.wait_for_timeout(500)  # the form takes in an edit only after a pause in typing
    with page.expect_response(lambda reply: "/v1/" in reply.url) as sent:
        block.get_by_role("button", name="Execute").click()
    expect(block.locator(".live-responses-table .response .response-col_status")).to_contain_text("20")
    return sent.value.json() if "json" in sent.value.headers["content-type"] else sent.value.text()


def test_upload_fit_predict_simulate_and_report(tmp_path):
    (tmp_path / "sales.csv").write_text("spend;<b>sales</b>\n1,5;4\n2,5;6,1\n3,5;7,9\n4,5;10\n")
    with server(api_key="key", processes=1) as api, sync_playwright() as playwright:
        browser = launch(playwright)
        page, complaints, requests = browser.new_page(), [], []
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", requests.append)
        page.goto(f"{api.url}/docs")
        page.get_by_role("button", name="Authorize", exact=True).click()
        page.locator(".modal-ux input").fill("key")
        page.locator(".modal-ux button.authorize").click()
        page.locator(".modal-ux button.btn-done").click()

        dataset = execute(page, "upload_dataset", file=tmp_path / "sales.csv")
        assert requests[-1].headers["authorization"] == "Bearer key"
        model = execute(
            page, "fit_model", body={"dataset": dataset["id"], "target": "<b>sales</b>", "method": {"kind": "ols"}}
        )
        assert execute(page, "predict", ref=model["id"], body=[{"spend": 3}])["predictions"] == pytest.approx([7])
        job = execute(page, "simulate")
        assert "<h1>" in execute(page, "report_model", ref=model["id"])
        with page.expect_download() as saving:
            page.locator("[id$='-report_model'] .download-contents").click()
        assert saving.value.suggested_filename.endswith(".html")

        page.set_extra_http_headers({"authorization": "Bearer key"})
        page.goto(api.url + model["links"]["report"])
        expect(page.locator("h1")).to_have_text("Predicting <b>sales</b> with least squares")
        page.goto(api.url + job["links"]["report"])
        expect(page.get_by_role("heading", name="Results")).to_be_visible(timeout=120_000)
        page.wait_for_load_state()
        assert [image.evaluate("image => image.naturalWidth > 0") for image in page.locator("img").all()] == [
            True,
            True,
        ]
        assert not complaints
        assert all(request.url.startswith((api.url, "data:", "blob:")) for request in requests)
