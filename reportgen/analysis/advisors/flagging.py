"""What the advisors share: their needs, and the operators that they flag."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from reportgen import units
from reportgen.analysis.instances import of_op
from reportgen.analysis.rules import Context, Detection, Need
from reportgen.messages import NOTHING, Message, say, sentences
from reportgen.model.names import name_ranks
from reportgen.model.tables import assembled, digested, results
from reportgen.model.tables.table import Table

EVIDENCE_OPS = 5
TRANSPORTS = Need[Context](
    lambda context: context.job.records.transports,
    say("PyTorch traces do not record what each transport carried"),
)


def rows_in(table: Table, reason: Message) -> Need[Context]:
    """The need for a table. Where only some ranks have rows in it, the check names the others."""

    def scope(context: Context) -> Message:
        left = sorted(set(_ranks(context, assembled.OPS)) - set(_ranks(context, table)))
        return (
            say("not checked on {ranks}: {reason}", ranks=name_ranks(left), reason=reason)
            if left
            else NOTHING
        )

    return Need(lambda context: len(context.job[table]), reason, scope)


def _ranks(context: Context, table: Table) -> Iterable[int]:
    return map(int, context.job[table]["rank"].unique())


def flag(
    context: Context,
    kind: str,
    ops: pd.DataFrame,
    *,
    title: Message,
    detail: Message,
    remedy: Message,
    evidence: Sequence[Message] = (),
) -> Detection:
    """Saves these operators as flagged. Ranks run side by side, so the worst one sets the time at stake."""
    ops = ops.sort_values("at_stake_ns", ascending=False, kind="stable")
    times = {"transit_us": ops["transit_ns"] / 1e3, "at_stake_us": ops["at_stake_ns"] / 1e3}
    flagged = results.FLAGGED_OPS.table(ops.assign(kind=kind, **times))
    earlier = context.tables.get(results.FLAGGED_OPS)
    context.tables[results.FLAGGED_OPS] = pd.concat([earlier, flagged], ignore_index=True)
    by_rank = flagged.groupby("rank")["at_stake_us"].sum()
    by_rank /= context.job[digested.BREAKDOWN]["rank"].value_counts().reindex(by_rank.index, fill_value=1)
    return Detection(
        ranks=by_rank.index.tolist(),
        worth_us=float(by_rank.max()),
        title=title,
        detail=sentences(detail, say("Rank {rank} loses the most time.", rank=by_rank.idxmax())),
        evidence=(*evidence, *map(_describe, flagged.head(EVIDENCE_OPS).to_dict("records"))),
        remedy=remedy,
        link=f"#communication?kind={kind}",
        instance=of_op(context.job, ops["rank"].iloc[0], ops["op"].iloc[0]),
    )


def _describe(op: dict[Any, Any]) -> Message:
    name = say("tasks outside any operator") if pd.isna(op["name"]) else op["name"]
    values = {key: op[key] for key in ("rank", "bytes", "transport")} | {
        "name": name,
        "time": units.duration(op["transit_us"]),
    }
    if not op["transit_us"]:
        return say("Rank {rank}, {name}: {bytes:,} B over {transport} in {time}.", **values)
    rate = op["bytes"] / op["transit_us"] / 1e3
    return say(
        "Rank {rank}, {name}: {bytes:,} B over {transport} in {time}, {rate:.3g} GB/s.", rate=rate, **values
    )
