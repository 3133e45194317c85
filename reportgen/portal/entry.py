"""The little that pages need of a run, and the addresses of runs and jobs."""

import hashlib
import re
import unicodedata
from collections import Counter
from datetime import UTC, datetime
from typing import Self

from msgspec import Struct

from reportgen.messages import Message
from reportgen.model.run import PlannedAction, Run, Verdict

MOST_FINDINGS = 20
LONGEST_SLUG = 40


class ListedFinding(Struct, frozen=True):
    severity: str
    title: Message
    worth: Message
    link: str


class Entry(Struct, frozen=True, kw_only=True):
    """This is stored: a field may be added, with a default, and none may change."""

    name: str
    published_at: datetime
    captured_at: datetime | None = None
    tags: dict[str, str] = {}
    simulated: bool = False
    rank_count: int = 0
    missing_rank_count: int = 0
    layout: str = ""
    step_time_us: float | None = None
    step_times_us: tuple[float, ...] = ()
    parts_us: dict[str, float] = {}
    verdict: Verdict = Verdict()
    findings: tuple[ListedFinding, ...] = ()  # the first few
    finding_count: int = 0
    warning_count: int = 0
    tables: tuple[str, ...] = ()
    step_kind: str | None = None
    steps: tuple[int, ...] = ()
    first_action: PlannedAction | None = None

    @classmethod
    def of(cls, run: Run, published_at: datetime) -> Self:
        info, layout = run.info, run.layout.layout()
        return cls(
            name=info.name,
            published_at=published_at,
            captured_at=info.captured_at,
            tags=info.tags,
            simulated=info.simulated,
            rank_count=len(info.ranks),
            missing_rank_count=len(info.missing_ranks),
            layout=layout.describe() if layout else "",
            step_time_us=info.step_time_us,
            step_times_us=info.step_times_us,
            parts_us=info.parts_us,
            verdict=run.verdict,
            findings=tuple(
                ListedFinding(each.severity, each.title, each.worth_message(), each.link)
                for each in run.findings[:MOST_FINDINGS]
            ),
            finding_count=len(run.findings),
            warning_count=len(run.warnings),
            tables=tuple(sorted(run.tables)),
            step_kind=info.step_kind,
            steps=info.steps,
            first_action=run.plan[0] if run.plan else None,
        )

    def is_same_recording(self, other: Self) -> bool:
        """Whether the two differ at most in their tags, their comparison and the steps that were chosen."""
        if (
            len({(each.name, each.simulated, each.captured_at, each.rank_count) for each in (self, other)})
            > 1
        ):
            return False
        if self.step_times_us == other.step_times_us:
            return True
        ours, theirs = self._time_by_step(), other._time_by_step()
        if not ours or not theirs:  # earlier releases did not store the steps' numbers
            fewer, more = sorted((self.step_times_us, other.step_times_us), key=len)
            return bool(fewer) and Counter(fewer) <= Counter(more)
        if shared := ours.keys() & theirs.keys():
            return all(ours[step] == theirs[step] for step in shared)
        # With no step in common, only a real capture's start can show that it is the same.
        return self.captured_at is not None and not self.simulated

    def _time_by_step(self) -> dict[int, float]:
        is_numbered = len(self.steps) == len(self.step_times_us)
        return dict(zip(self.steps, self.step_times_us, strict=True)) if is_numbered else {}

    @property
    def world_size(self) -> int:
        return self.rank_count + self.missing_rank_count

    @property
    def date(self) -> datetime:
        """When the job ran or, where the capture does not say, when the run was first published."""
        return (self.captured_at or self.published_at).astimezone(UTC)


def address(name: str, identity: bytes) -> str:
    """A folder name that is safe in any URL and file system. Its hash keeps apart names that read alike."""
    words = re.findall("[a-z0-9]+", unicodedata.normalize("NFKD", name).lower())
    slug = "-".join(words)[:LONGEST_SLUG].rstrip("-") or "job"
    return f"{slug}-{hashlib.sha256(identity).hexdigest()[:12]}"


def is_address(name: str) -> bool:
    return bool(re.fullmatch("[a-z0-9-]+-[0-9a-f]{12}", name))
