"""Where time is said to go: the phase of an operator, and the words for a place."""

from reportgen.analysis.diagnosis.idle_words import places
from reportgen.digest.passes import passes_of
from reportgen.digest.steps import assign_steps
from reportgen.model.capture import AUTOGRAD_LINKS, FRAMES
from tests.captures import analysed, assembled, capture, span, table


def test_all_that_runs_on_autograds_thread_is_backward():
    ops = [(1, "aten::mm", 0), (2, "MmBackward0", 100), (2, "aten::add_", 200)]
    link = {"forward_thread": 1, "forward_start_ns": 0, "forward_end_ns": 10_000}
    link |= {"backward_thread": 2, "backward_start_ns": 100_000, "backward_end_ns": 110_000}
    rank = capture(
        kernels=[span(at + 10, at + 60, launch=at + 1, launch_thread=thread) for thread, _, at in ops],
        host_ops=[span(at, at + 10, name=name, thread=thread) for thread, name, at in ops],
        autograd_links=AUTOGRAD_LINKS.from_rows([link]),
    )
    nest = analysed(rank).tables["nest"].query("device_us > 0")
    assert set(nest["path"]) == {"forward/aten::mm", "backward/aten::mm", "backward/aten::add_"}


def test_a_frame_inside_an_annotation_is_not_said_to_be_around_it():
    rank = capture(
        kernels=[span(at + 1, at + 10, launch=at, launch_thread=1, step=1) for at in (0, 1010)],
        host_ops=[span(10, 1010, name="next_batch", kind="annotation", activity="data-loading")],
        frames=table(FRAMES, [span(10, 1010, name="data.py(5): decode", kind="frame", thread=1)]),
    )
    (sentence,) = places(assembled(rank), ["data-loading"], [0], [1])
    assert str(sentence).endswith("per step in next_batch (code: data.py(5): decode).")


def test_a_step_that_is_left_out_is_not_denied_to_have_been_captured():
    steps = [span(step * 100, step * 100 + 100, step=step) for step in (1, 2)]
    run = analysed(capture(kernels=steps, marks=steps), steps="2")
    assert any("fewer than two steps can be compared" in repr(check) for check in run.checks)


def test_on_a_cpu_a_pass_begins_with_the_operator_around_its_first_link():
    link = {"forward_thread": 1, "forward_start_ns": 5000, "forward_end_ns": 50_000}
    link |= {"backward_thread": 1, "backward_start_ns": 100_000, "backward_end_ns": 150_000}
    rank = capture(
        kernels=[span(start, end, launch=start, step=1) for start, end in ((0, 30), (30, 50), (100, 150))],
        ops=[span(60, 70, kind="send", step=1)],
        origin={"platform": "cpu"},
        autograd_links=AUTOGRAD_LINKS.from_rows([link]),
    )
    passes = passes_of(assign_steps(rank))
    assert (list(passes["start_ns"]), list(passes["end_ns"])) == ([0, 100_000], [50_000, 150_000])
