"""CSV files that went through a spreadsheet, or were cut short."""

import csv
import io
import re

import pandas as pd
import pytest

EXACT = ["rank", "step", "computing_us", "communication_us", "free_us"]


def saved(rows, separator=",", ending="\n", encoding="utf-8"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending).writerows(rows)
    return text.getvalue().encode(encoding)


def in_german(cell, grouping=""):
    if re.fullmatch(r"\d+\.\d+", cell):
        whole, decimals = cell.split(".")
        return f"{int(whole):_},{decimals}".replace("_", grouping)
    return cell


WAYS = {
    "BOM and CRLF": lambda rows: saved(rows, ending="\r\n", encoding="utf-8-sig"),
    "semicolons and decimal commas": lambda rows: saved([map(in_german, row) for row in rows], ";"),
    "title row": lambda rows: saved([["Profile of Monday", *[""] * (len(rows[0]) - 1)], [], *rows]),
    "empty rows": lambda rows: saved([each for row in rows for each in (row, [], [""] * len(row))]),
    "header case": lambda rows: saved([map(str.upper, rows[0]), *rows[1:]]),
    "Chinese Windows": lambda rows: saved([["性能数据"], *rows], ending="\r\n", encoding="gbk"),
    "Unicode text": lambda rows: saved(rows, "\t", "\r\n", "utf-16"),
    "thousands": lambda rows: saved(
        [["sep=", ""], *([in_german(cell, ".") for cell in row] for row in rows)], ";"
    ),
}


def save_again(path, way):
    path.write_bytes(way(list(csv.reader(path.read_text(encoding="utf-8").splitlines()))))


def of_ranks(job, name):
    return sorted(job.rglob(name))


def label(job, path):
    return path.relative_to(job).as_posix()


@pytest.mark.parametrize("ways", [list(WAYS)[:4], list(WAYS)[4:]], ids=", ".join)
def test_csvs_saved_again_give_the_same_result(job, build, clean, ways):
    for steps, way in zip(of_ranks(job, "step_trace_time.csv"), ways, strict=True):
        for path in steps.parent.glob("*.csv"):
            save_again(path, WAYS[way])
    build(job).assert_same_as(clean)


def test_expert_dumps_saved_again_give_their_counts(tmp_path, build):
    ways = [*WAYS.values(), lambda rows: saved([[f"{cell:,}" for cell in map(int, row)] for row in rows])]
    (folder := tmp_path / "dump").mkdir()
    (folder / "model_gen_config.json").write_text('{"num_moe_layers": 2}')
    for rank, way in enumerate(ways):
        (folder / f"decode_{rank}.csv").write_bytes(way([["33430", "661"], ["1269637", "4567"]]))
    outcome = build(folder)
    assert not outcome.warnings
    tokens = outcome.tables["experts"].sort_values(["rank", "layer", "slot"])["tokens"]
    assert tokens.tolist() == [33430, 661, 1269637, 4567] * len(ways)


def test_an_empty_or_cut_off_csv_costs_only_itself(job, build, clean):
    empty, cut = of_ranks(job, "kernel_details.csv")[:2]
    no_steps, no_rows = of_ranks(job, "step_trace_time.csv")[2], of_ranks(job, "memory_record.csv")[3]
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-100])
    no_steps.write_bytes(b"")
    no_rows.write_bytes(no_rows.read_bytes().splitlines()[0])
    outcome = build(job)
    outcome.assert_warns(label(job, empty), "empty")
    outcome.assert_warns(label(job, cut), "cut off", "lost 1 row")
    outcome.assert_warns(label(job, no_steps), "empty")
    outcome.assert_warns(label(job, no_rows), "no rows")
    pd.testing.assert_frame_equal(
        outcome.tables["breakdown"][EXACT], clean.tables["breakdown"][EXACT], atol=0.5
    )


def test_rounded_timestamps_are_named_and_give_way_to_exact_data(job, build, clean):
    def round_stamps(path, rounded):
        path.write_text(re.sub(r"\d{16}\.\d+\t", lambda stamp: rounded(stamp[0]), path.read_text()))

    kernels, memory = of_ranks(job, "kernel_details.csv"), of_ranks(job, "memory_record.csv")[3]
    for path in (kernels[0], memory):
        round_stamps(path, lambda stamp: f"{float(stamp):.5E}")
    round_stamps(kernels[1], lambda stamp: stamp[:9] + "0000000")
    round_stamps(kernels[2], lambda stamp: stamp[:15] + "0")
    (kernels[0].parent / "step_trace_time.csv").unlink()  # which leaves this rank its trace,
    (kernels[1].parent / "trace_view.json").unlink()  # and this one its step file
    outcome = build(job)
    for path in (*kernels[:3], memory):
        outcome.assert_warns(label(job, path), "a spreadsheet rounded")
    pd.testing.assert_frame_equal(
        outcome.tables["breakdown"][EXACT], clean.tables["breakdown"][EXACT], atol=0.5
    )
    assert outcome.summary["run"]["step_time_us"] == pytest.approx(
        clean.summary["run"]["step_time_us"], abs=10
    )
    peaks = [each.tables["memory"].groupby("rank")["allocated_bytes"].max() for each in (outcome, clean)]
    pd.testing.assert_series_equal(*peaks)
