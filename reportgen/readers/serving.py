"""The steps of vLLM and SGLang, from the annotations that mark each."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.arrays import Rows
from reportgen.model.capture import IDLE_PHASE, SERVING_STEPS, STEP_MARKS, STEP_SUMMARY, Capture, steps_of

VLLM = re.compile(
    r"execute_(?:\d+_)?context_(?P<prefills>\d{1,9})\((?:sq)?(?P<prompt>\d{1,12}).*?\)"
    r"_generation_(?P<decodes>\d{1,9})\((?:sq)?(?P<generated>\d{1,12})"
)
SGLANG = re.compile(
    r"step\[(?P<mode>[A-Z][A-Z0-9_]*) bs=(?P<requests>\d{1,9})(?: toks=(?P<tokens>\d{1,12}))?"
)
VERIFYING = ("VERIFY", "TARGET_VERIFY")
PHASES = {"EXTEND": "prefill", "SPLIT_PREFILL": "prefill"} | dict.fromkeys(VERIFYING, "decode")
"""The phase of any other mode of SGLang is its own name, in lower case."""


class Batch(NamedTuple):
    phase: str
    requests: int
    tokens: int | None
    mode: str = ""  # SGLang's
    decode_tokens: int | None = None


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
    owners = step_owners(np.array([batches[name].mode for name in marks["name"]]))
    bounds = marks.groupby(owners).agg({"start_ns": "min", "end_ns": "max"})
    marks = bounds.assign(name=marks["name"].to_numpy()[bounds.index])
    if len(capture.step_marks) > len(marks):
        return capture
    is_same = len(capture.step_marks) == len(marks)
    steps = steps_of(capture.step_marks) if is_same else np.arange(len(marks))
    serving = SERVING_STEPS.table(pd.DataFrame([batches[name] for name in marks["name"]]).assign(step=steps))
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


def step_owners(modes: NDArray[np.str_]) -> Rows:
    """For each forward pass, the place of the pass that stands for its step.

    In speculative decoding the draft model proposes tokens, the target model verifies them, and the draft
    model catches up with those accepted. It also catches up after a prefill. Its passes are no steps.
    """
    places, verifies = np.arange(len(modes)), np.isin(modes, VERIFYING)
    later = np.flatnonzero(verifies)[1:]
    if len(later) and (modes[later - 1] == "DECODE").all():
        # Older releases mark the draft model's proposals as plain decoding.
        modes = np.where(modes == "DECODE", "DRAFT", modes)
    mains = np.flatnonzero(~np.char.startswith(modes, "DRAFT"))
    if not len(mains):
        return places
    starts = mains - verifies[mains] * _proposals(modes == "DRAFT", np.flatnonzero(verifies))
    return mains[np.maximum(np.searchsorted(starts, places, side="right") - 1, 0)]


def _proposals(drafts: NDArray[np.bool_], verifications: Rows) -> int:
    """How many of the draft passes before a verification are of its step.

    Catching up may be marked as `DRAFT` too. The capture's ends tell the two apart, since it starts and stops
    between steps.
    """
    if not len(verifications):
        return 0
    others = np.concatenate([[-1], np.flatnonzero(~drafts), [len(drafts)]])
    runs, at = np.diff(others) - 1, np.searchsorted(others, verifications)
    before, after_last = runs[at - 1], runs[at[-1]]
    if len(verifications) > 1 and others[at[-1] + 1] == len(drafts):
        return max(int(min(before.min(), before[-1] - after_last)), 0)
    return int(before.min())


def _batch(name: str) -> Batch | None:
    if mark := VLLM.match(name):
        prefills, prompt, decodes, generated = map(int, mark.groups())
        phase = "mixed" if prefills and decodes else "prefill" if prefills else "decode"
        return (
            Batch(phase, prefills + decodes, prompt + generated, decode_tokens=generated)
            if prefills + decodes
            else None
        )
    if mark := SGLANG.match(name):
        mode, requests = mark["mode"], int(mark["requests"])
        phase = "decode" if mode.startswith("DRAFT") else PHASES.get(mode, mode.lower())
        tokens = int(mark["tokens"]) if mark["tokens"] else requests if mode == "DECODE" else None
        return Batch(phase if requests else IDLE_PHASE, requests, tokens, mode)
    return None
