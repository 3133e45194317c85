"""Earlier releases saved only a finding's kind and cause. Those tell what today's findings say of themselves."""

import msgspec

from reportgen.model.run import Finding, GainType, Nature, Run

LOCATED = ("slow-rank", "stage-imbalance", "uneven-work", "slow-link")
DOUBTS = ("lost-events", "missing-ranks", "no-replay", "staggered-start")
GENERAL = ("host-bound", "exposed-communication", "pipeline-bubble", "conversion", "aicpu")
REMOVABLE_IDLE_CAUSES = ("data-loading", "sync", "gc", "compile", "allocation")
OTHER_BOUNDS = ("missing-ranks", "small-packets", "byte-alignment", "bandwidth-contention", "retransmission")


def with_gain_types(run: Run) -> Run:
    comparison = run.comparison and msgspec.structs.replace(
        run.comparison,
        new_findings=tuple(map(_completed, run.comparison.new_findings)),
        gone_findings=tuple(map(_completed, run.comparison.gone_findings)),
    )
    return msgspec.structs.replace(run, findings=tuple(map(_completed, run.findings)), comparison=comparison)


def _completed(finding: Finding) -> Finding:
    if finding.gain_type:
        return finding
    nature = _nature(finding)
    is_located = finding.is_located or finding.kind in LOCATED
    return msgspec.structs.replace(
        finding, gain_type=_gain_type(finding, nature), nature=nature, is_located=is_located
    )


def _nature(finding: Finding) -> Nature:
    if finding.kind in DOUBTS:
        return "doubt"
    is_general = finding.kind in GENERAL and finding.cause not in REMOVABLE_IDLE_CAUSES
    return (
        "general"
        if is_general or (finding.kind, finding.cause) == ("device-stall", "gaps")
        else finding.nature
    )


def _gain_type(finding: Finding, nature: Nature) -> GainType | None:
    if finding.saving_us is None and finding.at_stake_us is None:
        return None
    if nature == "general" or finding.kind in OTHER_BOUNDS:
        return "bound"
    return "cost" if finding.saving_us is None or finding.kind == "stage-imbalance" else "estimate"
