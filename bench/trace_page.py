#!/usr/bin/env python3
"""Time the report of a million events in headless Chromium: opening it, and the frames while zooming and panning."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

import axfuse.trace
from playwright.sync_api import sync_playwright
from trace_speed import write_kineto

# Zooms in to single events, pans, and zooms out again, with one key press for each frame.
FRAME_TIMES = """async () => {
  const frame = () => new Promise(requestAnimationFrame);
  const times = [];
  for (const key of "w".repeat(16) + "da".repeat(10) + "s".repeat(16)) {
    await frame();
    const start = performance.now();
    document.getElementById("timeline").dispatchEvent(new KeyboardEvent("keydown", { key }));
    await frame();
    times.push(performance.now() - start);
  }
  return times;
}"""


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        source, report = Path(folder, "kineto.json"), Path(folder, "report.html")
        kernels = write_kineto(source, 500)
        axfuse.trace.load(source).save_report(report)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium-headless-shell"))
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        start = time.perf_counter()
        page.goto(report.as_uri())
        page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        print(
            f"{3 * kernels} events, {report.stat().st_size / 1e6:.0f} MB: opens in {time.perf_counter() - start:.2f} s"
        )
        times = page.evaluate(FRAME_TIMES)
        print(f"From a key to its frame: median {statistics.median(times):.0f} ms, longest {max(times):.0f} ms")


if __name__ == "__main__":
    main()
