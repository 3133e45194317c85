"""Each advisor, through the readers: fired, just short of its threshold, and not checkable."""

import pytest

from reportgen.analysis import advisors
from reportgen.assemble import assemble
from reportgen.digest.reduction import reduce
from reportgen.model.settings import Settings, Thresholds
from reportgen.store.languages import in_english
from tests.readers.captures import KERNEL_HEADER, OUTPUT, STEPS, lane, process, read, record, span, write

START_US = 1_000_000
KINDS = ("small-packets", "byte-alignment", "bandwidth-contention", "retransmission")


def op(transport, size_mb, transit_ms, elapse_ms=None, start_us=START_US):
    made = record(start_us, elapse_ms or transit_ms, **{transport: size_mb})
    made["Communication Bandwidth Info"][transport]["Transit Time(ms)"] = transit_ms
    return made


def files(*ops, **others):
    named = {f"hcom_allReduce__612_{number}_1@612": each for number, each in enumerate(ops)}
    return {"communication.json": {"step3": {"collective": named}}} | others


@pytest.fixture
def advise(tmp_path):
    """Writes each rank's files and reads them back. Gives an advisor's check and its finding, if any."""

    def run(kind, *ranks, **thresholds):
        for rank, contents in enumerate(ranks):
            folder = tmp_path / f"rank{rank}_ascend_pt"
            write(folder, {f"profiler_info_{rank}.json": {"rank_id": rank}})
            write(folder / OUTPUT, {"step_trace_time.csv": STEPS} | contents)
        digests = [reduce(capture) for capture in read(tmp_path)]
        job = assemble(digests, Settings(thresholds=Thresholds(**thresholds)))
        return outcome(advisors.analyse(job), kind)

    return run


def outcome(run, kind):
    [check] = [in_english(check) for check in run.checks if check.kind == kind]
    finding = next((in_english(finding) for finding in run.findings if finding.kind == kind), None)
    assert (check.outcome == "finding") == (finding is not None)
    return check, finding


@pytest.mark.parametrize(
    ("kind", "missing"), list(zip(KINDS, ("sizes", "tasks", "sizes", "transit times"), strict=True))
)
def test_an_advisor_names_the_input_that_it_lacks(advise, kind, missing):
    check, _ = advise(kind, {})
    assert check.outcome == "not-checkable"
    assert missing in check.note


@pytest.mark.parametrize(("transport", "limit_mb"), [("SDMA", 16), ("RDMA", 1)])
@pytest.mark.parametrize(("large", "fires"), [(3, True), (4, False)])
def test_small_packets_must_be_over_a_fifth(advise, transport, limit_mb, large, fires):
    ops = [op(transport, limit_mb - 0.001, 0.25), *[op(transport, limit_mb, 1)] * large]
    check, finding = advise("small-packets", files(*ops))
    assert check.outcome == ("finding" if fires else "clean")
    assert not fires or finding.at_stake_us == 250


def copy_trace(size, link="HCCS"):
    about = {"size(Byte)": size, "transport type": "SDMA", "link type": link}
    events = [
        *(process(7, "Communication"), lane(7, 0, "Group 0 Communication"), lane(7, 1, "Plane 0")),
        span("hcom_allReduce__612_0_1", 7, 0, START_US, 100),
        span("Memcpy", 7, 1, START_US + 10, 30, args=about),
        span("Memcpy", 7, 1, START_US + 50, 10, args=about | {"size(Byte)": 4096}),
    ]
    return {"trace_view.json": events}


def test_a_misaligned_copy_is_found(advise):
    _, finding = advise("byte-alignment", copy_trace(513))
    assert (finding.ranks, finding.at_stake_us) == ((0,), 30)
    assert "75%" in finding.detail
    assert "hcom_allReduce__612_0_1: 513 B" in finding.evidence[-1]


@pytest.mark.parametrize(("size", "link"), [(511, "HCCS"), (512, "HCCS"), (1536, "HCCS"), (513, "ON_CHIP")])
def test_small_aligned_and_local_copies_are_clean(advise, size, link):
    assert advise("byte-alignment", copy_trace(size, link))[0].outcome == "clean"


def test_the_block_size_is_a_setting(advise):
    assert advise("byte-alignment", copy_trace(1536), alignment_bytes=1024)[0].outcome == "finding"


def matmul(start_us):
    return {"kernel_details.csv": f"{KERNEL_HEADER}aclnnMatMul,MatMul,AI_CORE,{start_us},10\n"}


def test_contention_is_measured_against_transfers_that_ran_alone(advise):
    alone = op("SDMA", 14.3, 0.715, start_us=START_US + 5000)
    _, finding = advise("bandwidth-contention", files(op("SDMA", 14.3, 1), alone, **matmul(START_US + 1000)))
    assert finding.at_stake_us == pytest.approx(285)
    assert "alone reached 20 GB/s" in finding.detail


@pytest.mark.parametrize(
    ("size_mb", "matmul_after_us"), [(14.5, 0), (14.3, 1001), (0.9, 0)], ids=["fast", "apart", "tiny"]
)
def test_no_contention(advise, size_mb, matmul_after_us):
    rank = files(op("SDMA", size_mb, 1), **matmul(START_US + matmul_after_us))
    assert advise("bandwidth-contention", rank)[0].outcome == "clean"


def test_contention_needs_kernels(advise):
    check, _ = advise("bandwidth-contention", files(op("SDMA", 2, 1)))
    assert (check.outcome, "kernel" in check.note) == ("not-checkable", True)


def test_retransmission_names_the_rank_over_the_limit(advise):
    _, finding = advise("retransmission", files(op("RDMA", 8, 1, 4100)), files(op("RDMA", 8, 4001, 4100)))
    assert (finding.ranks, finding.at_stake_us, finding.severity) == ((1,), 4_001_000, "high")


@pytest.mark.parametrize(("transit_ms", "peer_ms"), [(4000, 4100), (4001, 3999)], ids=["short", "latecomer"])
def test_no_retransmission(advise, transit_ms, peer_ms):
    peer = op("RDMA", 8, 1, peer_ms, start_us=START_US + (4100 - peer_ms) * 1000)
    assert advise("retransmission", files(peer), files(op("RDMA", 8, transit_ms, 4100)))[0].outcome == "clean"


def test_four_rank_has_harmless_small_packets(built):
    run = built("ascend/four-rank")
    small, alignment, contention, retransmission = (outcome(run, kind) for kind in KINDS)
    assert small[1].severity == "note"
    assert all(figure in small[1].detail for figure in ("29 of 49", "3.26 ms", "372 ms"))
    assert [each[0].outcome for each in (alignment, contention, retransmission)] == [
        "not-checkable",
        "clean",
        "clean",
    ]
    assert "ranks 1, 3" in contention[0].note


@pytest.mark.parametrize(("name", "digits"), [("text-level2", 271), ("db-level2", 865)])
def test_real_captures_have_two_misaligned_operators(built, name, digits):
    run = built(f"ascend/{name}")
    assert [outcome(run, kind)[0].outcome for kind in KINDS] == ["clean", "finding", "clean", "clean"]
    assert set(run.tables["flagged_ops"][["rank", "name", "bytes"]].itertuples(index=False)) == {
        (rank, f"hcom_allReduce__{digits}_{number}_1", 2 * size)
        for rank in (0, 1)
        for number, size in ((0, 1937312), (3, 1162496))
    }
