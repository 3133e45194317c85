import json
import os
from pathlib import Path

import pytest

from reportgen.readers.ascend.rank import RankSource
from reportgen.simulate import Job, write_captures

pytestmark = pytest.mark.usefixtures("few_pages")


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setattr("reportgen.digest.cache.user_cache_path", lambda name: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def build(cli, cache, monkeypatch):
    """Builds a job of two ranks, and says how many of them had to be read."""
    write_captures(Job(tp=1, dp=2, pp=1, layers=1, microbatches=1, detail="summary"), Path("job"))
    reads, read = [], RankSource.read
    monkeypatch.setattr(RankSource, "read", lambda source: reads.append(source) or read(source))

    def run(*flags, path="job"):
        reads.clear()
        assert cli("build", path, "--jobs", 1, *flags).status == 0
        return len(reads)

    return run


def test_a_second_build_reads_nothing_and_gives_the_same_report(build):
    assert (build("-o", "first"), build("-o", "second")) == (2, 0)
    assert Path("first/index.html").read_bytes() == Path("second/index.html").read_bytes()
    assert build("--tp", 2, "--dp", 1, "--steps", 2) == 0
    assert json.loads(Path("report/summary.json").read_text())["run"]["steps"] == [2]


def test_a_changed_file_is_read_again_even_with_its_size_and_date_kept(build):
    build()
    file = next(Path("job").rglob("step_trace_time.csv"))
    before = file.stat()
    file.write_bytes(file.read_bytes().replace(b"Device_id", b"DEVICE_ID"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert build() == 1


def test_a_damaged_or_misplaced_entry_is_not_used(build, cache):
    build()
    first, second = cache.iterdir()
    data = first.read_bytes()
    second.write_bytes(data)
    first.write_bytes(data[:-9] + b"?" + data[-8:])
    assert (build(), build()) == (2, 0)


def test_another_version_does_not_use_the_entries(build, monkeypatch):
    build()
    monkeypatch.setattr("reportgen.digest.cache.code_version", lambda: "next")
    assert build() == 2


def test_the_cache_can_be_turned_off_and_stays_out_of_the_input(build, cache):
    assert (build("--no-cache"), build(path=".")) == (2, 2)
    assert not cache.exists()


def test_no_cache_holds_for_the_baseline_too(build, cache):
    assert build("--no-cache", "--baseline", "job") == 4
    assert not cache.exists()


def test_the_oldest_entries_go_when_the_cache_is_full(build, cache):
    cache.mkdir()
    (cache / "old.digest").write_bytes(bytes(1 << 20))
    os.utime(cache / "old.digest", (0, 0))
    Path("small.toml").write_text("cache_limit_mb = 1")
    assert (build("--config", "small.toml"), build()) == (2, 0)
    assert not (cache / "old.digest").exists()
