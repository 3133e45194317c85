"""`--lang` changes what people read, and nothing that programs do."""

import json
from pathlib import Path

import pytest

from reportgen.digest import workers
from reportgen.simulate import Job, write_captures

WARNING = "丢失 1 行"


@pytest.fixture
def damaged(tmp_path):
    write_captures(Job(tp=1, dp=2, pp=1, layers=1, microbatches=1), tmp_path / "job")
    with min(tmp_path.rglob("kernel_details.csv")).open("a") as kernels:
        kernels.write("half,a,row\n")
    return tmp_path / "job"


def test_a_chinese_build_from_the_cache_saves_what_an_english_one_does(cli, damaged, monkeypatch):
    def summary(out):
        saved = json.loads(Path(out, "summary.json").read_bytes())
        return {key: saved[key] for key in ("verdict", "findings", "checks", "warnings")}

    fresh = cli("build", damaged, "--jobs", 1, "--lang", "zh", "-o", "zh")
    english = cli("build", damaged, "--jobs", 1, "--no-cache", "-o", "en")
    monkeypatch.setattr(workers, "digest", lambda *_, **__: pytest.fail("a capture was read again"))
    cached = cli("build", damaged, "--jobs", 1, "--lang", "zh", "-o", "zh")
    assert WARNING in fresh.err
    assert "lost 1 row" in english.err
    assert (cached.status, cached.err, cached.out) == (0, fresh.err, fresh.out)
    assert summary("zh") == summary("en")
    assert summary("zh")["warnings"][0]["message"].startswith("lost 1 row")
    assert '<html lang="zh' in Path("zh/index.html").read_text()


def test_the_list_as_json_is_the_same_in_each_language(cli, damaged):
    assert cli("list", damaged, "--json", "--lang", "zh").out == cli("list", damaged, "--json").out


@pytest.mark.parametrize(("flags", "words"), [((), "未找到"), (("--lang", "en"), "no readable profile")])
def test_the_flag_wins_over_the_settings_file(cli, flags, words):
    Path("empty").mkdir()
    Path("job.toml").write_text('lang = "zh"')
    assert words in cli("list", "empty", "--config", "job.toml", *flags).err
