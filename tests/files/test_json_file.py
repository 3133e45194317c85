from typing import Any

import pytest

from reportgen.errors import ReportgenError
from reportgen.files.json_file import head, read_json, read_members

DEEP = b'{"a":' * 5000 + b"1" + b"}" * 5000


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "a.json").write_bytes(data)
        return tmp_path / "a.json"

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_encoding_of_json_is_read(saved, encoding):
    assert read_json(saved('["算子"]'.encode(encoding)), list[str]) == ["算子"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n", "it is empty"),
        (b'{"a": [1', "it is cut off"),
        (b'{"a": NaN}', "not valid JSON at byte 6"),
        (b'{"a": "\xff"}', "not UTF-8"),
        (b"[1]", "not laid out as expected"),
        pytest.param(DEEP, "nested too deeply", id="deep"),
    ],
)
def test_a_refusal_names_the_cause(saved, data, cause):
    with pytest.raises(ReportgenError, match=cause):
        read_json(saved(data), dict[str, Any])


def test_a_file_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr("reportgen.files.json_file.LARGEST_JSON_BYTES", 1024)
    with pytest.raises(ReportgenError, match="2 KiB, past the limit of 1 KiB"):
        read_json(saved(b" " * 2048), Any)


@pytest.mark.parametrize(
    "value", [rb'"C:\logs\"', b'"a "b", c"', b'"open', b'"\xff"', b"NaN", b"1\x002", rb'"\ud800"']
)
def test_a_bad_value_costs_only_itself(saved, value):
    warnings = []
    path = saved(b'{"in": [{"a": 1, "bad": %s, "b": [2]}, {"c": 3}], "rank": 4}' % value)
    assert read_members(path, Any, warnings.append) == {"in": [{"a": 1, "b": [2]}, {"c": 3}], "rank": 4}
    assert len(warnings) == 1


def test_a_number_that_is_cut_off_is_not_taken_for_a_smaller_one(saved):
    assert read_members(saved(b'{"a": 1, "rank": 12'), Any, lambda _: None) == {"a": 1}


def test_a_byte_order_mark_behind_zeros_is_no_crash(saved):
    assert head(saved(bytes(18) + "[1]".encode("utf-32"))) == b"[1]"
