import pytest

from reportgen.readers import discover
from reportgen.simulate import Job, write_captures
from reportgen.simulate.recording import Recording


@pytest.mark.parametrize("form", ["text", "db"])
@pytest.mark.parametrize("detail", ["summary", "kernels", "trace"])
@pytest.mark.parametrize(
    "options",
    [{"tp": 1, "dp": 1, "pp": 1}, {"pp": 1, "overlap": True}, {"tp": 1, "dp": 1, "pp": 3, "plain_p2p": True}],
    ids=["alone", "overlapped", "pipeline"],
)
def test_captures_read_back_whole_and_without_warnings(tmp_path, form, detail, options):
    job = Job(layers=1, microbatches=2, clock_skew_s=1, form=form, detail=detail, **options)
    simulation = write_captures(job, tmp_path)
    discovery = discover([tmp_path])
    captures = [capture for source in discovery.sources for capture in source.read()]
    assert not discovery.warnings
    assert sorted(capture.origin.rank for capture in captures) == list(range(job.world_size))
    for capture in captures:
        truth = Recording(simulation, capture.origin.rank)
        assert not capture.warnings
        assert capture.origin.simulated
        assert len(capture.step_summary) == job.steps
        assert sorted(capture.comm_ops.name) == sorted(run.name for run in truth.communication)
        if detail != "summary":
            assert sorted(capture.kernels.end_ns) == [run.end_ns for run in truth.kernels]
            assert len(capture.memory)
        if detail == "trace":
            assert capture.kernels.launch_ns.notna().all()
            assert len(capture.autograd_links) == 2 * job.steps * job.microbatches
            assert capture.comm_tasks.op.nunique() == len(truth.communication)
