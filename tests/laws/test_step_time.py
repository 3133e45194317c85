"""Marks do not matter, and no time vanishes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.traces import analysed, event, kernel, launch, mark, write

pytestmark = pytest.mark.usefixtures("findings_only")

LOADER, OPTIMIZER = "enumerate(DataLoader)#_Iter.__next__", "Optimizer.step#Adam.step"
EXTRAS = st.sampled_from(["data-loading", "optimizer", "copy"])
LENGTHS = st.integers(2000, 50_000)


def extra(cause, at, length, link):
    """Work that leaves the device's compute units idle."""
    if cause == "copy":
        copy = event("gpu_memcpy", "Memcpy DtoH", at + 1, length - 1, device=0, correlation=link)
        return [launch(at, link, "cudaMemcpyAsync"), copy]
    return [event("user_annotation", LOADER if cause == "data-loading" else OPTIMIZER, at, length)]


def run_of(folder, kernels, before=None, after=None, steps=1, marked=True):
    events, at = [], 1000
    for step in range(steps):
        began, links = at, iter(range(100 * step + 1, 100 * step + 100))
        if before:
            events += extra(before[0], at, before[1], next(links))
            at += before[1]
        for length, link in zip(kernels, links, strict=False):
            events += [
                event("cpu_op", "aten::mm", at, 5),
                launch(at, link),
                kernel(at + 2, length - 2, link=link),
            ]
            at += length
        if after:
            events += extra(after[0], at, after[1], next(links))
            at += after[1]
        events += [mark(step, began, at - began)] if marked else []
    write(folder / "trace.json", events)
    return analysed(folder, cache=False)


KERNELS = st.lists(st.integers(100, 5000), min_size=1, max_size=5)
ENDS = st.none() | st.tuples(EXTRAS, LENGTHS)


@settings(max_examples=8)
@given(KERNELS, ENDS, ENDS)
def test_marks_do_not_matter(tmp_path_factory, kernels, before, after):
    marked, unmarked = (
        run_of(tmp_path_factory.mktemp("marks"), kernels, before, after, marked=each)
        for each in (True, False)
    )
    assert unmarked.info.step_time_us == pytest.approx(marked.info.step_time_us, rel=0.02)
    first, same = ([(each.kind, each.cause) for each in run.findings[:1]] for run in (marked, unmarked))
    assert first == same


@settings(max_examples=12)
@given(KERNELS, EXTRAS, LENGTHS, st.sampled_from(["before", "after"]), st.integers(1, 3), st.booleans())
def test_no_time_vanishes(tmp_path_factory, kernels, cause, length, where, steps, marked):
    run = run_of(
        tmp_path_factory.mktemp("ends"),
        kernels,
        steps=steps,
        marked=marked or steps > 1,
        **{where: (cause, length)},
    )
    assert run.info.step_time_us == pytest.approx(sum(kernels) + length)
    idle_us = run.tables["idle"].groupby("cause")["idle_us"].sum() / steps
    assert idle_us[cause] == pytest.approx(length, abs=2)


@pytest.mark.parametrize(
    ("name", "step_ms"),
    [("fixes/nonblocking-streams/before", 274), ("jobs/sglang-prefill", 494), ("jobs/qwen-h100", 35)],
)
def test_real_steps_hold_their_own_work_and_no_other(built, name, step_ms):
    assert built(name).info.step_time_us == pytest.approx(step_ms * 1000, rel=0.01)
