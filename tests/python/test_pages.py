"""The two HTML pages, in headless Chromium."""

import shutil

import axfuse
import pytest
import torch
import trace_files as files
from axfuse.trace import load
from trace_files import MARKUP

pytestmark = pytest.mark.cpu_only

# Counts the rectangles that a frame draws.
SPY = """
window.drawn = 0;
const fillRect = CanvasRenderingContext2D.prototype.fillRect;
CanvasRenderingContext2D.prototype.fillRect = function (...area) { window.drawn++; fillRect.apply(this, area); };
"""
NEXT_FRAME = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium-headless-shell"))


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page that a function saves. It must raise no error and ask for nothing else."""
    page = browser.new_page(viewport={"width": 1200, "height": 900}, offline=True)
    path, faults = tmp_path / "page.html", []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
    page.add_init_script(SPY)

    def save_and_open(save):
        save(path)
        page.goto(path.as_uri())
        page.evaluate(NEXT_FRAME)
        return page

    yield save_and_open
    assert page.locator("img").count() == 0
    page.close()
    assert faults == []


def names(page):
    return page.locator("#kernels td:first-child").all_text_contents()


def test_report(show, tmp_path):
    path = files.kernels(tmp_path / "run", ("long", 600), (MARKUP, 300), *[("short", 20)] * 5)
    page = show(load(path).save_report)
    assert names(page) == ["long", MARKUP, "short"]
    page.click("#kernels th >> text=Calls")
    assert names(page)[0] == "short"
    page.click("#kernels th >> text=Calls")
    assert names(page)[-1] == "short"
    page.fill("#filter", "LONG")
    assert names(page) == ["long"]

    canvas, on_markup = page.locator("canvas"), {"x": 900, "y": 49}
    canvas.click(position=on_markup)
    assert page.inner_text("#tooltip") == f"{MARKUP}\n300.00 µs, from 601.00 µs"
    assert MARKUP in page.inner_text("#details")
    canvas.dblclick(position=on_markup)
    assert page.inner_text("#window") == "330.00 µs from 586.00 µs"
    page.click("#zoom-in")
    assert page.inner_text("#window") == "165.00 µs from 668.50 µs"
    canvas.drag_to(canvas, source_position={"x": 300, "y": 10}, target_position={"x": 900, "y": 10})
    assert page.inner_text("#window").startswith("165.00 µs from 56")
    page.keyboard.down("Control")
    page.mouse.wheel(0, 1000)
    page.wait_for_function("() => document.getElementById('window').value === '1.01 ms from 0 ns'")


def test_report_of_a_recording_has_a_roofline(show, tmp_path):
    x = torch.randn(64, 64)
    with axfuse.profile(tmp_path) as run:
        (x @ x).exp()
    page = show(run.trace.save_report)
    assert page.locator("#roofline .roof").count() == 2
    product, exponential = (page.locator(f'circle[data-name="aten::{name}"]') for name in ("matmul", "exp"))
    assert float(product.get_attribute("cx")) > float(exponential.get_attribute("cx"))
    exponential.click()
    assert "float [64, 64]" in page.inner_text("#details")
    assert page.inner_text("#kernels .chosen td >> nth=0") == "aten::exp"


def test_report_of_every_format_and_of_nothing(show, tmp_path):
    for write in (*files.EVERY_FORMAT, files.kernels):
        trace = load(write(tmp_path / write.__name__))
        assert set(names(show(trace.save_report))) == {kernel.name for kernel in trace.kernels}


def test_a_frame_of_a_million_events_draws_no_more_than_its_pixels(show, tmp_path):
    row = '{"ph":"X","cat":"kernel","name":"k%d","pid":0,"tid":%d,"ts":%d,"dur":1}'
    (tmp_path / "run").write_text("[" + ",".join(row % (k % 1000, k % 4, k) for k in range(10**6)) + "]")
    page = show(load(tmp_path / "run").save_report)
    assert "1,000,000" in page.inner_text("#figures")
    assert len(names(page)) == 200
    page.evaluate("window.drawn = 0")
    page.click("#zoom-in")
    page.evaluate(NEXT_FRAME)
    assert 4 * 800 < page.evaluate("window.drawn") < 4 * 1200


def model(x):
    normal = (x * 2).softmax(-1)
    scaled = normal * normal.sum(0)
    torch.compiler.disable(len)(x.shape)
    return torch.sort(scaled)[0]


def test_fusion_page(show):
    report = axfuse.explain(model, torch.randn(512, 256))
    first, second = report.kernels
    report.graph_breaks.append(axfuse.GraphBreak(MARKUP, MARKUP, MARKUP))
    page = show(report.save)

    def titles(selector):
        return page.locator(f"{selector} text:first-of-type").all_text_contents()

    assert titles(".before .fused") == ["mul", "_softmax", "sum", "mul"]
    assert titles(".after .fused") == [first.name, second.name]
    assert titles(".before .fallback") == titles(".after .fallback") == ["sort"]
    assert " ".join(page.locator(".border text").all_text_contents()) == report.refusals[0].reason
    assert report.fallbacks[0].reason in " ".join(page.locator(".after .fallback text").all_text_contents())
    assert MARKUP in page.inner_text("#breaks")

    page.click(f"summary:has-text('{second.name}')")
    listing = page.locator("pre").last
    assert not listing.is_visible()
    page.locator(".before .fused").last.click()
    assert listing.is_visible()
    assert listing.text_content() == second.listing


def test_fusion_page_of_nothing(show):
    assert "Nothing was compiled" in show(axfuse.Report().save).inner_text("#graphs")
