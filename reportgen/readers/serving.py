"""The steps of vLLM and SGLang, from the annotations that mark each."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from reportgen.model.capture import SERVING_STEPS, STEP_MARKS, STEP_SUMMARY, Capture, steps_of

VLLM = re.compile(
    r"execute_(?:\d+_)?context_(?P<prefills>\d{1,9})\((?:sq)?(?P<prompt>\d{1,12}).*?\)"
    r"_generation_(?P<decodes>\d{1,9})\((?:sq)?(?P<generated>\d{1,12})"
)
SGLANG = re.compile(r"step\[(?P<mode>[A-Z_]+) bs=(?P<requests>\d{1,9})(?: toks=(?P<tokens>\d{1,12}))?")
MODES = {"EXTEND": "prefill", "SPLIT_PREFILL": "prefill", "MIXED": "mixed"}


def with_serving_steps(capture: Capture) -> Capture:
    """The engine's steps take the place of the profiler's, unless those are as many."""
    ops = capture.host_ops
    names = ops["name"].cat.categories if len(ops) else ()
    batches = {
        name: batch for name in names if name.startswith(("execute_", "step[")) and (batch := _batch(name))
    }
    if not batches:
        return capture
    marks = ops[ops["name"].isin(batches)].sort_values(["start_ns", "end_ns"], ascending=[True, False])
    # Both forms may mark one step, one inside the other.
    marks = marks[marks["start_ns"] >= marks["end_ns"].cummax().shift(fill_value=0)]
    if len(capture.step_marks) > len(marks):
        return capture
    is_same = len(capture.step_marks) == len(marks)
    steps = steps_of(capture.step_marks) if is_same else np.arange(len(marks))
    serving = SERVING_STEPS.from_rows(
        [{"step": step, **batches[name]} for step, name in zip(steps, marks["name"], strict=True)]
    )
    capture = replace(capture, host_ops=ops[~ops["name"].isin(batches)].reset_index(drop=True))
    if is_same:
        return replace(capture, serving_steps=serving)
    kernels, comm_ops = (
        each.assign(step=pd.array([None] * len(each), "Int64"))
        for each in (capture.kernels, capture.comm_ops)
    )
    return replace(
        capture,
        serving_steps=serving,
        step_marks=STEP_MARKS.table(marks.assign(step=steps)),
        step_summary=STEP_SUMMARY.empty(),
        kernels=kernels,
        comm_ops=comm_ops,
    )


def _batch(name: str) -> dict[str, object] | None:
    if mark := VLLM.match(name):
        prefills, prompt, decodes, generated = map(int, mark.groups())
        phase = "mixed" if prefills and decodes else "prefill" if prefills else "decode"
        return (
            {"phase": phase, "requests": prefills + decodes, "tokens": prompt + generated}
            if prefills + decodes
            else None
        )
    if mark := SGLANG.match(name):
        tokens = mark["tokens"] or (mark["requests"] if mark["mode"] == "DECODE" else None)
        return {
            "phase": MODES.get(mark["mode"], "decode"),
            "requests": int(mark["requests"]),
            "tokens": tokens and int(tokens),
        }
    return None
