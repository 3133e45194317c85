import pytest

from reportgen.errors import ReportgenError
from reportgen.simulate import (
    HeavyStage,
    HostStall,
    Job,
    SlowCompute,
    SlowHost,
    SlowLink,
    UnevenWork,
    parse_fault,
)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("slow-compute:rank=37,factor=1.3", SlowCompute(37, 1.3)),
        ("slow-compute: rank=1, factor=2, kernel=MatMul, steps=1+3", SlowCompute(1, 2, "MatMul", (1, 3))),
        ("host-stall:rank=2,duration_us=5e3", HostStall(2, 5000)),
        ("slow-link:src=0,dst=1,factor=4", SlowLink(0, 1, 4)),
        ("heavy-stage:stage=3,factor=1.2", HeavyStage(3, 1.2)),
        ("uneven-work:spread=0.2", UnevenWork(0.2)),
        ("slow-host:host=1,factor=1.1", SlowHost(1, 1.1)),
    ],
)
def test_faults_are_read_from_text(text, fault):
    assert parse_fault(text) == fault


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("slow", "Choose from slow-compute, host-stall"),
        ("slow-link:src=0", "needs dst and factor"),
        ("slow-host:rank=1", "It takes host, factor"),
        ("slow-host:host=1.5,factor=2", "must be a whole number"),
        ("slow-host:host=1,host=2", "host twice"),
    ],
)
def test_a_misspelt_fault_is_explained(text, message):
    with pytest.raises(ReportgenError, match=message):
        parse_fault(text)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tp": 0}, "tp must be"),
        ({"steps": 1.5}, "steps must be"),
        ({"seed": -1}, "seed must be"),
        ({"noise": float("nan")}, "noise must be"),
        ({"form": "csv"}, "one of text, db"),
        ({"missing_ranks": (8,)}, "from 0 to 7"),
        ({"missing_ranks": tuple(range(8))}, "Every rank"),
        ({"faults": (SlowCompute(8, 2),)}, "from 0 to 7"),
        ({"faults": (SlowCompute(0, 2, steps=(3,)),)}, "from 1 to 2"),
        ({"faults": (HeavyStage(0, 0.5),)}, "factor must be"),
        ({"faults": (SlowHost(1, 2),)}, "slow host"),
        ({"faults": (UnevenWork(0.1),), "dp": 1}, "at least 2"),
    ],
)
def test_an_impossible_job_is_refused(options, message):
    with pytest.raises(ReportgenError, match=message):
        Job(**options)
