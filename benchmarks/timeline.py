"""How quickly the timeline draws a million simulated events, and whether the real jobs fit its budget."""

import json
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from playwright.sync_api import sync_playwright

import reportgen
from benchmarks.browser import launch_chromium
from benchmarks.measure import megabytes_in
from reportgen import pipeline
from reportgen.model.settings import Settings
from reportgen.report.timeline.budget import embedded_bytes

EVENTS = 1_000_000
DEPTH = 6
FIRST_DRAWING_S, MOVE_MS = 2, 50
MOVE = """async key => {
  const plot = document.querySelector(".timeline-plot");
  await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
  const began = performance.now();
  plot.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - began;
}"""
"""From a key to the end of the frame that shows its effect."""


def events() -> Iterator[dict[str, Any]]:
    """Nested operators that each launch one kernel, in one step."""
    chance, now_us = Random(0), 1000.0
    for call in range(1, EVENTS // (DEPTH + 2) + 1):
        length_us, name = chance.uniform(20, 60), chance.randrange(200)
        spans = [
            ("cpu_op", f"aten::op{name}_{depth}", depth, length_us - 2 * depth) for depth in range(DEPTH)
        ]
        spans += [
            ("cuda_runtime", "cudaLaunchKernel", DEPTH, 3),
            ("kernel", f"gemm_{name}", 12, length_us - 5),
        ]
        for category, label, after_us, time_us in spans:
            yield {
                "ph": "X",
                "cat": category,
                "name": label,
                "tid": 7 if category == "kernel" else 1,
                "ts": round(now_us + after_us, 3),
                "dur": round(time_us, 3),
                "args": {} if category == "cpu_op" else {"device": 0, "correlation": call},
            }
        now_us += length_us + chance.uniform(1, 5)


def drawing(scratch: Path) -> None:
    (scratch / "trace.json").write_text(json.dumps({"schemaVersion": 1, "traceEvents": list(events())}))
    tiles = reportgen.build(scratch / "trace.json", scratch / "report").tables["tiles"].dropna(subset="data")
    page_file = scratch / "report" / "index.html"
    with sync_playwright() as playwright:
        page = launch_chromium(playwright).new_page(viewport={"width": 1280, "height": 800})
        began = time.perf_counter()
        page.goto(f"{page_file.as_uri()}#timeline")
        page.wait_for_selector("html[data-ready] canvas")
        first_s = time.perf_counter() - began
        moves_ms = [page.evaluate(MOVE, key) for key in "wdaswwddaasswwwwwwdassssss"]
    print(
        f"{tiles['events'].sum():,} events in view, a page of {megabytes_in(page_file):.1f} MB: "
        f"first drawing in {first_s:.2f} s (target {FIRST_DRAWING_S}); a pan or zoom in "
        f"{statistics.median(moves_ms):.0f} ms, at worst {max(moves_ms):.0f} (target {MOVE_MS})",
        flush=True,
    )


def budgets(data: Path) -> None:
    for folder in sorted(
        path for group in ("jobs", "ascend") for path in (data / group).iterdir() if path.is_dir()
    ):
        tiles = pipeline.analyse([folder], Settings(), lambda outcomes, _: outcomes).tables.get("tiles")
        if tiles is not None:
            print(
                f"{folder.name:28}{tiles['data'].count():3} of {len(tiles):3} tiles held, "
                f"{embedded_bytes(tiles).sum() / 1e6:5.2f} MB embedded, "
                f"{tiles['size_bytes'].sum() / tiles['events'].sum():5.1f} bytes an event",
                flush=True,
            )


def main() -> None:
    with TemporaryDirectory() as scratch:
        drawing(Path(scratch))
    if samples := os.environ.get("REPORTGEN_SAMPLES"):
        budgets(Path(samples, "data"))


if __name__ == "__main__":
    main()
