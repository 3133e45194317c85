"""A Rank of one step, made row by row. Times are in microseconds, and launches have no latency and no gap."""

import numpy as np

from reportgen.kernels.describe import Described
from reportgen.kernels.work import Work
from reportgen.model.capture import Origin
from reportgen.model.settings import Device
from reportgen.plan.action import edited
from reportgen.plan.actions import ACTIONS
from reportgen.plan.rank import Kernel, Rank, Row
from reportgen.plan.replay import Program, step_times

DEVICE = Device(tflops={"fp32": 160, "fp16": 320}, plain_fp32_tflops=20, tb_per_s=2, pinned_gb_per_s=25)
USUAL = {
    "bytes": np.nan,
    "is_pageable": False,
    "by_graph": False,
    "in_loader": False,
    "in_optimizer": False,
    "anomaly_share": 0.0,
    "recomputed_share": 0.0,
    "chain_of_row": -1,
}


def row(kind, time=0, host=None, **columns):
    """`host` gives the host's work before the row, by kind."""
    return {"kind": kind, "time": time, "host": host or {}, "kernel": None, **USUAL, **columns}


def kernel(time, name="gemm_bf16", family="matmul", host=None, **columns):
    described = Described(family, name, "", Work(), rearranges=False)
    return row(Row.KERNEL, time, host, kernel=Kernel(name, described), **columns)


def wait(kind=Row.WAIT_FOR_RESULT, **columns):
    return row(kind, **columns)


def rank_of(*rows, platform="gpu", framework=None, recorded=None, **others):
    rows = [*rows, row(Row.STEP_END)]
    kinds = np.array([each["kind"] for each in rows], np.int8)
    works = dict.fromkeys(["rest", *(work for each in rows for work in each["host"])])
    host = {work: np.array([each["host"].get(work, 0) for each in rows], float) for work in works}
    kernels = list(dict.fromkeys(each["kernel"] for each in rows if each["kernel"]))
    launches = kinds < Row.WAIT_FOR_RESULT
    program = Program(
        step_starts=np.array([0]),
        runs_once=np.array([False]),
        host=sum(host.values()),
        latency=np.where(launches, 0, -np.inf),
        gap=np.zeros(len(rows)),
        duration=np.array([each["time"] for each in rows], float),
        waits=~launches & (kinds != Row.STEP_END),
    )
    usual = {"device": DEVICE, "has_host": True, "chains": [], "loader_has_workers": False}
    return Rank(
        origin=Origin(path="rank", format="test", platform=platform, framework=framework, recorded=recorded),
        program=program,
        host=host,
        rows=kinds,
        kernels=kernels,
        kernel_of_row=np.array([kernels.index(each["kernel"]) if each["kernel"] else -1 for each in rows]),
        **{name: np.array([each[name] for each in rows]) for name in USUAL},
        **usual | {"optimizer": None, "cpu_operator": None} | others,
    )


def step_with(rank, *edits):
    return step_times(edited(rank, edits)).item()


def step_after(rank, *actions):
    return step_with(rank, *(edit for action in actions for edit in edits_of(rank, action)))


def edits_of(rank, action):
    return list(ACTIONS[action].edits(rank))
