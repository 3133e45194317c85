"""Every snippet that a plan can give for a job."""

from collections.abc import Iterator

from reportgen.messages import NOTHING
from reportgen.model.capture import Origin
from reportgen.plan.action import Advice, Seen, Setup
from reportgen.plan.actions import ACTIONS, shape_forms
from reportgen.plan.actions.fused_forms import ATTENTION, IN_PYTORCH

OPERATORS = ("aten::randn", "aten::normal_", "aten::linear", "aten::cumsum")
SEEN = {
    "no-debug-mode": [Seen("anomaly-detection"), Seen("launch-blocking")],
    "loader-workers": [Seen(), Seen(variant="workers")],
    "compute-on-device": [
        Seen(name="Optimizer.step", variant="optimizer"),
        *(Seen(name=n) for n in OPERATORS),
    ],
    "fused-optimizer": [
        Seen(name="SGD", variant="no-momentum"),
        *(Seen(name=name) for name in ("Adam", "AdamW", "SGD")),
    ],
    "fused-kernel": [Seen(pattern) for pattern in (*IN_PYTORCH, "the user's own") if pattern != ATTENTION],
    "pin-memory": [Seen(), Seen(variant="download")],
    "remove-sync": [Seen(), Seen(variant="shape"), Seen(variant="upload")],
    "larger-batch": [Seen("2")],
}
"""What an action may have seen, where that changes its snippet."""


def setup_of(platform: str, is_training: bool, prefill_tokens: int = 0, **origin: object) -> Setup:
    return Setup(Origin(path="", format=NOTHING, platform=platform, **origin), is_training, prefill_tokens)


def every_advice(setup: Setup) -> Iterator[tuple[str, Advice]]:
    for name, action in ACTIONS.items():
        for seen in SEEN.get(name, [Seen()]):
            yield name, action.advice(seen, setup)
    yield "pad-shape", shape_forms.padding(100, NOTHING, NOTHING)
    for family in ("matmul", "convolution"):
        yield "tune-kernel", shape_forms.tuning(NOTHING, family, setup.platform, NOTHING, NOTHING)
