"""One browser for all these tests. Whatever a page complains of fails the test that opened it."""

import os

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.browsers import CHROMIUM, launch

PATIENCE_MS = 60_000


class Visitor:
    """A person at a browser."""

    def __init__(self, context, url):
        self.url = url
        self.page = context.new_page()
        self.complaints = []
        self.page.on("console", lambda message: message.type == "error" and self.complaints.append(message.text))
        self.page.on("pageerror", lambda error: self.complaints.append(str(error)))
        self.page.on("request", self._note_stranger)

    def open(self, path):
        return self.page.goto(self.url + path)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).first.click()

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).first.click()

    def field(self, label):
        return self.page.get_by_label(label, exact=True).filter(visible=True).first

    def choose_file(self, name, text):
        file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
        self.page.locator("input[type=file]").set_input_files(file)

    def saved(self, action):
        """The name and the content of what an action downloads."""
        with self.page.expect_download() as download:
            action()
        return download.value.suggested_filename, download.value.path().read_bytes()

    def sees(self, text):
        expect(self.page.locator("main")).to_contain_text(text)

    def is_at(self, title):
        expect(self.page.locator("h1")).to_have_text(title)

    def was_refused(self, status):
        """A browser logs every refusal, so a test owns up to those that it asks for."""
        self.complaints.remove(next(text for text in self.complaints if f"status of {status}" in text))

    def audit(self):
        """The page has its pictures, fits the window, and has no serious fault of accessibility."""
        self.page.wait_for_load_state()
        assert self.page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        violations = Axe().run(self.page).response["violations"]
        serious = [each for each in violations if each["impact"] in ("serious", "critical")]
        assert not [(each["id"], each["nodes"][0]["html"]) for each in serious]

    def _note_stranger(self, request):
        if not request.url.startswith((self.url + "/", "data:", "blob:")):
            self.complaints.append(f"a request for {request.url}")


@pytest.fixture(scope="package")
def browser():
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def visit(browser):
    """Makes a Visitor of a server, in a browser of the given options."""
    visitors = []

    def arrive(url, **options):
        context = browser.new_context(**options)
        context.set_default_timeout(PATIENCE_MS)
        visitors.append(Visitor(context, url))
        return visitors[-1]

    yield arrive
    for visitor in visitors:
        visitor.page.context.close()
    assert not [complaint for visitor in visitors for complaint in visitor.complaints]
