"""Names from a capture or the command line stay text wherever they are shown."""

import csv
import html
import io
import json
import re
from pathlib import Path

import markdown

from reportgen.simulate import Job, parse_fault, write_captures
from tests.report.reader import reading

MARKUP = "</script><img src=x onerror=alert(1)>"
REST = "'\"\\ a.b[0] {{7*7}} *e* [l](u) |`c` @octocat #12 \x1b[31m\x1b]0;t\x07."
FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(1)", "\t=1+1"]
INHERITED = ["__proto__", "constructor", "toString"]
"""Keys that every JavaScript object seems to have."""
INJECTED = "img, script:not([type]), article em, a[href=u]"


def hostile(what):
    return f"={what}{MARKUP}{REST}"


OPERATOR, ROLE, HOST, NAME, TAG = map(hostile, ["operator", "role", "host", "name", "tag"])
FOLDER = hostile("folder").replace("/", "")


def write_ascend(folder, *faults):
    job = Job(tp=2, dp=2, pp=1, layers=1, microbatches=1, faults=tuple(map(parse_fault, faults)))
    write_captures(job, folder)
    for capture in sorted(folder.iterdir()):
        kernels = capture / "ASCEND_PROFILER_OUTPUT/kernel_details.csv"
        quoted = '"' + OPERATOR.replace('"', '""') + '"'
        text = kernels.read_text().replace(
            "aclnnMatmul_MatMulV3Common_MatMulV3,MatMulV3", f"{quoted},{quoted}"
        )
        kernels.write_text(text)
        metadata = capture / "profiler_metadata.json"
        text = metadata.read_text().replace('"dp_cp"', json.dumps(ROLE))
        metadata.write_text(text.replace('"default_group"', '"__proto__"'))
        capture.rename(folder / capture.name.replace("sim-node0000", FOLDER))
    (next(folder.iterdir()) / "ASCEND_PROFILER_OUTPUT/memory_record.csv").write_text("cut")
    return folder


def write_kineto(folder):
    folder.mkdir()
    roles = [ROLE, *INHERITED]
    for rank in (0, 1):
        calls = [(name, 100 + 200 * rank, {}) for name in [OPERATOR, *FORMULAS, *INHERITED]]
        for place, role in enumerate(roles):
            group = {"Process Group Name": role, "Process Group Description": role}
            group |= {"Process Group Ranks": "[0, 1]", "Group size": 2, "Collective name": "allreduce"}
            sized = group | {"In msg nelems": 1000, "Out msg nelems": 1000, "dtype": "Float"}
            calls.append((f"ncclDevKernel_AllReduce{OPERATOR}", 100 if place else 5000 - 1800 * rank, sized))
        events, start = [], 0
        for name, length, args in calls:
            where = {"ph": "X", "cat": "kernel", "pid": 0, "tid": 7, "ts": start, "dur": length}
            events.append(where | {"name": name, "args": {"device": 0, "stream": 7, **args}})
            start += length
        about = {"schemaVersion": 1, "distributedInfo": {"rank": rank, "world_size": 2}, "host_name": HOST}
        (folder / f"{FOLDER}{rank}.json").write_text(json.dumps(about | {"traceEvents": events}))
    return folder


def assert_inert_on_a_terminal(result):
    assert result.status == 0, result.err
    assert not re.search("[\x00-\x08\x0b-\x1f]", result.out + result.err)


def texts_by_page(reader):
    texts = {page: reader.drawn().text_content() for page in reader.every_page()}
    assert reader.page.locator(INJECTED).count() == 0
    return texts


def assert_shown_in_chinese(browser, shown):
    with reading(browser, Path("report/index.html"), locale="zh-CN") as reader:
        texts = texts_by_page(reader)
        assert reader.page.locator("html").get_attribute("lang") == "zh"
    assert [(page, name) for page in shown for name in shown[page] if name not in texts[page]] == []


def tooltip_of(reader, chart):
    reader.page.locator(f"[data-chart={chart}] .role-mark > path >> visible=true").first.hover()
    return reader.page.locator("#vg-tooltip-element.visible").text_content()


def test_kineto_names_are_text_on_pages_in_tooltips_and_in_downloads(cli, browser, tmp_path):
    assert_inert_on_a_terminal(cli("build", write_kineto(tmp_path / "in"), "--jobs", 1, "--no-cache"))
    with reading(browser, Path("report/index.html")) as reader:
        texts = texts_by_page(reader)
        shown = {
            "overall": [OPERATOR, *INHERITED],
            "communication": [OPERATOR, ROLE, *INHERITED],
            "timeline": [OPERATOR, ROLE],
            "inputs": [HOST, FOLDER],
        }
        assert [(page, name) for page in shown for name in shown[page] if name not in texts[page]] == []

        page = reader.open("#communication")
        labels = page.locator("[data-chart=roles] .role-axis-label text").all_text_contents()
        assert set(INHERITED) <= {label.rstrip("\u200b") for label in labels}
        assert ROLE in tooltip_of(reader, "roles")
        assert ROLE in reader.click("[data-title=Roles] tbody button").locator("[data-clear]").text_content()

        reader.open("#communication")
        reader.click("[data-chart=roles] path[aria-label*=constructor]")
        assert reader.page.url.endswith("role=constructor")

        lane = reader.open("#timeline").locator(".lane > rect").first
        lane.hover(position={"x": 0.6 * lane.bounding_box()["width"], "y": 5}, force=True)
        assert OPERATOR in reader.page.get_by_role("tooltip").text_content()

        reader.open("#overall")
        names = {row["name"] for row in csv.DictReader(io.StringIO(reader.download_csv("Kernels")))}
        assert names == {*INHERITED, *(f"'{name}" for name in [OPERATOR, *FORMULAS])}
        assert reader.page.locator(INJECTED).count() == 0
    assert_shown_in_chinese(browser, shown)


def test_ascend_names_are_text_on_the_terminal_on_pages_in_markdown_and_in_the_portal(cli, browser, tmp_path):
    base, run = (
        write_ascend(tmp_path / FOLDER),
        write_ascend(tmp_path / "run", "slow-compute:rank=3,factor=2"),
    )
    labels = [f"--name={NAME}", f"--tag=__proto__={TAG}"]
    compared = cli("build", run, "--baseline", base, *labels, "--jobs", 1, "--no-cache")
    assert_inert_on_a_terminal(compared)
    assert f"=name{MARKUP}" in compared.out
    assert r"\x1b[31m" in compared.out
    assert r"\x1b[31m" in compared.err

    with reading(browser, Path("report/index.html")) as reader:
        texts = texts_by_page(reader)
        masthead = reader.page.locator("header").text_content()
        assert (NAME in masthead, f"__proto__={TAG}" in masthead) == (True, True)
        shown = {
            "verdict": [f"=operator{MARKUP}", FOLDER],
            "compare": [OPERATOR, ROLE, FOLDER],
            "overall": [OPERATOR],
            "communication": [ROLE, "__proto__"],
            "inputs": [FOLDER],
        }
        assert [(page, name) for page in shown for name in shown[page] if name not in texts[page]] == []
    assert_shown_in_chinese(browser, shown)

    comment = markdown.markdown(
        Path("report/comparison.md").read_text(encoding="utf-8"), extensions=["tables"]
    )
    assert not re.search("<(img|script|/script|em|a|code)|\x1b", comment)
    assert f"=operator{MARKUP}" in html.unescape(comment)
    assert re.findall("[@#](.)(?:octocat|12)", html.unescape(comment))[:1] == ["\u200b"]
    assert not re.search("@octocat|#12", html.unescape(comment))

    assert_inert_on_a_terminal(cli("publish", "report", "--portal", "portal"))
    site = Path("portal/site")
    pages = [site / "index.html", *site.glob("*/*/index.html")]
    assert len(pages) == 3
    for page in pages:
        source = page.read_text(encoding="utf-8")
        assert not re.search('<img|<em>|href="u"|\x1b', source)
        assert all(f"={what}{MARKUP}" in html.unescape(source) for what in ("name", "tag"))
