"""Simulated training jobs with planted faults, for the demo, tests and benchmarks."""

from reportgen.simulate.captures import write_captures
from reportgen.simulate.engine import Simulation, simulate
from reportgen.simulate.extras import EXTRAS, write_extras
from reportgen.simulate.faults import (
    Fault,
    HeavyStage,
    HostStall,
    SlowCompute,
    SlowHost,
    SlowLink,
    UnevenWork,
    parse_fault,
)
from reportgen.simulate.job import DEMO, Job

__all__ = [
    "DEMO",
    "EXTRAS",
    "Fault",
    "HeavyStage",
    "HostStall",
    "Job",
    "Simulation",
    "SlowCompute",
    "SlowHost",
    "SlowLink",
    "UnevenWork",
    "parse_fault",
    "simulate",
    "write_captures",
    "write_extras",
]
