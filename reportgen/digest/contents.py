"""What a rank recorded, so that it is not judged by what it failed to record."""

import numpy as np
import pandas as pd

from reportgen.digest.steps import SteppedCapture
from reportgen.model.capture import Capture, spans_of, steps_of
from reportgen.model.tables import digested


def events(capture: Capture) -> pd.DataFrame:
    kernels, ops, summaries = map(steps_of, (capture.kernels, capture.comm_ops, capture.step_summary))
    steps = np.unique(np.concatenate([kernels, ops, summaries]))
    no_launch = capture.kernels["launch_ns"].isna().to_numpy()
    unlaunched = np.append(kernels[no_launch], ops[capture.comm_ops["launch_ns"].isna()])
    counts = {"step": steps, "summarised": np.isin(steps, summaries)} | {
        name: np.bincount(np.searchsorted(steps, own), minlength=len(steps))
        for name, own in (("kernels", kernels), ("ops", ops), ("unlaunched", unlaunched))
    }
    starts, ends = spans_of(capture.kernels)
    unlaunched_ns = np.bincount(np.searchsorted(steps, kernels), (ends - starts) * no_launch, len(steps))
    return digested.EVENTS.table(counts | {"unlaunched_us": unlaunched_ns / 1e3})


def contents(capture: SteppedCapture) -> pd.DataFrame:
    held = {
        "kernels": len(capture.kernels),
        "shapes": capture.kernels["input_shapes"].count(),
        "ops": len(capture.comm_ops),
        "transfers": len(capture.transfers),
        "links": len(capture.links),
        "host": len(capture.host_ops),
        "stacks": (capture.frames["kind"] != "pause").any() if len(capture.frames) else False,
        "summary": len(capture.step_summary),
        "memory": len(capture.memory),
        "groups": any(group.ranks for group in capture.groups),
        digested.DAMAGE: capture.has_gaps or any(each.loss == "events" for each in capture.remarks),
        digested.BACKWARD: len(capture.autograd_links)
        or _names_backward(capture.kernels)
        or _names_backward(capture.host_ops),
    }
    return digested.CONTENTS.table({"content": [name for name, amount in held.items() if amount]})


def _names_backward(table: pd.DataFrame) -> bool:
    return bool(pd.Categorical(table["name"]).categories.str.contains("(?i)backward|bwd|grad").any())
