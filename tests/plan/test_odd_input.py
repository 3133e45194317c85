"""Whatever a capture holds, its program is made without a fault and gives sound figures."""

import random

import msgspec
import numpy as np
import pytest

from reportgen.model import capture as model
from tests.captures import analysed, capture, span, table

CALLS = [
    ("cudaLaunchKernel", "runtime", None),
    ("cudaStreamSynchronize", "runtime", "sync"),
    ("cudaMemcpyAsync", "runtime", "copy"),
    ("cudaFree", "runtime", "allocation"),
    ("aten::mm", "op", None),
    ("aten::item", "op", "sync"),
    ("enumerate(DataLoader)", "annotation", "data-loading"),
    ("Optimizer.step#Adam.step", "annotation", "optimizer"),
]


def odd_capture(dice, rank, platform):
    """Each table may be empty, and spans may have no length, overlap, or end before their launch."""

    def spans(**columns):
        starts = sorted(dice.randrange(1000, 30_000, 500) for _ in range(dice.choice([0, 1, 3, 12, 12])))
        return [span(start, start + dice.choice([0, 1, 500, 9000]), **columns) for start in starts]

    def launched(rows):
        lead = dice.choice([None, -20, 5, 900])
        return [
            row if lead is None else row | {"launch": row["start"] - lead, "launch_thread": 1} for row in rows
        ]

    kernels, copies = launched(spans(name="sgemm")), launched(spans(name="copy", direction="to-device"))
    calls = [
        row | dict(zip(("name", "kind", "activity"), dice.choice(CALLS), strict=True)) for row in spans()
    ]
    return capture(
        rank,
        kernels,
        launched(spans()),
        [row | {"step": step} for step, row in enumerate(spans()[:4])],
        calls,
        {"platform": platform},
        copies=table(model.COPIES, copies, is_pageable=True),
    )


@pytest.mark.parametrize("seed", range(10))
def test_odd_captures_give_a_sound_plan_or_none(seed):
    dice = random.Random(seed)
    platform = dice.choice(["gpu", "gpu", "ascend", "cpu"])
    run = analysed(*(odd_capture(dice, rank, platform) for rank in range(dice.choice([1, 1, 2]))))
    assert not [str(each.message) for each in run.warnings if "could not be replayed" in str(each.message)]
    figures = [(each.saving_us, each.step_time_us, each.unprofiled_step_time_us or 0) for each in run.plan]
    assert np.isfinite(figures).all() and (np.array(figures) >= 0).all()
    # NumPy's scalars cannot be written to summary.json.
    msgspec.json.encode([figures, [each.ranks for each in run.plan], run.info.unprofiled_step_time_us])
