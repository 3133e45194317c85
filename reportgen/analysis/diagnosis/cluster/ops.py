"""The replay's ops with their sizes and their context, and changes to the work between them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from reportgen.analysis.diagnosis.program import Program
from reportgen.analysis.diagnosis.replay import Replay, Scenario
from reportgen.arrays import Floats
from reportgen.model.job import Job
from reportgen.model.tables import assembled, digested

KEYS = ["rank", "op"]


def ops_in_context(job: Job, replay: Replay) -> pd.DataFrame:
    """Where an op records no size, `bytes` is what its transports moved."""
    transfers = job[digested.TRANSFERS]
    moved = transfers[transfers["transport"].isin(("SDMA", "RDMA"))].groupby(KEYS)["bytes"].sum()
    ops = replay.ops.join(job[digested.OP_CONTEXT].drop(columns="step").set_index(KEYS), on=KEYS)
    ops = ops.join(job[assembled.OPS].set_index(KEYS)["name"], on=KEYS).join(moved.rename("moved"), on=KEYS)
    return ops.assign(
        bytes=ops["bytes"].astype(float).fillna(ops["moved"].where(ops["moved"] > 0)),
        in_forward=ops["in_forward"].eq(True),
        exposed_us=ops["stalled_us"].clip(upper=ops["transfer_us"]),
    )


def share_of_work(program: Program, recorded: Scenario, before_ops_us: ArrayLike) -> Floats:
    """For each point: these times, added up over the ops that its step has issued, as a share of the step's work."""
    of_step, at_points = program.points["of_step"].to_numpy(), np.zeros(len(program.points))
    at_points[program.ops["issue"]] = np.nan_to_num(np.asarray(before_ops_us, float))
    done_us = pd.Series(at_points).groupby(of_step).cumsum().to_numpy()
    share: Floats = done_us / recorded.work[program.steps["end"]].clip(min=1)[of_step]
    return share


def with_less_work(program: Program, share: Floats, base: Scenario) -> Scenario:
    """As a share, what is taken away shrinks with the kernels that an earlier action made quicker."""
    totals_us = base.work[program.steps["end"]][program.points["of_step"].to_numpy()]
    return replace(base, work=base.work - share * totals_us)


def with_transfers(kept: Floats, base: Scenario) -> Scenario:
    return replace(base, transfer=base.transfer * kept)
