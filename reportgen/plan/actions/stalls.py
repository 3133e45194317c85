"""Host work that need not be in the step at all."""

import re

from reportgen import units
from reportgen.messages import NOTHING, say
from reportgen.plan.action import Action, Advice, Edit, Edits, Seen, Setup
from reportgen.plan.actions.frameworks import deepspeed, megatron
from reportgen.plan.rank import HostWork, Rank, Row

LINK = "#host?show=causes"
CREATES = re.compile(r"randn?|randint|randperm|zeros|ones|full|arange|eye")
FILLS = re.compile(r"(normal|uniform|bernoulli|random|fill|zero)_|(randn?|zeros|ones)_like")
LAYERS = re.compile(r"linear|addmm|conv|embedding|_norm$|lstm|gru|attention|pool")


def _removing(work: HostWork, rank: Rank) -> Edits:
    if time_us := rank.host_us(work):
        yield Edit(seen=Seen(time_us=time_us), host={work: 0})


def _warm_up(seen: Seen, setup: Setup) -> Advice:
    if setup.platform == "ascend":
        return _use_built_operators(seen, setup)
    return Advice(
        say("Warm up before measuring"),
        say("The profiled steps hold a cold start."),
        say(
            "Loading, tuning or compiling kernels takes the host {time} per step.",
            time=units.duration(seen.time_us),
        ),
        setup.snippet(
            "schedule = torch.profiler.schedule(skip_first=10, wait=0, warmup=1, active=5)",
            "profiler = torch.profiler.profile(schedule=schedule)",
        ),
        say(
            "A long job pays this once. If it recurs in later steps, shapes are changing: pad them to a few sizes."
        ),
    )


def _use_built_operators(seen: Seen, setup: Setup) -> Advice:
    """aclopCompileAndExecute is called in every step, and not only in a cold one."""
    return Advice(
        say("Turn online operator compilation off"),
        say("Some operators are launched through aclopCompileAndExecute, which is slower than aclnn."),
        say(
            "Those calls take {time} per step, whether they compile or find a compiled operator.",
            time=units.duration(seen.time_us),
        ),
        setup.snippet(
            "torch.npu.set_compile_mode(jit_compile=False)", "torch.npu.config.allow_internal_format = False"
        ),
        say(
            "An operator with no aclnn form keeps this path, so nothing changes if these are set already. "
            "If only the first steps compile, profile later ones."
        ),
        "bound",
    )


def _collect_rarely(seen: Seen, setup: Setup) -> Advice:
    return Advice(
        say("Collect garbage rarely"),
        say("The step waits for Python's garbage collector."),
        say("Collections take {time} per step.", time=units.duration(seen.time_us)),
        setup.snippet(
            "gc.freeze()",
            "gc.disable()",
            "for step, batch in enumerate(loader):",
            "    run_step(batch)",
            "    if step % 1000 == 0: gc.collect()",
            megatron=megatron("--manual-gc", "--manual-gc-interval 1000"),
        ),
        say("Reference cycles keep their memory until the next collection."),
    )


def _with_cache_kept(rank: Rank) -> Edits:
    waits = rank.being(Row.WAIT_IN_ALLOCATOR)
    if time_us := rank.host_us("allocation"):
        yield Edit(
            seen=Seen(time_us=time_us, variant="frees" if waits.any() else None),
            host={"allocation": 0},
            waits_gone=waits,
        )


def _keep_cache(seen: Seen, setup: Setup) -> Advice:
    variable = {"cuda": "PYTORCH_CUDA_ALLOC_CONF", "npu": "PYTORCH_NPU_ALLOC_CONF"}.get(
        setup.device, "PYTORCH_ALLOC_CONF"
    )
    return Advice(
        say("Let the memory allocator keep its cache"),
        say("The step waits for the memory allocator."),
        say(
            "Asking the driver for memory, or returning it, takes {time} per step.",
            time=units.duration(seen.time_us),
        ),
        setup.snippet(
            "import os",
            f'os.environ["{variable}"] = "expandable_segments:True"',
        ),
        say(
            "Set it before the first allocation, and remove calls to empty_cache() from the loop. In a job's first "
            "steps the cache is still growing, and that ends by itself."
        ),
    )


def _on_the_device(rank: Rank) -> Edits:
    if time_us := rank.host_us("cpu"):
        name = rank.cpu_operator or ""
        is_optimizer = name.startswith("Optimizer.step")
        seen = Seen(time_us=time_us, name=name, variant="optimizer" if is_optimizer else None)
        yield Edit(seen=seen, host={"cpu": 0})


def _move_to_the_device(seen: Seen, setup: Setup) -> Advice:
    evidence = say(
        "The host computes for {time} per step and launches nothing meanwhile, longest in {operator}.",
        time=units.duration(seen.time_us),
        operator=seen.name,
    )
    if seen.variant:
        return Advice(
            say("Run the optimizer on the device"),
            say("The optimizer computes on the CPU."),
            evidence,
            setup.snippet(
                f'model.to("{setup.device}")',
                "optimizer = torch.optim.AdamW(model.parameters(), lr=lr, fused=True)",
                deepspeed=deepspeed('"zero_optimization": {"offload_optimizer": {"device": "none"}}'),
            ),
            say("The optimizer's state then needs device memory: 8 to 12 bytes for each parameter."),
            "bound",
        )
    fallback = say(
        "If its inputs are on the NPU already, it falls back to the CPU: replace it with supported operators."
    )
    return Advice(
        say("Run {operator} on the device", operator=seen.name),
        say("{operator} computes on the CPU.", operator=seen.name),
        evidence,
        setup.snippet(*_called_on(setup.device, (seen.name or "").removeprefix("aten::"))),
        fallback if setup.platform == "ascend" else NOTHING,
        "bound",
    )


def _called_on(device: str, operator: str) -> list[str]:
    on_device = f'device = torch.device("{device}")'
    if CREATES.fullmatch(operator):
        return [on_device, f"values = torch.{operator}(*arguments, device=device)"]
    if FILLS.fullmatch(operator):
        return [f'with torch.device("{device}"):', "    values = make_values()"]
    if LAYERS.search(operator) or not operator.isidentifier():
        return [on_device, "layer.to(device)", "outputs = layer(inputs.to(device))"]
    return [on_device, f"outputs = torch.ops.aten.{operator}(inputs.to(device), *arguments)"]


WARM_UP = Action("warm-up", LINK, lambda rank: _removing("compile", rank), _warm_up)
LESS_GC = Action("less-gc", LINK, lambda rank: _removing("gc", rank), _collect_rarely)
KEEP_CACHE = Action("keep-cache", LINK, _with_cache_kept, _keep_cache)
COMPUTE_ON_DEVICE = Action("compute-on-device", LINK, _on_the_device, _move_to_the_device)
