"""How time, memory and the report grow with ranks and with events. All jobs are simulated."""

import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from playwright.sync_api import sync_playwright

import reportgen
from benchmarks.browser import launch_chromium
from benchmarks.measure import Cost, build_cost, megabytes_in
from reportgen import pipeline, readers
from reportgen.digest import workers
from reportgen.messages import packed
from reportgen.simulate import Job, SlowCompute, write_captures

SLOW_RANK = 77
LARGEST_DP = 1024
JOB = Job(tp=8, pp=4, dp=4, layers=1, steps=2, faults=(SlowCompute(SLOW_RANK, 1.4),))


def measured(job: Job, out: Path, *flags: str) -> Cost:
    with TemporaryDirectory() as folder:
        write_captures(job, Path(folder))
        cost = build_cost(Path(folder), out, *flags)
        digest = workers.digest(readers.discover([Path(folder)]).sources[SLOW_RANK])
        digest = [msgspec.structs.replace(each, tiles={}) for each in digest]
    run = reportgen.load(out)
    print(
        f"{job.world_size:,} ranks{' with --quick' if flags else ''}, "
        f"{len(run.tables['comm_ops']):,} communication ops: {cost}; "
        f"report {megabytes_in(out / 'index.html'):.1f} MB; "
        f"digest {len(msgspec.msgpack.encode(digest, enc_hook=packed)) / 1e3:.0f} kB a rank; {run.verdict.title}",
        flush=True,
    )
    return cost


def show_growth(what: str, small: Cost, large: Cost) -> None:
    ratios = large.seconds / small.seconds, large.megabytes / small.megabytes
    print(
        f"Ten times the {what}: {ratios[0]:.1f} times the time, {ratios[1]:.1f} times the memory", flush=True
    )


def drawing_seconds(out: Path) -> dict[str, float]:
    """For each page, the best of three times from opening its link to its being drawn."""
    url, times = (out / "index.html").as_uri(), {}
    with sync_playwright() as playwright:
        page = launch_chromium(playwright).new_page()
        page.goto(url)
        for link in [each.get_attribute("href") or "" for each in page.locator("nav a").all()] * 3:
            page.goto("about:blank")
            began = time.perf_counter()
            page.goto(url + link)
            page.wait_for_function("() => document.documentElement.dataset.ready")
            times[link] = min(times.get(link, float("inf")), time.perf_counter() - began)
    return times


def main() -> None:
    with TemporaryDirectory() as scratch:
        out, demo = Path(scratch, "report"), Path(scratch, "demo")
        small = measured(JOB, out)
        show_growth("ranks", small, measured(replace(JOB, dp=10 * JOB.dp), out))
        show_growth("events", small, measured(replace(JOB, microbatches=10 * JOB.microbatches), out))
        measured(replace(JOB, dp=32), out)
        pipeline.demo(demo, lambda outcomes, _: outcomes)
        print(f"The demo's report: {megabytes_in(demo / 'index.html'):.2f} MB", flush=True)
        usual = drawing_seconds(demo)
        ratios = [f"{link} {seconds / usual[link]:.1f}" for link, seconds in drawing_seconds(out).items()]
        print("Time to draw at 1,024 ranks, over the demo's:", ", ".join(ratios), flush=True)
        measured(replace(JOB, dp=LARGEST_DP), out, "--quick")


if __name__ == "__main__":
    main()
