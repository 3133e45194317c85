"""How each kind of job gets its kernels into a graph."""

from typing import NamedTuple

from reportgen.messages import NOTHING, Message, say
from reportgen.model.run import GainType
from reportgen.plan.action import Setup
from reportgen.plan.actions.frameworks import command, megatron, trainer

TOKENS_IN_A_GRAPH = 512
"""The most that vLLM captures unless it is told otherwise."""


class Form(NamedTuple):
    title: Message
    snippet: str
    caution: Message = NOTHING
    gain_type: GainType = "estimate"
    is_graph: bool = True


def graph_form(setup: Setup) -> Form:
    if setup.origin.framework in ("vllm", "sglang"):
        return _in_an_engine(setup)
    if setup.platform == "ascend":
        return _on_ascend(setup)
    # A framework owns the loop, and collectives are hard to capture by hand.
    if setup.is_training and not setup.origin.framework and (setup.origin.world_size or 1) == 1:
        return _of_a_training_step(setup)
    return Form(
        _title(setup),
        setup.snippet(
            'model = torch.compile(model, mode="reduce-overhead")',
            "outputs = model(inputs)",
            trainer=trainer('torch_compile_mode="reduce-overhead"'),
            megatron=megatron("--cuda-graph-impl transformer_engine"),
        ),
        say("This captures the forward and backward passes. The optimizer's launches remain.")
        if setup.is_training
        else say("Each call overwrites the last one's outputs, so clone those that you keep."),
        "bound" if setup.is_training else "estimate",
    )


def _title(setup: Setup) -> Message:
    return (
        say("Capture the step as a CUDA graph")
        if setup.device == "cuda"
        else say("Run the step in graph mode")
    )


def _of_a_training_step(setup: Setup) -> Form:
    module = f"torch.{setup.device}"
    return Form(
        _title(setup),
        setup.snippet(
            f"with {module}.graph(graph := {module}.{setup.device.upper()}Graph()):",
            "    loss_fn(model(static_inputs), static_targets).backward()",
            "    optimizer.step()",
            "for inputs, targets in loader:",
            "    static_inputs.copy_(inputs); static_targets.copy_(targets); graph.replay()",
        ),
        say(
            "Before the capture, run three steps on a side stream and call optimizer.zero_grad(). "
            "Adam and AdamW need capturable=True."
        ),
    )


def _on_ascend(setup: Setup) -> Form:
    """torch_npu documents its graphs for inference, so training gets the settings first."""
    if setup.is_training and setup.origin.tuning.get("TASK_QUEUE_ENABLE") != "2":
        return Form(
            say("Speed up launches on the NPU"),
            setup.snippet("export TASK_QUEUE_ENABLE=2", "export CPU_AFFINITY_CONF=1"),
            say(
                "The figure is that of graph mode, which torch_npu supports mainly for inference. "
                "These settings save only a part of it."
            ),
            "bound",
            is_graph=False,
        )
    return Form(
        _title(setup),
        setup.snippet(
            "model = torch.npu.make_graphed_callables(model, (inputs,))", "outputs = model(inputs)"
        ),
        say("torch_npu supports graphs mainly for inference, and not with TASK_QUEUE_ENABLE=2."),
        "bound" if setup.is_training else "estimate",
    )


def _in_an_engine(setup: Setup) -> Form:
    """A prefill is captured in pieces, between which attention is still launched kernel by kernel."""
    vllm, sglang = "vllm serve ...", "python -m sglang.launch_server ..."
    if not setup.prefill_tokens:
        return Form(
            say("Let the engine run its steps as graphs"),
            setup.snippet(
                vllm=command(vllm, "--no-enforce-eager"), sglang=command(sglang, "--cuda-graph-max-bs 256")
            ),
            say(
                "Remove any flag that turns graphs off. A batch larger than the largest graph still runs without one."
            ),
        )
    tokens = max(1 << (setup.prefill_tokens - 1).bit_length(), TOKENS_IN_A_GRAPH)
    return Form(
        say("Let the engine run its prefills as graphs"),
        setup.snippet(
            vllm=command(vllm, "--no-enforce-eager", f"--max-cudagraph-capture-size {tokens}"),
            sglang=command(sglang, f"--piecewise-cuda-graph-max-tokens {tokens}"),
        ),
        say(
            "A prefill needs piecewise graphs, which leave attention out, and which older versions of the engine "
            "keep off by default. Start-up takes longer."
        ),
        "bound",
    )
