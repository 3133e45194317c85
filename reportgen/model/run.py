"""The result of a build: all that pages, comparisons and the portal may read."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self

import msgspec
import pandas as pd
from msgspec import Struct

from reportgen import units
from reportgen.layout import Layout, Resolution
from reportgen.messages import NOTHING, Message, say
from reportgen.model.capture import UNMARKED_STEP, Notice, Origin, Platform
from reportgen.model.change import Change
from reportgen.model.settings import Thresholds
from reportgen.model.source import JobOrigin
from reportgen.model.steps import counted, rows_within, standings
from reportgen.model.tables import results
from reportgen.model.tables.table import Table, Tables

Severity = Literal["high", "medium", "note"]
Outcome = Literal["finding", "clean", "not-checkable"]
GainType = Literal["estimate", "bound", "cost"]
"""What a fix would save; the most that it could; or what the fault costs, of which a fix saves a part."""
Nature = Literal["specific", "general", "doubt"]
"""Something to fix leads. A general cost, which every job pays to some degree, follows, as does a doubt."""
LARGER_BATCH = "larger-batch"
"""The action that changes the samples in a step."""


class Instance(Struct, frozen=True):
    """One occurrence of something, as a stretch of a rank's time on the job-wide axis."""

    rank: int
    step: int
    start_us: float
    end_us: float
    collective: int | None = None


class Finding(Struct, frozen=True, kw_only=True):
    kind: str
    severity: Severity
    ranks: tuple[int, ...] = ()
    cause: str | None = None
    idle_cause: str | None = None  # of a rank or a step that stalls: what its idle time goes to
    saving_us: float | None = None  # per step
    at_stake_us: float | None = None  # per step, where no saving can be estimated
    gain_type: GainType | None = None  # what either of those is; null with no figure
    action: str | None = None  # the one that addresses it
    nature: Nature = "specific"
    is_located: bool = False  # it says which ranks, stage or link the others wait for, or that it is none
    title: Message  # one short sentence: what, and where
    detail: Message = NOTHING  # how much
    evidence: tuple[Message, ...] = ()
    remedy: Message = NOTHING
    fix: Message = NOTHING  # the remedy in a few words
    link: str  # the view that shows it: "#timeline?rank=2"
    instance: Instance | None = None  # for the timeline to open on

    @property
    def worth_us(self) -> float:
        return self.saving_us or self.at_stake_us or 0.0

    def worth(self) -> str:
        """`worth_message` in English, for programs."""
        return self.worth_message().english

    def worth_message(self) -> Message:
        """What the finding is worth in each step, in a few words."""
        time = units.duration(self.worth_us)
        if self.saving_us is None:
            return say("{time} at stake", time=time) if self.at_stake_us else NOTHING
        if self.gain_type == "bound":
            return say("saves at most {time}", time=time)
        return say("costs {time}", time=time) if self.gain_type == "cost" else say("saves {time}", time=time)


class PlannedAction(Struct, frozen=True, kw_only=True):
    """One entry of the plan. Times are scaled to today's samples in a step."""

    action: str
    setting: str | None = None
    ranks: tuple[int, ...] = ()
    title: Message  # the change, as an order
    problem: Message = NOTHING
    evidence: Message = NOTHING
    snippet: str = ""
    caution: Message = NOTHING
    gain_type: GainType = "estimate"
    saving_us: float  # what it adds to the actions before it
    step_time_us: float  # after it and all before it
    unprofiled_step_time_us: float | None = None
    link: str = "#verdict"


class Verdict(Struct, frozen=True):
    """The answer in two or three sentences."""

    title: Message = NOTHING
    detail: Message = NOTHING
    link: str = "#inputs"


class Check(Struct, frozen=True, kw_only=True):
    """A question that was asked of the job, and how it ended."""

    kind: str  # that of the findings it can give
    subject: Message  # "small packets"
    outcome: Outcome
    note: Message = NOTHING  # the input that is missing, or the ranks that the check could not cover


def grade(time_us: float | None, step_time_us: float | None, thresholds: Thresholds) -> Severity:
    """How much it matters to save or lose this time in every step."""
    share = time_us / step_time_us if time_us and step_time_us else 0
    return (
        "high" if share >= thresholds.high_share else "medium" if share >= thresholds.medium_share else "note"
    )


@dataclass(frozen=True)
class Plan:
    actions: tuple[PlannedAction, ...] = ()
    note: Message = NOTHING
    misfits: bool = False  # the ranks' replays miss their captures, so a change inside one may go unseen
    unprofiled_step_time_us: float | None = None


@dataclass(frozen=True, kw_only=True)
class Result:
    """What one analysis adds to the Run."""

    tables: Tables = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    checks: tuple[Check, ...] = ()
    warnings: tuple[Notice, ...] = ()
    plan: Plan | None = None
    facts: dict[str, Any] = field(default_factory=dict)  # fields of the RunInfo


class Throughput(Struct, frozen=True, kw_only=True):
    """Of the average step in one phase of a serving engine."""

    tokens: float
    tokens_per_second: float
    decode_tokens: float | None = None  # of a mixed step; the rest are prefilled


class RunInfo(Struct, frozen=True, kw_only=True):
    name: str
    tags: dict[str, str] = {}
    ranks: tuple[int, ...] = ()
    missing_ranks: tuple[int, ...] = ()
    world_size: int = 0
    steps: tuple[int, ...] = ()
    set_aside_steps: tuple[int, ...] = ()  # false or partial steps, which count in no phase
    phase: str | None = None  # of a serving engine: the one that the steps and their times cover
    step_time_us: float | None = None
    step_times_us: tuple[float, ...] = ()  # of each step whose time is known
    unprofiled_step_time_us: float | None = None  # with no profiler attached
    unprofiled_is_measured: bool = False  # and not estimated
    parts_us: dict[str, float] = {}  # the average rank's step, by column of the breakdown
    micro_batches: int | None = None  # in a step
    layers_by_stage: tuple[int, ...] | None = None  # inferred from how often each stage repeats its kernels
    tokens_per_step: int | None = None  # of the whole job
    tokens_are_inferred: bool = False  # from shapes; if not, the settings or the engine gave them
    throughput: dict[str, Throughput] = {}  # by phase
    mfu: float | None = None
    overlap_share: float | None = None  # of communication
    simulated: bool = False
    platform: Platform = "ascend"
    captured_at: datetime | None = None  # when the job ran, in UTC
    reportgen_version: str = ""  # that of the analysis
    devices: tuple[str, ...] = ()
    versions: dict[str, str] = {}  # of the job's software; several are joined by commas
    tuning: dict[str, str] = {}

    @property
    def step_kind(self) -> str:
        """Only runs that agree in this key can be compared. Portals store it, so no value may change."""
        if self.phase:
            return f"a {self.phase} step of a serving engine"
        return (
            "the whole of a capture with no step marks"
            if self.steps == (UNMARKED_STEP,)
            else "a marked iteration"
        )


class LayoutInfo(Struct, frozen=True, kw_only=True):
    """A layout as it is saved. At the level "undefined" its fields are null."""

    algorithm: str | None = None
    tp: int | None = None
    cp: int | None = None
    dp: int | None = None
    pp: int | None = None
    ep: int | None = None
    moe_tp: int | None = None
    experts: str | None = None
    cp_algo: str | None = None
    ulysses: int | None = None
    window: int | None = None
    tp2d: tuple[int, int] | None = None
    level: str = "undefined"
    alternatives: tuple[str, ...] = ()  # other layouts that fit the recorded groups

    @classmethod
    def of(cls, resolution: Resolution) -> Self:
        settings = resolution.layout.settings() if resolution.layout else {}
        others = [f"{other.describe()} {other.algorithm}" for other in resolution.alternatives]
        return msgspec.convert({**settings, "level": resolution.level, "alternatives": others}, cls)

    def layout(self) -> Layout | None:
        given = {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}
        del given["level"], given["alternatives"]
        return Layout.of(**given) if given else None


class ChangedSetting(Struct, frozen=True):
    name: Message
    old: str | None  # null where the capture does not record it
    new: str | None


class PhaseChange(Change, frozen=True, kw_only=True):
    """The change in one phase of a serving engine."""

    phase: str
    old_us: float
    new_us: float


class Delivery(Struct, frozen=True, kw_only=True):
    """What became of the baseline's plan."""

    made: tuple[PlannedAction, ...]  # as the baseline planned them
    predicted_step_time_us: float  # by the baseline, for that set
    measured_step_time_us: float
    gain_type: GainType = "estimate"  # a bound if any of the set is
    next_action: PlannedAction | None = None  # the first of this run's plan
    detail: Message = NOTHING


class Comparison(Change, frozen=True, kw_only=True):
    """How a run differs from its baseline. The figures are in the tables named `comparison_*`.

    Of a serving engine, it covers the phase that `baseline` names: the one that slowed most, if any did.
    """

    title: Message
    detail: Message  # where the change comes from
    significance: Message  # the change against the noise
    ranks: tuple[int, ...] = ()  # those that the change is traced to
    baseline: RunInfo
    caveats: tuple[Message, ...] = ()
    settings: tuple[ChangedSetting, ...] = ()
    new_findings: tuple[Finding, ...] = ()
    gone_findings: tuple[Finding, ...] = ()
    other_phases: tuple[PhaseChange, ...] = ()  # the rest of those that both runs hold
    baseline_warnings: tuple[Notice, ...] = ()  # those of the run's warnings that are about the baseline
    delivery: Delivery | None = None


class Run(Struct, frozen=True, kw_only=True, eq=False):
    info: RunInfo = msgspec.field(name="run")
    layout: LayoutInfo = LayoutInfo()
    verdict: Verdict = Verdict()
    comparison: Comparison | msgspec.UnsetType = msgspec.UNSET  # unset is false, and is not saved
    plan: tuple[PlannedAction, ...] = ()
    plan_note: Message = NOTHING  # what limits the pricing of changes inside a rank
    findings: tuple[Finding, ...] = ()
    checks: tuple[Check, ...] = ()
    warnings: tuple[Notice, ...] = ()
    inputs: tuple[Origin, ...] = ()
    job_inputs: tuple[JobOrigin, ...] = ()
    skipped: tuple[Notice, ...] = ()
    tables: dict[str, pd.DataFrame] = {}  # only those that have rows

    def __contains__(self, table: Table) -> bool:
        return table.name in self.tables

    def __getitem__(self, table: Table) -> pd.DataFrame:
        """The table, with no rows if the run has none."""
        return self.tables[table.name] if table in self else table.empty()

    def get(self, table: Table) -> pd.DataFrame | None:
        return self.tables.get(table.name)


def within_headline(run: Run) -> Run:
    """The run without the rows of steps that its headline leaves out."""
    return within_steps(run, run.info.steps)


def within_steps(run: Run, steps: Collection[int]) -> Run:
    if set(run[results.BREAKDOWN]["step"].unique().tolist()) <= set(steps):
        return run
    kept = rows_within(run.tables, steps)
    return msgspec.structs.replace(run, tables={name: table for name, table in kept.items() if len(table)})


def phases_of(run: Run) -> dict[int, str]:
    """The phase of each step of a serving engine."""
    steps = run[results.SERVING_STEPS].drop_duplicates("step")
    return dict(zip(steps["step"].tolist(), steps["phase"].tolist(), strict=True))


def in_phase(run: Run, phase: str) -> Run:
    """The run as if its headline covered this phase."""
    steps = counted(standings((), run.info.set_aside_steps, phases_of(run), phase))
    times_us = within_steps(run, steps)[results.BREAKDOWN].groupby("step")["step_time_us"].max().dropna()
    changes = {
        "steps": tuple(sorted(steps)),
        "step_time_us": float(times_us.mean()),
        "step_times_us": tuple(times_us),
    }
    return msgspec.structs.replace(run, info=msgspec.structs.replace(run.info, phase=phase, **changes))
