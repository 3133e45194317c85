import gc
import json
import os
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock
from hypothesis import settings
from playwright.sync_api import sync_playwright

import reportgen
from benchmarks.browser import launch_chromium
from reportgen import analysis, pipeline, report
from reportgen.analysis import communication, kernel_work, overall
from reportgen.cli import main
from reportgen.digest.engines import RARE_COLLECTIONS
from reportgen.model.settings import Settings
from reportgen.report.pages import verdict
from reportgen.store import saved

ALL_ANALYSES = analysis.OF_RANKS
gc.set_threshold(RARE_COLLECTIONS)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keeps the tests out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setattr("reportgen.digest.cache.user_cache_path", lambda name: folder)
        yield folder


@pytest.fixture(scope="session")
def samples():
    """The folder that holds the real captures (`data/`) and other tools' results (`expected/`)."""
    if not os.environ.get("REPORTGEN_SAMPLES"):
        pytest.skip("REPORTGEN_SAMPLES does not name the folder of real captures")
    return Path(os.environ["REPORTGEN_SAMPLES"]).resolve()


@pytest.fixture(scope="session")
def expected(samples):
    return lambda name: json.loads((samples / "expected" / name).read_text(encoding="utf-8"))


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Gives the folder of that name, which `make` has written. Parallel workers share it."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def folder(name, make):
        out = shared / name.replace("/", "--")
        with FileLock(f"{out}.lock"):
            if not out.exists():
                make(out)
        return out

    return folder


@pytest.fixture(scope="session")
def built(samples, once):
    """Analyses a real capture, such as "ascend/four-rank", once. Gives its Run, as saved and loaded again."""

    def save(name, out):
        with pytest.MonkeyPatch.context() as patch:  # all tests share this run, so it must be whole
            patch.setattr(analysis, "OF_RANKS", ALL_ANALYSES)
            run = pipeline.analyse([samples / "data" / name], Settings(jobs=1), lambda outcomes, _: outcomes)
        out.mkdir()
        saved.save(run, out)

    return cache(lambda name: reportgen.load(once(name, partial(save, name))))


@pytest.fixture(scope="session")
def reported(built, once):
    """The folder of a real capture's whole report."""

    def render(name, out):
        built(name)
        run = saved.load(once(name, None))
        out.mkdir()
        saved.save(run, out)
        (out / "index.html").write_text(report.render(run), encoding="utf-8")

    return lambda name: once(f"{name}-report", partial(render, name))


@pytest.fixture
def few_pages(monkeypatch):
    """Renders only the verdict and the inputs. The other pages take half of a small build's time."""
    monkeypatch.setattr("reportgen.report.PAGES", (verdict.page,))


@pytest.fixture(scope="module")
def findings_only():
    """Skips the analyses that only fill the tables of pages. They take a fifth of a small job's time."""
    skipped = [each.analyse for each in (overall, communication, kernel_work)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(analysis, "OF_RANKS", tuple(each for each in analysis.OF_RANKS if each not in skipped))
        yield


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command line in an empty folder. Gives its exit status and what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["reportgen", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=printed.out, err=printed.err)

    return run


@pytest.fixture(scope="session")
def demo(once):
    return once("demo", lambda out: pipeline.demo(out, lambda outcomes, _: outcomes))


@pytest.fixture(scope="session")
def demo_run(demo):
    return reportgen.load(demo)
