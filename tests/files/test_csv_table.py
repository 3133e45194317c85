import re

import pytest

from reportgen.errors import ReportgenError
from reportgen.files.csv_table import Column, read_csv

COLUMNS = {
    "name": Column("text", ("Name", "Op Name"), required=True),
    "start_ns": Column("instant", ("Start Time(us)",), required=True),
    "duration_ns": Column("duration", ("Duration(us)",)),
    "step": Column("id", ("Step Id",)),
}
HEADER = "Name,Start Time(us),Duration(us)\n"
CLEAN = HEADER + "矩阵乘法算子,1736412474730135.222\t,1.5\nadd,1736412474730140,N/A\n"
ROWS = [
    {"name": "矩阵乘法算子", "start_ns": 1736412474730135222, "duration_ns": 1500, "step": None},
    {"name": "add", "start_ns": 1736412474730140000, "duration_ns": None, "step": None},
]


def parse(tmp_path, content):
    path, warnings = tmp_path / "table.csv", []
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_csv(path, COLUMNS, warnings.append).to_pylist(), list(map(str, warnings))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("gbk"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\t", "").replace(",", "\t"),
        "Kernels of step 3\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",\n").replace("(us),\n", "(us)\n"),
        CLEAN.replace("(us)\n", "(us),\n"),
        CLEAN.replace("(us)", "\uff08us\uff09"),
        CLEAN.replace("\n", "\n\n,,\n \n"),
        CLEAN.replace(HEADER, "OP NAME , start time (µs),duration(US)\n"),
    ],
)
def test_every_way_of_saving_gives_the_same_exact_table(tmp_path, content):
    assert parse(tmp_path, content) == (ROWS, [])


@pytest.mark.parametrize("row", ["cut,17364", "a,1,2,3", "a,soon,2", "a,,2", "a,1e99,2", '"cut off'])
def test_a_bad_row_costs_that_row_and_names_its_line(tmp_path, row):
    rows, warnings = parse(tmp_path, f"Title\n{CLEAN}\n{row}")
    assert rows == ROWS
    assert warnings
    assert all("line 6" in warning for warning in warnings)


@pytest.mark.parametrize("row", ['"cut,1,2', 'a,1,"2', HEADER.strip(), "Total,,3"])
def test_a_stray_line_costs_none_of_the_rows_after_it(tmp_path, row):
    rows, (warning,) = parse(tmp_path, CLEAN.replace(HEADER, f"{HEADER}{row}\n").replace("add", '"add"'))
    assert rows == ROWS
    assert "line 2" in warning


def test_a_quoted_line_break_stays_in_its_cell_and_later_lines_keep_their_numbers(tmp_path):
    rows, (warning,) = parse(tmp_path, HEADER + '"two\nlines",1,2\nb,soon,2\n')
    assert [row["name"] for row in rows] == ["two\nlines"]
    assert "line 4" in warning


def test_names_are_the_same_however_they_were_encoded(tmp_path):
    filler = "a,1,2\n" * 50
    assert parse(tmp_path, f"{HEADER}{filler}加,1,2\n".encode("gbk"))[0][-1]["name"] == "加"
    assert parse(tmp_path, f"{HEADER}cafe\u0301,1,2\n")[0][0]["name"] == "caf\xe9"


def durations(tmp_path, separator, *cells):
    lines = [HEADER.strip().split(","), *(["a", "1", f'"{cell}"'] for cell in cells)]
    rows, warnings = parse(tmp_path, "".join(separator.join(line) + "\n" for line in lines))
    return [row["duration_ns"] / 1000 for row in rows], warnings


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "cells",
    [
        ("1,234.5", "2,345", "6.789"),
        ("1.234,5", "2.345", "6,789"),
        ("1\xa0234,5", "2 345", "6,789"),
        ("1'234.5", "2'345", "6.789"),
    ],
)
def test_one_clear_number_settles_the_notation_of_its_column(tmp_path, separator, cells):
    assert durations(tmp_path, separator, *cells) == ([1234.5, 2345, 6.789], [])


@pytest.mark.parametrize(("separator", "cell"), [(";", "1.234"), ("\t", "1,234"), (",", "1,234")])
def test_a_mark_that_could_be_either_is_named(tmp_path, separator, cell):
    values, (warning,) = durations(tmp_path, separator, cell)
    assert values == [1.234]
    assert f"{cell!r} in Duration(us)" in warning


def test_a_timestamp_that_kept_its_point_does_not_turn_decimal_commas_into_thousands(tmp_path):
    rows, warnings = parse(tmp_path, HEADER.replace(",", ";") + "a;1736412474730135.222\t;50,621\n")
    assert (rows[0]["duration_ns"], warnings) == (50_621, [])


def test_a_file_that_ends_inside_a_number_says_so(tmp_path):
    _, (warning,) = parse(tmp_path, HEADER + "a,1,206.25\nb,2,20")
    assert "cut off" in warning
    assert "line 3" in warning


@pytest.mark.parametrize("stamp", ["1.69512E+15", "1695115370000000", "1695115370000000.000"])
def test_timestamps_rounded_past_use_refuse_the_file(tmp_path, stamp):
    with pytest.raises(ReportgenError, match=re.escape(f"a spreadsheet rounded ({stamp})")):
        parse(tmp_path, HEADER + f"a,{stamp},1\n" * 2)


def test_timestamps_cut_to_fifteen_digits_are_kept_with_a_warning(tmp_path):
    lines = [f"a,{1695115378713600 + 10 * n},1\n" for n in range(6)]
    rows, (warning,) = parse(tmp_path, HEADER + "".join(lines))
    assert len(rows) == 6
    assert "rounded to 10 µs" in warning
    assert parse(tmp_path, HEADER + "".join(lines[1:3]))[1] == []


def test_a_missing_column_is_named(tmp_path):
    with pytest.raises(ReportgenError, match=r"no column Start Time\(us\)"):
        parse(tmp_path, "Name,Start Time(ms)\na,1\n")


def test_a_header_alone_is_an_empty_table_and_a_warning(tmp_path):
    assert parse(tmp_path, HEADER.strip()) == ([], ["has no rows below its header"])
