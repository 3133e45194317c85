"""Fewer passes over memory, and fewer launches, by fusing kernels."""

import re
from collections.abc import Callable

import numpy as np

from reportgen import units
from reportgen.kernels.catalogue import data_file
from reportgen.kernels.patterns import name_pattern
from reportgen.messages import say
from reportgen.plan.action import Action, Advice, Edit, Edits, Seen, Setup, without
from reportgen.plan.actions.frameworks import trainer
from reportgen.plan.actions.fused_forms import ATTENTION, fused_caution, fused_snippet
from reportgen.plan.rank import Chain, Rank, Row

CHAINS = "#kernels?show=chains"
FUSED_UPDATE = re.compile(r"(?i)fused|apply_?adam")
MOMENTUM = re.compile(r"(?i)mul(?!ti)|multiplies")
AROUND_A_KERNEL = 0.5
"""Of a chain's host time. Unless the whole model is compiled, the views and the Python around it remain."""


def _fusing(rank: Rank, is_wanted: Callable[[Chain], bool], setting: str | None = None) -> Edits:
    rows = np.array([*map(is_wanted, rank.chains), False])[rank.chain_of_row] & ~rank.in_optimizer
    if rank.is_serving or not rows.any():
        return
    kept = np.array([*(chain.kept_share for chain in rank.chains), 1])[rank.chain_of_row]
    launches = np.array([*(1 / chain.length for chain in rank.chains), 1])[rank.chain_of_row]
    if setting:
        launches = launches.clip(min=AROUND_A_KERNEL)
    yield Edit(
        seen=Seen(setting, rank.device_us(rows), rank.per_step(rows)),
        device={"passes": without(rows, kept)},
        host={"rest": without(rows, launches)} if rank.has_host else {},
    )


def _compiled(rank: Rank) -> Edits:
    is_compiled = rank.kernels_where(lambda kernel: kernel.name.startswith("triton_"))
    if rank.origin.platform != "ascend" and not is_compiled.any():
        yield from _fusing(rank, lambda chain: True)


def _compile(seen: Seen, setup: Setup) -> Advice:
    return Advice(
        say("Compile the model"),
        say("Chains of small kernels are not fused."),
        say(
            "{number:,.0f} kernels that pass tensors along take {time} per step.",
            number=seen.number,
            time=units.duration(seen.time_us),
        ),
        setup.snippet(
            "model = torch.compile(model)",
            "outputs = model(inputs)",
            trainer=trainer("torch_compile=True"),
        ),
        say("The first steps compile, which can take minutes, and each new shape may compile again."),
    )


def _with_fused_kernels(rank: Rank) -> Edits:
    for pattern in dict.fromkeys(chain.pattern for chain in rank.chains if not rank.on_cpu):
        if pattern and pattern != ATTENTION:
            yield from _fusing(rank, lambda chain, name=pattern: chain.pattern == name, pattern)  # type: ignore[misc]


def _fuse(seen: Seen, setup: Setup) -> Advice:
    pattern = seen.setting or ATTENTION
    return Advice(
        say("Fuse the {pattern}", pattern=name_pattern(pattern)),
        say("The {pattern} is not fused.", pattern=name_pattern(pattern)),
        say(
            "Each kernel reads and writes the whole tensor, which takes {time} per step.",
            time=units.duration(seen.time_us),
        ),
        fused_snippet(pattern, setup),
        fused_caution(pattern, setup),
    )


def _in_one_pass(rank: Rank) -> Edits:
    rows = rank.in_optimizer & rank.being(Row.KERNEL, Row.OTHER_COPY)
    ratios = data_file("actions")["fused-optimizer"]
    kept = ratios["on_ascend" if rank.origin.platform == "ascend" else "elsewhere"].get(rank.optimizer)
    is_fused = rank.kernels_where(lambda each: FUSED_UPDATE.search(f"{each.name} {each.described.operator}"))
    if kept is None or not rows.any() or (is_fused & rows).any():
        return
    optimizers = rank.origin.recorded.optimizers if rank.origin.recorded else ()
    if any(each.fused for each in optimizers if each.name == rank.optimizer):
        return
    decays = rank.kernels_where(lambda each: MOMENTUM.search(f"{each.name} {each.described.operator}"))
    is_plain = rank.optimizer == "SGD" and not (decays & rows).any()
    yield Edit(
        seen=Seen(
            None,
            rank.device_us(rows) + rank.host_us("optimizer") * rank.on_cpu,
            rank.per_step(rows),
            rank.optimizer,
            "no-momentum" if is_plain else None,
        ),
        device={"passes": without(rows, 1 if is_plain else kept)},
        host={"optimizer": ratios["host"]},
        in_graph=rows,
    )


def _fuse_optimizer(seen: Seen, setup: Setup) -> Advice:
    others = "" if seen.variant else ", momentum=momentum" if seen.name == "SGD" else ", weight_decay=decay"
    arguments = f"model.parameters(), lr=lr{others}"
    lines = [f"optimizer = torch.optim.{seen.name}(", f"    {arguments}, fused=True", ")"]
    caution = say("Keep the optimizer's other arguments, apart from foreach.")
    if setup.platform == "ascend" and seen.name == "Adam":
        lines = ["optimizer = torch_npu.optim.NpuFusedAdam(", f"    {arguments}", ")"]
        caution = say("Its zero_grad() does not accept set_to_none=True.")
    return Advice(
        say("Use the fused optimizer"),
        say("The optimizer updates the parameters in many passes."),
        say(
            "{optimizer} runs {number:,.0f} kernels per step, which take {time}.",
            optimizer=seen.name,
            number=seen.number,
            time=units.duration(seen.time_us),
        ),
        setup.snippet(
            *lines, trainer=trainer('optim="adamw_torch_fused"') if seen.name == "AdamW" else lines
        ),
        caution,
    )


COMPILE = Action("compile", CHAINS, _compiled, _compile)
FUSED_KERNEL = Action("fused-kernel", CHAINS, _with_fused_kernels, _fuse)
FUSED_ATTENTION = Action(
    "fused-attention", CHAINS, lambda rank: _fusing(rank, lambda chain: chain.pattern == ATTENTION), _fuse
)
FUSED_OPTIMIZER = Action("fused-optimizer", "#host?show=model", _in_one_pass, _fuse_optimizer)
