"""Debug modes that were left on."""

from reportgen.messages import say
from reportgen.plan.action import Action, Advice, Edit, Edits, Seen, Setup
from reportgen.plan.actions.frameworks import lightning
from reportgen.plan.rank import Rank, Row


def _may_block_launches(rank: Rank) -> bool:
    """A trace only shows that launches were long. The recorder saw the environment."""
    variables = ("CUDA_LAUNCH_BLOCKING", "ASCEND_LAUNCH_BLOCKING")
    return not rank.origin.recorded or any(rank.origin.tuning.get(name, "0") != "0" for name in variables)


def _without_checks(rank: Rank) -> Edits:
    waits, checks = rank.being(Row.WAIT_IN_LAUNCH), rank.anomaly_share > 0
    if waits.any() and _may_block_launches(rank):
        yield Edit(seen=Seen("launch-blocking", number=rank.per_step(waits)), waits_gone=waits)
    if checks.any():
        yield Edit(
            seen=Seen("anomaly-detection"),
            device={"passes": 1 - rank.anomaly_share},
            host={"anomaly": 0},
            waits_gone=checks if not rank.on_cpu else None,
        )


def _turn_off(seen: Seen, setup: Setup) -> Advice:
    if seen.setting == "anomaly-detection":
        return Advice(
            say("Turn anomaly detection off"),
            say("Anomaly detection is on."),
            say("Every gradient is checked for NaN in the backward pass."),
            setup.snippet(
                "import torch",
                "torch.autograd.set_detect_anomaly(False)",
                lightning=lightning("detect_anomaly=False"),
            ),
        )
    variable = "ASCEND_LAUNCH_BLOCKING" if setup.platform == "ascend" else "CUDA_LAUNCH_BLOCKING"
    return Advice(
        say("Unset {variable}", variable=variable),
        say("Each launch returns only after its kernel has ended."),
        say(
            "The host waits for the device {number:,.0f} times per step, and so never runs ahead.",
            number=seen.number,
        ),
        f"unset {variable}\npython ...",
        say("Look for it in the launch script and in os.environ too."),
    )


NO_DEBUG_MODE = Action("no-debug-mode", "#host?show=causes", _without_checks, _turn_off)
