import json

import pandas as pd

import reportgen
from reportgen.analysis.experts import kernel_time
from reportgen.analysis.experts.plan import Plan
from reportgen.analysis.experts.tables import tables_of
from reportgen.model.run import Run, RunInfo
from reportgen.model.tables import results
from reportgen.model.tables.table import by_name
from reportgen.report.pages import experts
from reportgen.report.pages.experts.maps import MOST_COLUMNS, maps_of
from reportgen.simulate.experts import write_experts


def test_the_plan_is_a_download_and_a_file_that_a_saved_run_writes_again(read, tmp_path):
    write_experts(tmp_path / "in", 0)
    reportgen.build(tmp_path / "in", tmp_path / "first", jobs=1)
    reportgen.build(tmp_path / "first", tmp_path / "again")
    reader = read(tmp_path / "again", viewport={"width": 390, "height": 800})
    assert "experts" in reader.visit_every_page()
    assert (
        "rank" in reader.open("#experts?load=decode-balanced&by=rank").locator(".expert-readout").inner_text()
    )
    with reader.page.expect_download() as download:
        reader.click("[data-widget=placement] button")
    text = download.value.path().read_text()
    assert text == (tmp_path / "again/placements/decode-balanced.json").read_text()
    assert json.loads(text)["layer_list"][15]["device_count"] == 16


def test_real_files_that_do_not_fit_are_both_shown(read, reported):
    reader = read(reported("experts"))
    assert "4,028,146 tokens" in reader.open("#experts?load=prefill-unbalanced").inner_text()
    assert "In 49 cases" in reader.choose("load", "prefill-unbalanced-placement").inner_text()


def test_a_hot_cell_survives_folding():
    cells = pd.DataFrame(
        {"layer": 1, "rank": range(2000), "slot": 0, "expert": 0, "shared": False, "value": 1}
    )
    cells.loc[1234, "value"] = 50
    folded = maps_of(cells, "slots", 2, 2000)["slot"]
    column = folded["values"][1].index(50)
    assert len(folded["values"][1]) <= MOST_COLUMNS
    assert column * folded["fold"] + folded["offsets"][1][column] == 1234


def test_kernel_time_is_mapped_by_rank():
    time = pd.DataFrame({"rank": [0, 1], "stage": "decode", "layer": 1, "time_us": [3.0, 1.0]})
    [load] = kernel_time.loads(time, 3)
    tables = by_name(tables_of(load, Plan("")), {results.EXPERT_TIME: time})
    page = experts.page(Run(info=RunInfo(name=""), tables=tables))
    drawn = page.extra["maps"]["decode-profiling"]["rank"]
    assert (drawn["values"][1], str(drawn["missing"]), page.context["loads"][0]["over_ranks"]) == (
        [3, 1],
        "rank 2",
        1.5,
    )
