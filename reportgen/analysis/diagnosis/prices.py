"""What the ranks' own replays say that actions save, as changes to the replay across ranks."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reportgen.analysis.diagnosis.pipeline.model import Rescheduling
from reportgen.analysis.diagnosis.program import END, Program
from reportgen.analysis.diagnosis.replay import Scenario
from reportgen.arrays import Floats
from reportgen.grouping import Groups
from reportgen.messages import NOTHING, Message
from reportgen.model.job import Job
from reportgen.model.tables import digested
from reportgen.plan.action import Advice, Seen, Setup
from reportgen.plan.actions import ACTIONS

KEYS = ["rank", "step"]
LARGEST_MISFIT = 0.05
"""Of the step. A rank whose replay is further from its capture than this cannot price a change."""
AFFECTED_SHARE = 0.25
"""A rank is named for an action if it saves this share of what the most affected rank does."""

Key = tuple[str, str | None]
"""An action and its setting."""


@dataclass(frozen=True, eq=False)
class Option:
    """An action that applies to this job."""

    action: str
    setting: str | None
    advice: Advice
    link: str
    ranks: tuple[int, ...]
    change: Callable[[Scenario], Scenario] | None = None  # unless the ranks' own replays have priced it
    samples: float = 1  # how many times today's samples a step then takes
    is_advised: bool = True
    left_out: Message = NOTHING  # why it is not advised, where the user should know
    rescheduling: Rescheduling | None = None  # it is priced by running the pipeline's schedule


class Saved(NamedTuple):
    """For each rank and step of the program."""

    own_us: Floats
    computing_us: Floats
    host_us: float = np.nan  # what the usual rank's host still needs in a step, where that is known


def _prefill_tokens(job: Job) -> int:
    steps = job[digested.SERVING_STEPS]
    steps = steps[steps["step"].isin(job.steps) & steps["phase"].isin(("prefill", "mixed"))]
    return int(max(steps["tokens"].dropna(), default=0))


class Prices:
    """Only ranks whose replay fits their capture count, and none does if the usual rank's misses."""

    def __init__(self, job: Job, program: Program) -> None:
        self._program, steps = program, program.steps
        rows = job[digested.PRICES].merge(steps[[*KEYS, "step_time_us"]].assign(at=steps.index))
        recorded = rows[rows["bits"] == 0]
        sums = recorded.dropna(subset="step_time_us").groupby("rank")[["step_us", "step_time_us"]].sum()
        misfits = (sums["step_us"] / sums["step_time_us"] - 1).abs()
        self.misfit = float(misfits.median()) if len(misfits) else np.nan
        ranks = misfits.index[(misfits <= LARGEST_MISFIT) & (self.misfit <= LARGEST_MISFIT)]
        self.has_hosts = bool(recorded["has_host"].any())

        rows = rows[rows["rank"].isin(ranks)]
        self._rows = {str(name): column.to_numpy() for name, column in rows.items()}
        # Each of a rank's capture windows finds its own actions, and numbers them itself.
        windows = list(zip(rows["rank"].tolist(), rows["window"].tolist(), strict=True))
        places = {window: place for place, window in enumerate(dict.fromkeys(windows))}
        self._rows["of_window"] = np.array([places[window] for window in windows], np.intp)
        self._rows["knows_host"] = rows["rank"].isin(job[digested.HOST_BUSY]["rank"]).to_numpy()
        self._rank_count, self._window_count = len(ranks), len(places)
        self._bits: dict[Key, np.ndarray] = {}  # by window: alone, and in combinations
        self._seen: dict[Key, dict[int, dict[Any, Any]]] = {}
        for row in job[digested.ACTIONS].to_dict("records"):
            if (place := places.get((row["rank"], row["window"]))) is not None:
                key = row["action"], row["setting"] if isinstance(row["setting"], str) else None
                if key not in self._bits:
                    self._bits[key], self._seen[key] = np.zeros((2, len(places)), int), {}
                self._bits[key][:, place] = row["bit"], row["bit"] * row["is_combined"]
                self._seen[key][row["rank"]] = row
        self._sets = [steps[name].to_numpy() for name in ("rank", "stage")]

    def keys_of(self, *actions: str) -> list[Key]:
        return [key for key in self._bits if key[0] in actions]

    @property
    def can_price(self) -> bool:
        return bool(self._rank_count)

    def saved(self, keys: Collection[Key], *, unprofiled: bool = False) -> Saved:
        """With all of these actions. A rank leaves out those that it has not priced together with others."""
        none = np.zeros(self._window_count, int)
        alone, combined = (sum((self._bits[key][side] for key in keys), none) for side in (0, 1))
        rows, prefix = self._rows, "unprofiled_" if unprofiled else ""
        wanted = np.where(np.bitwise_count(alone) > 1, combined, alone)[rows["of_window"]]
        before, after = rows["bits"] == 0, rows["bits"] == wanted
        known = after & rows["knows_host"]
        # A host can be blocked in a call that the trace does not show, so its quickest step counts.
        hosts_us = Groups(rows["rank"][known]).reduced(np.minimum, rows[f"{prefix}host_us"][known])
        return Saved(
            self._spread(rows["at"][before], rows["step_us"][before] - rows[f"{prefix}step_us"][after]),
            self._spread(
                rows["at"][before], rows["computing_us"][before] - rows[f"{prefix}computing_us"][after]
            ),
            float(np.quantile(hosts_us, 0.5, method="lower")) if len(hosts_us) else np.nan,
        )

    def options(self, job: Job) -> list[Option]:
        """In the order of the actions. Each is worded for the rank on which it saves most."""
        options, is_training = [], bool(job.holders_of(digested.BACKWARD))
        ranks = self._program.steps["rank"].to_numpy()
        unpriced, found = ~np.isin(ranks, job[digested.PRICES]["rank"].unique()), job[digested.ACTIONS]
        for key in sorted(self._bits, key=lambda key: list(ACTIONS).index(key[0])):
            own, action = self._seen[key], ACTIONS[key[0]]
            is_among = np.isin(ranks, found["rank"][found["action"] == key[0]]) | unpriced
            saved_us = pd.Series(self.saved([key]).own_us[is_among]).groupby(ranks[is_among]).mean().abs()
            worst = own[max(own, key=saved_us.to_dict().__getitem__)]
            seen = Seen._make(None if pd.isna(worst[field]) else worst[field] for field in Seen._fields)
            advice = action.advice(seen, Setup(job.origins[worst["rank"]], is_training, _prefill_tokens(job)))
            affected = tuple(saved_us.index[saved_us >= AFFECTED_SHARE * saved_us.max()].tolist())
            is_advised = all(each["is_advised"] for each in own.values())
            # A batch grows on all ranks or on none.
            is_advised &= worst["samples"] == 1 or len(own) == self._rank_count
            options.append(Option(*key, advice, action.link, affected, None, worst["samples"], is_advised))
        return options

    def _spread(self, at: np.ndarray, known_us: Floats) -> Floats:
        """A step that was not replayed is like its rank's others, and a rank that was not is like its stage's.

        Medians keep what only a straggler or a slow step would save from being promised elsewhere.
        """
        values = np.full(len(self._program.steps), np.nan)
        values[at] = known_us
        for sets in self._sets:
            if len(at) and (is_unknown := np.isnan(values)).any():
                values[is_unknown] = pd.Series(values).groupby(sets).transform("median")[is_unknown]
        values[np.isnan(values)] = 0
        return values

    def applied(self, base: Scenario, saved: Saved) -> Scenario:
        """Where the host cannot keep up with quicker kernels, idle time grows along the step."""
        points, ends = self._program.points, self._program.steps["end"].to_numpy()
        of_step, work_us, idle_us = points["of_step"].to_numpy(), base.work[ends], base.idle[ends]
        less_idle_us = saved.own_us - saved.computing_us
        work_kept = (1 - saved.computing_us / work_us.clip(min=1e-3)).clip(min=0)
        idle_kept = (1 - less_idle_us / idle_us.clip(min=1e-3)).clip(0, 1)
        done = np.where(points["place"] == END, 1, base.work / work_us.clip(min=1e-3)[of_step])
        idle = base.idle * idle_kept[of_step] + (-less_idle_us).clip(min=0)[of_step] * done
        return replace(base, work=base.work * work_kept[of_step], idle=idle)
