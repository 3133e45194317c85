"""Copies between devices whose size is no multiple of the SDMA engine's block."""

from reportgen import units
from reportgen.analysis.advisors.flagging import TRANSPORTS, flag, rows_in
from reportgen.analysis.communication.bandwidth import with_ops
from reportgen.analysis.rules import Context, Detected, rule
from reportgen.messages import listed, say, say_plural
from reportgen.model.tables import digested

KIND = "byte-alignment"
NEEDS = (
    TRANSPORTS,
    rows_in(
        digested.COPIES,
        say("no communication tasks (trace_view.json or the profiler's database, at level 1 or above)"),
    ),
)


@rule(KIND, say("byte alignment"), needs=NEEDS, gain_type="bound", keeps_small=True)
def byte_alignment(context: Context) -> Detected:
    job = context.job
    block, tasks = job.settings.thresholds.alignment_bytes, job[digested.COPIES]
    sent = tasks[tasks["bytes"] > 0]
    ragged = sent[(sent["divisor_bytes"] < block) & (sent["ceiling_bytes"] > block)]
    if ragged.empty:
        return
    ops = ragged.groupby(["rank", "step", "op"], as_index=False)[["bytes", "transit_ns"]].sum()
    sizes = ragged.groupby("example_bytes")["transit_ns"].sum().nlargest(5).index
    share = ragged["transit_ns"].sum() / max(sent["transit_ns"].sum(), 1)
    yield flag(
        context,
        KIND,
        with_ops(job, ops, "name").assign(transport="SDMA", at_stake_ns=ops["transit_ns"]),
        title=say("Some SDMA copies are not aligned to {size} bytes.", size=block),
        detail=say(
            "Misaligned tasks take {share} of all SDMA copy time: {tasks} in {operators}.",
            share=units.percent(share),
            tasks=say_plural("{count:,} task", "{count:,} tasks", ragged["count"].sum()),
            operators=say_plural("{count:,} operator", "{count:,} operators", len(ops)),
        ),
        evidence=[say("Misaligned sizes include {sizes}.", sizes=listed(f"{size:,} B" for size in sizes))],
        remedy=say("Pad the buffers that these operators send, so that each rank's part fills whole blocks."),
    )
