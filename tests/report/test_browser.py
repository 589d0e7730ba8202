"""The page in real Chromium."""

import pytest
from msgspec.structs import replace

from oomph.model.report import Fix
from oomph.report import render
from oomph.report.html import to_frame
from tests.report.conftest import KINDS
from tests.report.samples import MARKUP


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page from a file. Afterwards, it must have complained of nothing and asked for nothing."""
    contexts, troubles = [], []
    path = tmp_path / "report.html"

    def open_page(html, **options):
        path.write_text(html)
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(20_000)
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", troubles.append)
        page.on("dialog", lambda dialog: (troubles.append(dialog), dialog.dismiss()))
        page.on("request", lambda asked: asked.url.startswith((path.as_uri(), "data:")) or troubles.append(asked.url))
        page.goto(path.as_uri())
        page.troubles = troubles
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert troubles == []


def width_of(page, selector):
    return page.locator(selector).first.bounding_box()["width"]


@pytest.mark.parametrize("kind", KINDS)
def test_markup_stays_text_and_the_page_fits_a_phone(visit, reports, kind):
    page = visit(render(reports[kind], "html"), viewport={"width": 320, "height": 640})
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.locator("h1").bounding_box()["y"] < 150
    assert page.locator("#injected, img[src=x]").count() == 0
    assert MARKUP in page.inner_text("main") or kind == "gpus"
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")


def test_the_history_by_keyboard_and_mouse(visit, reports):
    page = visit(render(reports["recording"], "html"))
    for _ in range(10):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.matches('.plot')"):
            break
    for key in ("Home", "ArrowRight", "+", "+"):
        page.keyboard.press(key)
    assert (page.inner_text(".when"), page.inner_text(".history .legend b")) == ("Step 2", "1.02 GiB")
    assert width_of(page, ".canvas") == pytest.approx(4 * width_of(page, ".plot"), abs=1)
    page.keyboard.press("Escape")
    assert page.inner_text(".when") == "At the highest reading. Step 100"

    box = page.locator(".plot").first.bounding_box()  # from step 1 to the forecast's 307
    page.mouse.move(box["x"] + box["width"] * 49 / 306, box["y"] + 50)
    assert page.inner_text(".when") == "Step 50"
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 100 / 306, box["y"] + 50)
    page.mouse.up()
    assert width_of(page, ".canvas") == pytest.approx(6 * box["width"], rel=0.02)
    assert 50 <= int(page.inner_text(".tick")) <= 51
    page.get_by_role("button", name="Show all").click()
    assert width_of(page, ".canvas") == box["width"]


def test_a_notebook_shows_it_in_a_sandbox_where_the_icicle_leads_to_source(visit, reports):
    page = visit(f"<!doctype html><link rel=icon href=data:,>{to_frame(reports['plan'])}")
    frame = page.frames[1]
    assert page.evaluate("document.querySelector('iframe').contentDocument") is None
    frame.locator(".node > button").first.focus()
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert frame.locator(":focus").bounding_box()["width"] == width_of(frame, ".icicle")
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert "loss = model(batch).sum()" in frame.inner_text(".line:focus")
    assert "GiB" in frame.inner_text(".line:focus b")


def test_it_reads_in_the_dark_and_without_a_script(visit, reports):
    html = render(reports["plan"], "html")
    light, dark = visit(html), visit(html, color_scheme="dark", java_script_enabled=False)
    paper = "getComputedStyle(document.body).backgroundColor"
    assert light.evaluate(paper) != dark.evaluate(paper)
    assert dark.inner_text(".reading") == light.inner_text(".reading")
    assert width_of(dark, ".area") == width_of(light, ".plot")
    assert not dark.locator(".help").is_visible()


def test_the_policy_stops_a_script_and_a_request_that_got_in(visit, reports):
    planted = "<script>document.title = 'ran'</script><img src=beside.png></main>"
    page = visit(render(reports["gpus"], "html").replace("</main>", planted))
    refusals = [str(trouble) for trouble in page.troubles if "Content Security Policy" in str(trouble)]
    assert (page.title() != "ran", len(refusals)) == (True, 2)
    page.troubles.clear()


@pytest.mark.parametrize("in_a_notebook", [False, True])
def test_the_fixs_buttons_copy_its_patch_and_its_command(visit, reports, in_a_notebook):
    patch = "--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@\n \n-\tx = '<b>'\n+\tx = 2  # " + "é long " * 40 + "\n"
    made = replace(reports["plan"], fix=Fix("Set `x`.", patch, ("python", "a  b.py"), "same", True))
    html = f"<!doctype html><link rel=icon href=data:,>{to_frame(made)}" if in_a_notebook else render(made, "html")
    page = visit(html, viewport={"width": 400, "height": 900})
    page.evaluate("document.body.append(document.createElement('textarea'))")
    card = page.frames[-1].locator(".change")
    assert card.locator("p code").all_inner_texts()[0] == "x"
    assert page.frames[-1].evaluate("document.documentElement.scrollWidth") <= 400
    for button, expected in zip(card.get_by_role("button").all(), (patch, "python 'a  b.py'"), strict=True):
        button.click()
        page.fill("textarea", "")
        page.press("textarea", "Control+V")
        assert page.input_value("textarea") == expected
