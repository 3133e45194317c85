import pytest

from reportgen.errors import ReportgenError
from reportgen.readers.csv_table import Column, read_csv

COLUMNS = {
    "name": Column("text", ("Name", "Op Name"), required=True),
    "start_ns": Column("instant", ("Start Time(us)",), required=True),
    "duration_ns": Column("duration", ("Duration(us)",)),
    "step": Column("integer", ("Step Id",)),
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
    return read_csv(path, COLUMNS, warnings.append).to_pylist(), warnings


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


def test_timestamps_that_a_spreadsheet_rounded_are_reported(tmp_path):
    rows, (warning,) = parse(tmp_path, HEADER + "a,1.69512E+15,1\n")
    assert rows[0]["start_ns"] == 1695120000000000000
    assert "1.69512E+15" in warning


def test_a_missing_column_is_named(tmp_path):
    with pytest.raises(ReportgenError, match=r"no column Start Time\(us\)"):
        parse(tmp_path, "Name,Start Time(ms)\na,1\n")


def test_a_header_alone_is_an_empty_table(tmp_path):
    assert parse(tmp_path, HEADER.strip()) == ([], [])
