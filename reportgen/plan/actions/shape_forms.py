"""The advice for a shape that is slower than comparable ones."""

from reportgen.messages import Message, say
from reportgen.model.capture import Platform
from reportgen.plan.action import Advice

ALIGNED = 128


def padding(extent: int, problem: Message, evidence: Message) -> Advice:
    padded = -(-extent // ALIGNED) * ALIGNED
    return Advice(
        say("Pad the dimension of {extent:,} to {padded:,}", extent=extent, padded=padded),
        problem,
        evidence,
        f"layer = torch.nn.Linear(width, {padded})\noutputs = layer(inputs)[..., :{extent}]",
        say(
            "The code pads a layer's outputs, such as a vocabulary. If the dimension counts tokens or inputs, pad "
            "those. Mask or drop the padding, so that it changes no result."
        ),
    )


def tuning(shapes: Message, family: str, platform: Platform, problem: Message, evidence: Message) -> Advice:
    if platform == "ascend" and family == "matmul":
        lines = [
            "parts = [torch.nn.functional.linear(inputs, part) for part in layer.weight.chunk(4)]",
            "outputs = torch.cat(parts, dim=-1)",
        ]
    elif platform == "ascend":
        lines = ["import torch_npu", "torch.npu.config.allow_internal_format = True"]
    elif family == "matmul":
        lines = ["import torch", "torch.cuda.tunable.enable(True)"]
    else:
        lines = ["import torch", "torch.backends.cudnn.benchmark = True"]
    return Advice(
        say("Tune the kernel on {shapes}", shapes=shapes),
        problem,
        evidence,
        "\n".join(lines),
        say("The library may have no better kernel for this shape, so time the change before you keep it."),
        "bound",
    )
