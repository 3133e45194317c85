"""The three ways in which an advisor can end."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd

from reportgen import units
from reportgen.model.job import Job
from reportgen.model.kinds import Kind
from reportgen.model.names import name_ranks
from reportgen.model.run import Check, Finding, checked, grade
from reportgen.model.tables import assembled, digested, results

EVIDENCE_OPS = 5


@dataclass(frozen=True)
class Advice:
    check: Check
    finding: Finding | None = None
    flagged: pd.DataFrame = field(default_factory=results.FLAGGED_OPS.empty)


@dataclass(frozen=True)
class Question:
    kind: Kind
    needs: str  # the input, as it reads after "no"
    remedy: str

    def not_checkable(self, job: Job, missing: str | None = None) -> Advice:
        note = f"no {missing or self.needs}"
        if not job.records.transports:
            note = "PyTorch traces do not record what each transport carried"
        return Advice(checked(self.kind, "not-checkable", note))

    def clean(self, job: Job, covered: Iterable[int], note: str = "") -> Advice:
        note = "; ".join(filter(None, (note, self._uncovered(job, covered))))
        return Advice(checked(self.kind, "clean", note))

    def found(
        self,
        job: Job,
        covered: Iterable[int],
        ops: pd.DataFrame,
        *,
        title: str,
        detail: str,
        evidence: Iterable[str] = (),
    ) -> Advice:
        """A finding on these operators. Ranks run side by side, so the worst one sets the time at stake."""
        ops = ops.sort_values("at_stake_ns", ascending=False, kind="stable")
        times = {"transit_us": ops["transit_ns"] / 1e3, "at_stake_us": ops["at_stake_ns"] / 1e3}
        flagged = results.FLAGGED_OPS.table(ops.assign(kind=self.kind.name, **times))
        by_rank = flagged.groupby("rank")["at_stake_us"].sum()
        by_rank /= job[digested.BREAKDOWN]["rank"].value_counts().reindex(by_rank.index, fill_value=1)
        at_stake_us = float(by_rank.max())
        finding = Finding(
            kind=self.kind.name,
            severity=grade(at_stake_us, job.step_time_us, job.settings.thresholds),
            ranks=tuple(by_rank.index.tolist()),
            at_stake_us=at_stake_us,
            title=f"{title}.",
            detail=f"{detail} Rank {by_rank.idxmax()} loses up to {units.duration(at_stake_us)} a step.",
            evidence=(*evidence, *_describe(flagged.head(EVIDENCE_OPS))),
            remedy=self.remedy,
            link=f"#communication?kind={self.kind.name}",
        )
        note = self._uncovered(job, covered)
        return Advice(checked(self.kind, "finding", note), finding, flagged)

    def _uncovered(self, job: Job, covered: Iterable[int]) -> str:
        left = sorted(set(job[assembled.OPS]["rank"].unique().tolist()) - set(covered))
        return f"not checked on {name_ranks(left)}: no {self.needs}" if left else ""


def _describe(ops: pd.DataFrame) -> list[str]:
    ops = ops.fillna({"name": "tasks outside any operator"})
    return [
        f"Rank {op['rank']}, {op['name']}: {op['bytes']:,} B over {op['transport']} in "
        f"{units.duration(op['transit_us'])}"
        + (f", {op['bytes'] / op['transit_us'] / 1e3:.3g} GB/s." if op["transit_us"] else ".")
        for op in ops.to_dict("records")
    ]
