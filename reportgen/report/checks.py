"""Which of the checks that could not be made are worth a place on the first screen."""

from reportgen.model.run import Check, Run
from reportgen.model.tables import results

OF_ASCEND = {"small-packets", "byte-alignment", "bandwidth-contention", "retransmission"}
OF_SEVERAL_RANKS = OF_ASCEND | {
    "slow-rank",
    "waiting-kernel",
    "uneven-work",
    "slow-link",
    "exposed-communication",
    "unexplained-wait",
}


def blind_spots(run: Run) -> list[Check]:
    """The checks that could not be made, less those that cannot apply to such a job."""
    # A lone trace that communicates is part of a larger job, whose stragglers are a real blind spot.
    is_alone = run.info.world_size <= 1 and not run[results.BREAKDOWN]["communication_us"].sum()
    beside_the_point = OF_SEVERAL_RANKS if is_alone else OF_ASCEND if run.info.platform != "ascend" else ()
    return [
        check
        for check in run.checks
        if check.outcome == "not-checkable" and check.kind not in beside_the_point
    ]
