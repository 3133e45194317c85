"""Kernels that run only because of how tensors are laid out or kept."""

import re

from reportgen import units
from reportgen.arrays import Floats
from reportgen.messages import say, sentences
from reportgen.plan.action import Action, Advice, Edit, Edits, Seen, Setup, without
from reportgen.plan.actions.frameworks import megatron, trainer
from reportgen.plan.rank import HostWork, Rank

TRANSPOSES = re.compile(r"(?i)nchw_?to_?nhwc|nhwc_?to_?nchw")
KEPT_BYTES = 4
"""Of activations for each element of a matmul's result: itself in 16 bits, and as much for the operators between."""


def _without_transposes(rank: Rank) -> Edits:
    rows = rank.kernels_where(lambda kernel: TRANSPOSES.search(kernel.name))
    if rank.origin.platform == "gpu" and rows.any():
        yield Edit(seen=Seen(time_us=rank.device_us(rows)), device={"passes": without(rows)})


def _use_channels_last(seen: Seen, setup: Setup) -> Advice:
    return Advice(
        say("Use the channels-last layout"),
        say("Tensors are transposed around convolutions."),
        say("The transposes take {time} per step.", time=units.duration(seen.time_us)),
        setup.snippet(
            "model = model.to(memory_format=torch.channels_last)",
            "inputs = inputs.to(memory_format=torch.channels_last)",
        ),
        say("A call of .view() on such a tensor may have to become .reshape()."),
    )


def _without_recomputation(rank: Rank) -> Edits:
    if (shares := rank.recomputed_share).any():
        host: dict[HostWork, Floats] = {"rest": 1 - shares} if rank.has_host and not rank.on_cpu else {}
        results_bytes = rank.of_kernels(lambda kernel: KEPT_BYTES * kernel.described.work.output_elements)
        yield Edit(
            seen=Seen(
                time_us=rank.per_step(rank.program.duration * shares),
                number=rank.per_step(results_bytes * shares),
            ),
            device={"passes": 1 - shares},
            host=host,
        )


def _keep_activations(seen: Seen, setup: Setup) -> Advice:
    return Advice(
        say("Recompute fewer activations"),
        say("Forward operators run again in the backward pass."),
        say("That takes {time} per step.", time=units.duration(seen.time_us)),
        setup.snippet(
            "for block in blocks:",
            "    # hidden = checkpoint(block, hidden)",
            "    hidden = block(hidden)",
            trainer=trainer("gradient_checkpointing=False"),
            megatron=megatron("--recompute-granularity selective"),
        ),
        sentences(
            say("The activations then need device memory. If they do not fit, recompute only some layers."),
            say("Remove --recompute-method and --recompute-num-layers.")
            if setup.origin.framework == "megatron"
            else None,
        ),
    )


CHANNELS_LAST = Action("channels-last", "#kernels?show=shapes", _without_transposes, _use_channels_last)
LESS_RECOMPUTE = Action("less-recompute", "#host?show=model", _without_recomputation, _keep_activations)
