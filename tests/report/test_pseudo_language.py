"""Everything that a report says comes from a message, so a catalogue can translate it."""

import gettext

import pandas as pd
import pytest

from reportgen import messages, pipeline, report, simulate
from reportgen.compare import compare
from reportgen.messages import say
from reportgen.model import tree
from reportgen.model.settings import Settings, Thresholds
from tests.report.pseudo_language import PseudoCatalogue, marked, prose_in

NAME_COLUMNS = {"name", "operator", "operators", "type", "component", "role", "annotation", "frame"}
"""The columns in which saved tables hold a capture's own names."""
OPERATOR_FAMILIES = {tree.MATMUL, tree.CONV, tree.ATTENTION, tree.PAGED_ATTENTION}
"""Categories that are named after operators, whose names are never translated."""
TEXTS = """page => {
  const texts = new Set([document.title]);
  for (const root of [page, ...document.querySelectorAll("header, footer")]) {
    for (const node of [root, ...root.querySelectorAll("*")]) {
      if (node.closest("code, style, noscript, [data-language]")) continue;
      for (const child of node.childNodes) if (child.nodeType === Node.TEXT_NODE) texts.add(child.data);
      // Vega describes each mark in English, within a drawing that is hidden from screen readers.
      if (!node.closest("[aria-hidden=true]")) texts.add(node.ariaLabel);
      for (const name of ["title", "placeholder", "data-empty"]) texts.add(node.getAttribute(name));
      for (const text of Object.entries(node.__data__?.tooltip ?? {}).flat()) texts.add(String(text));
    }
  }
  return [...texts].filter(Boolean).map(text => text.trim());
}"""


@pytest.fixture(autouse=True)
def pseudo_language(monkeypatch):
    catalogues = {"en": gettext.NullTranslations(), "zh": PseudoCatalogue()}
    monkeypatch.setattr(messages, "_catalogue_of", catalogues.get)


def analysed(path):
    """In memory, since a saved run holds its Chinese as finished text."""
    return pipeline.analyse([path], Settings(jobs=1, cache=False), lambda outcomes, _: outcomes)


def names_in(run):
    cells = [table[column] for table in run.tables.values() for column in NAME_COLUMNS & set(table)]
    if "comm_ops" in run.tables:
        cells.append(run.tables["comm_ops"]["kind"])  # the name of the collective's API, such as "broadcast"
    names = {run.info.name, *(name for column in cells for name in pd.unique(column))}
    names |= {origin.path for origin in run.job_inputs}
    for origin in run.inputs:
        names |= {origin.path, origin.host, origin.device_name, *origin.files, *origin.versions}
    return {name.removeprefix("void ") for name in names if isinstance(name, str) and name}


def titles_in(spec):
    """Those of axes, legends and tooltips that are no message, whether or not the opening view draws them."""
    if isinstance(spec, dict) and isinstance(spec.get("title"), str):
        yield spec["title"]
    for part in spec.values() if isinstance(spec, dict) else spec if isinstance(spec, list) else ():
        yield from titles_in(part)


def unmarked(read, run, *baselines):
    """Each text with unmarked prose, as its page, the words and the text."""
    names = OPERATOR_FAMILIES.union(*map(names_in, (run, *baselines)))
    reader, found = read(report.render(run)), []
    for page in report.pages_of(run):
        texts = set(titles_in(dict(page.charts)))
        # A chosen rank opens what the first view leaves closed, such as its streams on the timeline.
        for keys in ("", *(f"&rank={rank}" for rank in run.info.ranks[:1])):
            texts |= set(reader.open(f"#{page.id}?lang=zh{keys}").evaluate(TEXTS))
        assert any(marked("e") in text for text in texts)
        found += [
            (page.id, sorted(words), text) for text in sorted(texts) if (words := prose_in(text, names))
        ]
    return found


def assert_all_marked(found):
    assert not found, "\n".join(f"{page}: {words} in {text[:200]!r}" for page, words, text in found)


def test_prose_is_found_within_a_value_and_names_units_and_code_are_not():
    def prose(value):
        return prose_in(say("Rank {rank}", rank=value).to("zh"), {"wait for the step"})

    assert prose("the slowest") == {"the", "slowest"}
    assert prose("wait for the step, 3.2 ms, step_time_us, --steps, ProfilerStep#1") == set()


def test_the_demo_has_no_unmarked_prose(read, tmp_path):
    simulate.write_captures(simulate.DEMO, tmp_path / "demo")
    simulate.write_extras(simulate.EXTRAS, tmp_path / "demo", seed=0)
    assert_all_marked(unmarked(read, analysed(tmp_path / "demo")))


@pytest.mark.parametrize("name", ["ascend/db-level2", "kineto/vllm-graph-decode"])
def test_a_real_capture_has_no_unmarked_prose(read, samples, name):
    assert_all_marked(unmarked(read, analysed(samples / "data" / name)))


def test_several_ranks_against_a_baseline_have_no_unmarked_prose(read, samples):
    baseline, run = (
        analysed(samples / "data/kineto" / name) for name in ("gloo-no-fault", "gloo-compute-rank1")
    )
    assert_all_marked(unmarked(read, compare(baseline, run, Thresholds()), baseline))
