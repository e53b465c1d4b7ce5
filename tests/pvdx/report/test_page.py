"""The page in a real browser."""

import csv
import shutil

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser, out):
    page, trouble = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: trouble.append(request.url))
    page.goto((out / "report.html").as_uri())
    yield page
    assert trouble == [(out / "report.html").as_uri()]
    page.close()


def names(page):
    return page.locator("#shown h3").all_inner_texts()


def test_opens_on_the_summary_and_the_worst_module_with_all_text_as_text(page):
    assert page.inner_text("h1") == "Dach <Süd> & Co"
    assert "92.5%" in page.inner_text("#models")
    assert "segmentation model was trained on simulated data" in page.inner_text("#models")
    assert names(page)[:3] == ["<b>x</b>", "=1+1", "<img src=x onerror=alert(1)>"]
    worst = page.locator(".module").first
    for words in ("Cell r3c3", "90.0%", "A <i>spot", "Hail", "Swap it", "estimated", "Pmp"):
        assert words in worst.inner_text()
    assert worst.locator(".map > div i").count() == 24
    assert (
        worst.locator("img").evaluate_all("all => all.map(i => i.naturalWidth > 0)") == [True] * 4
    )


def test_filters_and_turns_pages(page):
    page.click("#next")
    assert names(page) == [f"ok{n}" for n in range(22, 30)]
    page.select_option("[name=label]", "crack")
    assert names(page) == ["<b>x</b>", "=1+1"]
    page.select_option("[name=level]", "low")
    assert names(page) == ["=1+1"]
    page.click(".counts [value=none]")
    page.fill("[name=text]", "OK07")
    assert names(page) == ["ok07"]
    page.click(".counts [value=unknown]")
    page.select_option("[name=review]", "error")
    assert page.inner_text("#count") == "1 of 33"


def test_saves_corrections_as_the_csv_that_inspect_reads(page):
    page.select_option("[data-cell=r3c3] select", "black_core")
    page.select_option("[data-file='=1+1.png'] select", "clean")
    with page.expect_download() as saved:
        page.click("#save")
    rows = list(csv.reader(saved.value.path().read_text("utf-8-sig").splitlines()))
    assert rows[1:] == [["big.png", "r3c3", "black_core"], ["'=1+1.png", "", "clean"]]


def test_shows_every_module_without_scripts(browser, out):
    page = browser.new_page(java_script_enabled=False)
    page.goto((out / "report.html").as_uri())
    assert page.locator(".module").count() == 33
