"""Within one rank, what was not recorded is not evidence."""

import json

import pytest

from reportgen import ReportgenError
from reportgen.readers import chrome_trace
from tests.traces import NCCL, analysed, event, kernel, launch, mark, write

GPU = {"deviceProperties": [{"id": 0, "name": "NVIDIA A100"}]}
START = 10**9


def busy_steps(steps, devices=(0,)):
    """Each step launches ten kernels of 1 ms at once, and waits for them."""
    events = []
    for step in range(steps):
        at = START + step * 10_100
        events += [mark(step, at, 10_100), launch(at + 100, None, "cudaDeviceSynchronize", 9950)]
        for place in range(10):
            link, device = step * 10 + place + 1, devices[place * len(devices) // 10]
            events += [
                launch(at + place * 5, link),
                kernel(at + 10 + place * 1000, 1000, link=link, device=device),
            ]
    return events


def serious(run):
    return [(each.kind, each.cause) for each in run.findings if each.severity != "note"]


@pytest.mark.parametrize("lost", [range(1, 6), range(13, 18), range(8, 13), range(26, 31)])
@pytest.mark.parametrize("timeless", [False, True])
def test_lost_kernels_are_a_warning_and_no_stall(tmp_path, lost, timeless):
    events = busy_steps(3)
    kernels = [each for each in events if each["cat"] == "kernel" and each["args"]["correlation"] in lost]
    rest = [each for each in events if each not in kernels]
    write(tmp_path / "t.json", rest + [each | {"ts": 0} for each in kernels if timeless])
    run = analysed(tmp_path)
    assert (serious(run), run.info.step_time_us) == ([], pytest.approx(10_100))
    assert any(each.loss == "events" and "5 of its launches" in each.message for each in run.warnings)


def test_a_step_whose_mark_was_cut_off_does_not_lengthen_the_one_before(tmp_path):
    events = busy_steps(3)
    write(tmp_path / "t.json", sorted(events, key=lambda each: each["name"] == "ProfilerStep#2"))
    whole = (tmp_path / "t.json").read_text()
    (tmp_path / "t.json").write_text(whole[: whole.index("ProfilerStep#2")])
    assert analysed(tmp_path).info.step_times_us == (10_100, 10_100)


def test_a_lone_step_with_a_hole_is_not_called_healthy(tmp_path):
    write(tmp_path / "t.json", [each for each in busy_steps(1) if each["ts"] != START + 4010])
    run = analysed(tmp_path)
    assert (serious(run), [each.kind for each in run.findings]) == ([], ["lost-events"])
    assert run.verdict.title == run.findings[0].title


def test_a_launch_into_a_graph_that_is_being_captured_loses_nothing(tmp_path):
    names = ["cudaStreamBeginCapture", "cudaLaunchKernel", "cudaStreamEndCapture"]
    calls = [launch(START + 60 + place * 2, 90 + place, name) for place, name in enumerate(names)]
    write(tmp_path / "t.json", busy_steps(1) + calls)
    assert analysed(tmp_path).warnings == ()


@pytest.mark.parametrize("recorded", [[], [kernel(START - 4900, 4890)]])
def test_a_wait_for_work_from_before_the_capture_belongs_to_no_step(tmp_path, recorded):
    wait = launch(START - 4990, None, "cudaStreamSynchronize", 4990)
    write(tmp_path / "t.json", [mark(0, START - 5000, 15_100), wait, *busy_steps(1)[1:], *recorded])
    run = analysed(tmp_path)
    assert (serious(run), run.info.step_time_us) == ([], pytest.approx(10_100))
    assert "before the capture" in run.warnings[0].message


def test_a_slow_first_start_does_not_take_the_loader_out_of_the_step(tmp_path):
    loader = event("user_annotation", "enumerate(DataLoader)#_Iter.__next__", 0, 9000)
    write(tmp_path / "t.json", [mark(0, 0, 11_000), loader, launch(9000, 1), kernel(10_000, 1000, link=1)])
    assert analysed(tmp_path).info.step_time_us == 11_000


def test_devices_that_work_in_turn_are_the_finding(tmp_path):
    write(tmp_path / "t.json", busy_steps(2, devices=(0, 1)))
    run = analysed(tmp_path)
    assert (serious(run), run.findings[0].at_stake_us, run.warnings) == (
        [("devices-in-turn", None)],
        5000,
        (),
    )


def test_kernels_on_a_second_device_do_not_make_the_peer_slow(tmp_path):
    for rank, devices in enumerate([(0,), (1, 2)]):
        write(tmp_path / f"{rank}.json", busy_steps(2, devices), rank, 2)
    assert serious(analysed(tmp_path)) == []


def test_a_stragglers_cause_is_not_lent_to_its_peers(tmp_path):
    for rank in range(4):
        events, late = [], 5000 * (rank == 0)
        for step, at in enumerate(range(0, 40_000, 10_000), 1):
            events += [mark(step, at, 10_000), launch(at + 1000 + late, step)]
            events += [event("user_annotation", "enumerate(DataLoader)#_Iter.__next__", at, late)]
            events += [kernel(at + 1001 + late, 3000, link=step), kernel(at + 4001 + late, 5999 - late, NCCL)]
        write(tmp_path / f"{rank}.json", events, rank, 4)
    found = serious(analysed(tmp_path))
    assert found[0] == ("slow-rank", "host")
    assert ("host-bound", "launch") in found and ("host-bound", "data-loading") not in found


@pytest.mark.parametrize(("header", "on_cpu"), [(GPU, True), ({}, False)])
def test_a_job_on_the_cpu_is_named_so_and_has_no_device(tmp_path, header, on_cpu):
    events = [event("cpu_op", "aten::mm", at, 400) for at in range(0, 5000, 1000)]
    write(tmp_path / "t.json", [*events, launch(4500, 1, "cudaDeviceSynchronize")], header=header)
    run = analysed(tmp_path)
    assert run.verdict.title.startswith("The job ran on the CPU") == on_cpu
    (idle,) = (each for each in run.findings if each.kind == "host-bound")
    assert not any(word in f"{idle.title} {idle.detail} {idle.remedy}" for word in ("device", "launch"))


@pytest.mark.parametrize(("category", "cause"), [("xpu_runtime", "data-loading"), ("new_runtime", "unknown")])
def test_launches_of_other_accelerators_are_read_or_warned_of(tmp_path, category, cause):
    loader = event("user_annotation", "enumerate(DataLoader)#_Iter.__next__", 0, 4000)
    call = event(category, "urEnqueueKernelLaunch", 4000, 1, correlation=1)
    write(tmp_path / "t.json", [mark(0, 0, 9500), loader, call, kernel(4001, 5499, link=1)])
    run = analysed(tmp_path)
    assert (run.findings[0].cause, run.findings[0].saving_us) == (cause, pytest.approx(4000, abs=1))
    assert [category in each.message for each in run.warnings] == [True] * (cause == "unknown")


def test_the_optimizer_is_what_follows_its_closure(tmp_path):
    events = [mark(0, 0, 10_000), event("user_annotation", "Optimizer.step#AdamW.step", 0, 10_000)]
    events += [event("cpu_op", "autograd::engine::evaluate_function: MmBackward0", 4000, 5000)]
    for link, at in enumerate((3000, 8000, 9980), 1):
        events += [launch(at, link), kernel(at + 1, 10, link=link)]
    write(tmp_path / "t.json", events)
    idle_us = analysed(tmp_path).tables["idle"].set_index("cause")["idle_us"]
    assert idle_us["optimizer"] == 990


def test_a_file_that_two_processes_wrote_in_turns_is_refused(tmp_path):
    first, second = (
        json.dumps({"traceEvents": [each | {"pid": pid} for each in busy_steps(9)]}) for pid in (4100, 4101)
    )
    turns = [(first, second)[at // 4096 % 2][at : at + 4096] for at in range(0, len(first), 4096)]
    (tmp_path / "shared.json").write_text("#".join(turns))
    with pytest.raises(
        ReportgenError, match=r"shared\.json: is damaged: several processes wrote their events"
    ):
        analysed(tmp_path)


def test_an_event_just_past_the_limit_is_warned_of(tmp_path, monkeypatch):
    monkeypatch.setattr(chrome_trace, "LONGEST_VALUE_BYTES", 1 << 20)
    write(tmp_path / "t.json", [*busy_steps(1), event("cpu_op", "x" * (9 << 17), START, 1), *busy_steps(2)])
    assert any(
        "has no valid event in the 1" in each.message for each in analysed(tmp_path, cache=False).warnings
    )
