"""Valid tables and settings, damaged at random."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz import tables
from reportgen.errors import ReportgenError
from reportgen.readers.ascend import cluster, csv_files
from reportgen.readers.experts.counter import read_counter
from reportgen.readers.step_trace.exports import read_table


@st.composite
def damaged(draw, data):
    at, lines = draw(st.integers(0, len(data) - 1)), data.splitlines(keepends=True)
    byte = draw(
        st.sampled_from([b'"', b",", b";", b"\n", b"-", b"9", b"e"]) | st.binary(min_size=1, max_size=1)
    )
    line = at % len(lines)
    return draw(
        st.sampled_from(
            [
                data[:at],
                data[:at] + byte + data[at + 1 :],
                data[:at] + byte + data[at:],
                data[:at] + data[at + 1 :],
                b"".join(lines[:line] + lines[line + 1 :]),
                b"".join(lines[: line + 1] + lines[line:]),
            ]
        )
    )


@pytest.mark.parametrize("name", tables.TARGETS)
def test_damage_never_crashes_a_reader(name):
    target, seeds = tables.TARGETS[name]

    @settings(max_examples=10)
    @given(st.sampled_from(seeds()).flatmap(damaged))
    def check(data):
        target(data)

    check()


def kernel_rows(path, warn):
    timeline = csv_files.read_kernels(path, warn)
    return [*timeline.kernels["name"], *timeline.ops]


ROWS = {
    "kernels": (tables.KERNELS, 1, kernel_rows),
    "steps": (tables.STEPS, 1, csv_files.read_steps),
    "memory": (tables.MEMORY, 1, csv_files.read_memory),
    "cluster": (tables.CLUSTER_STEPS.partition("2,stage")[0], 1, cluster.read_csv_steps),
    "iterations": (
        tables.ITERATIONS,
        1,
        lambda *file: [row for own in read_table(*file).values() for row in own],
    ),
    "experts": (
        tables.COUNTER,
        0,
        lambda *file: np.flatnonzero(np.isfinite(read_counter(*file)).all(axis=1)),
    ),
}


@pytest.mark.parametrize("kind", ROWS)
def test_a_line_that_gives_no_row_gives_a_warning(tmp_path, kind):
    text, header_lines, read = ROWS[kind]

    @settings(max_examples=30)
    @given(damaged(text.encode()))
    def check(data):
        (tmp_path / "table.csv").write_bytes(data)
        lines = {line for line in data.splitlines()[header_lines:] if line.strip(b',"\t ')}
        warnings = []
        with suppress(ReportgenError):
            assert len(read(tmp_path / "table.csv", warnings.append)) >= len(lines) or warnings

    check()
