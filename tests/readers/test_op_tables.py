import pandas as pd
import pytest

import reportgen

ROWS = [
    (0, 0, "forward-compute", 0.0, 1.0),
    (0, 0, "forward-send", 1.0, 0.25),
    (2, 1, "forward-recv", 0.0, 1.25),
    (2, 1, "forward-compute", 1.25, 2.0),
]


@pytest.fixture
def build(tmp_path):
    def run(rows=ROWS, meta="dp_size: 1\npp_size: 2\ntp_size: 2\n", without=()):
        table = pd.DataFrame(rows, columns=["rank", "stage", "optype", "start_ts", "duration"])
        table = table.assign(dp_rank=0, step=4, seq_id=0, mc=0).drop(columns=list(without))
        table.to_parquet(tmp_path / "trace-job.parquet")
        if meta:
            (tmp_path / "meta-job.yaml").write_text(meta)
        return reportgen.build(tmp_path, tmp_path / "report")

    return run


def test_one_rank_stands_for_its_block_and_sends_pair_up(build):
    run = build()
    assert (run.info.ranks, run.info.missing_ranks, run.info.step_time_us) == ((0, 2), (), 3.25e6)
    assert run.tables["comm_ops"]["waited_us"].tolist() == [0, 1e6]
    assert not run.warnings


def test_an_unknown_operation_costs_its_row(build):
    (warning,) = build([*ROWS, (0, 0, "checkpoint", 2.0, 1.0)]).warnings
    assert warning.message == "lost 1 row of an unknown optype, such as checkpoint"


def test_an_impossible_time_costs_its_row(build):
    (warning,) = build([*ROWS, (0, 0, "optimizer", float("inf"), 1.0)]).warnings
    assert warning.message == "lost 1 row with a missing or impossible value, such as optimizer"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"meta": ""}, "meta-job.yaml"),
        ({"meta": "dp_size: 1"}, "pp_size"),
        ({"without": ["stage"]}, "column stage"),
    ],
)
def test_what_is_lacking_is_named(build, damage, cause):
    with pytest.raises(reportgen.ReportgenError, match=cause):
        build(**damage)
