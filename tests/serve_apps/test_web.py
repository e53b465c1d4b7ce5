import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.serve_apps.conftest import KEY, cell, module

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)

WATCH_TEXT = """new MutationObserver(() => {
  window.streamed = document.querySelector("#detail pre")?.textContent ?? window.streamed;
}).observe(document.body, {childList: true, subtree: true})"""


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
def test_the_page_shows_the_cell_map_masks_probabilities_and_reasoning(url):
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        page, asked, errors = (
            playwright.chromium.launch(executable_path=CHROMIUM).new_page(),
            [],
            [],
        )
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", errors.append)

        def inspect(**files):
            for field, (name, data) in files.items():
                file = {"name": name, "mimeType": "image/png", "buffer": data}
                page.set_input_files(f"[name={field}]", file)
            page.get_by_role("button", name="Inspect").click()

        page.goto(url)
        page.evaluate(f"() => {{ {WATCH_TEXT} }}")
        inspect(el=("<i>m7.png", module()), ir=("broken.png", b"not an image"))
        expect(page.get_by_role("alert")).to_contain_text("API key is missing")

        page.get_by_label("API key").fill(KEY)
        inspect()
        expect(page.locator("#verdict h2")).to_have_text("crack")
        expect(page.locator("#models li")).to_have_count(3)
        expect(page.locator(".map button")).to_have_count(6)
        expect(page.locator("figcaption")).to_contain_text("<i>m7.png")
        expect(page.locator("#figures .error")).to_contain_text("broken.png: not a PNG")
        assert "Action:" in page.evaluate("window.streamed")

        page.get_by_title("r1c3: crack").click()
        expect(page.locator("#detail")).to_contain_text("row 1, column 3")
        expect(page.locator(".bar").first).to_contain_text("crack")
        expect(page.locator("#detail ol li")).to_have_count(7)
        expect(page.locator("#figures .overlay")).to_be_visible()
        page.get_by_label("Masks").uncheck()
        expect(page.locator("#figures .overlay")).to_be_hidden()

        page.get_by_role("button", name="Clear").click()
        inspect(el=("cell.png", cell(False)))
        expect(page.locator("#verdict h2")).to_have_text("clean")

        page.get_by_role("link", name="API").click()
        expect(page.get_by_role("heading", name="POST /v1/diagnose")).to_be_visible()
    assert not errors
    assert all(address.startswith((url, "data:")) for address in asked)
