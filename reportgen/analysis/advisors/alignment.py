"""Copies between devices whose size is no multiple of the SDMA engine's block."""

from reportgen import units
from reportgen.analysis.advisors.advice import Advice, Question
from reportgen.analysis.communication.bandwidth import with_ops
from reportgen.model import kinds
from reportgen.model.job import Job
from reportgen.model.tables import digested

QUESTION = Question(
    kind=kinds.BYTE_ALIGNMENT,
    needs="communication tasks (trace_view.json or the profiler's database, at level 1 or above)",
    remedy="Pad the buffers that these operators send, so that each member's part fills whole blocks.",
)


def advise(job: Job) -> Advice:
    block, tasks = job.settings.thresholds.alignment_bytes, job[digested.COPIES]
    if tasks.empty:
        return QUESTION.not_checkable(job)
    covered, sent = tasks["rank"].unique(), tasks[tasks["bytes"] > 0]
    ragged = sent[(sent["divisor_bytes"] < block) & (sent["ceiling_bytes"] > block)]
    if ragged.empty:
        return QUESTION.clean(job, covered)
    ops = ragged.groupby(["rank", "step", "op"], as_index=False)[["bytes", "transit_ns"]].sum()
    sizes = ragged.groupby("example_bytes")["transit_ns"].sum().nlargest(5).index
    share = ragged["transit_ns"].sum() / max(sent["transit_ns"].sum(), 1)
    return QUESTION.found(
        job,
        covered,
        with_ops(job, ops, "name").assign(transport="SDMA", at_stake_ns=ops["transit_ns"]),
        title=f"Some SDMA copies are not aligned to {block} bytes",
        detail=f"{units.counted(ragged['count'].sum(), 'misaligned task')} in "
        f"{units.counted(len(ops), 'operator')}: {units.percent(share)} of all SDMA copy time.",
        evidence=[f"Misaligned sizes include {', '.join(f'{size:,} B' for size in sizes)}."],
    )
