import pytest

from reportgen.model.capture import MEMORY
from tests.captures import analysed, capture, span

GIB = 2.0**30


def with_peaks(peaks, *, platform="gpu", unused=0):
    """A device of 80 GiB, and a step of 100 µs for each peak."""
    records = [
        (step * 100 + at, held) for step, peak in enumerate(peaks) for at, held in ((98, peak), (99, 10))
    ]
    memory = {
        "component": "PTA",
        "time_ns": [at * 1000 for at, _ in records],
        "allocated_bytes": [held * GIB for _, held in records],
        "reserved_bytes": [(held + unused) * GIB for _, held in records],
    }
    steps = [span(step * 100, step * 100 + 100, step=step) for step in range(len(peaks))]
    origin = {"platform": platform, "memory_bytes": int(80 * GIB)}
    return capture(0, steps, marks=steps, origin=origin, memory=MEMORY.table(memory))


@pytest.mark.parametrize("count", [3, 500])
@pytest.mark.parametrize(("steps", "peak", "is_full"), [("0-1", 79, True), ("1-2", 20, False)])
def test_a_step_that_is_left_out_takes_its_peak_with_it(count, steps, peak, is_full):
    run = analysed(with_peaks([79, *[20] * (count - 1)]), steps=steps)
    assert any(finding.kind == "memory-headroom" for finding in run.findings) == is_full
    assert run.tables["memory"]["allocated_bytes"].max() == peak * GIB


@pytest.mark.parametrize(("platform", "device"), [("gpu", "CUDA"), ("ascend", "NPU")])
def test_the_remedy_for_fragmentation_names_the_platforms_variable(platform, device):
    run = analysed(with_peaks([20], platform=platform, unused=40))
    (remedy,) = (each.remedy for each in run.findings if each.kind == "memory-fragmentation")
    assert f"PYTORCH_{device}_ALLOC_CONF=expandable_segments:True" in remedy
