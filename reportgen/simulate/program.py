"""The operations that the ranks of one pipeline stage run in a step, in order."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from reportgen.simulate import kernels
from reportgen.simulate.faults import STALLS
from reportgen.simulate.job import Job
from reportgen.simulate.kernels import ACTIVATION_BYTES, Block, Kernel
from reportgen.simulate.network import Message

LAUNCH_NS = 8000
"""The host's time to issue any operation, during which the device is idle."""


@dataclass(frozen=True)
class HostWork:
    name: str
    duration_ns: float


@dataclass(frozen=True)
class Communication:
    message: Message
    overlapped: bool = False


@dataclass(frozen=True)
class Barrier:
    """All ranks meet, and no file records it."""


@dataclass(frozen=True)
class AwaitOverlapped:
    """The rank waits until its overlapped communication is done."""


Operation = Kernel | HostWork | Communication | Barrier | AwaitOverlapped

LOAD_BATCH = HostWork(STALLS["data-loading"], 60_000)
_BEGIN_STEP = HostWork("Optimizer.zero_grad#AdamW.zero_grad", 200_000)


def stage_parameters(job: Job, stage: int) -> int:
    """How many parameters each rank holds."""
    return sum(block.parameters for block in _blocks(job, stage))


def stage_program(job: Job, stage: int) -> list[Operation]:
    parameters = stage_parameters(job, stage)
    shard = parameters // job.dp
    program: list[Operation] = [_BEGIN_STEP, kernels.zero_gradients(parameters)]
    program += _one_forward_one_backward(job, stage)
    if job.hidden_barrier:
        program.append(Barrier())
    if job.dp > 1 and not job.overlap:
        program.append(Communication(Message("reduceScatter", "dp_cp", 2 * parameters)))
    program.append(kernels.gradient_norm(shard))
    if job.world_size > 1:
        program.append(Communication(Message("allReduce", "default_group", 4)))
    program += kernels.optimizer(shard)
    if job.dp > 1 and not job.prefetch:
        program.append(Communication(Message("allGather", "dp_cp", 2 * parameters)))
    return program


def _one_forward_one_backward(job: Job, stage: int) -> Iterator[Operation]:
    """Megatron's schedule, in which a stage's k-th exchange with a neighbour is that neighbour's k-th."""

    def exchange(toward: int, *, send: bool = False, receive: bool = False) -> list[Operation]:
        return _exchange(job, toward, send, receive) if 0 <= stage + toward < job.pp else []

    warmup = min(job.pp - 1 - stage, job.microbatches)
    steady = job.microbatches - warmup
    for microbatch in range(warmup):
        yield from exchange(-1, receive=True)
        yield from _pass(job, stage, microbatch, backward=False)
        yield from exchange(+1, send=True)
    if steady:
        yield from exchange(-1, receive=True)
    for microbatch in range(steady):
        yield from _pass(job, stage, warmup + microbatch, backward=False)
        yield from exchange(+1, send=True, receive=True)
        yield from _pass(job, stage, microbatch, backward=True)
        yield from exchange(-1, send=True, receive=microbatch < steady - 1)
    for microbatch in range(steady, job.microbatches):
        yield from exchange(+1, receive=True)
        yield from _pass(job, stage, microbatch, backward=True)
        yield from exchange(-1, send=True)


def _exchange(job: Job, toward: int, send: bool, receive: bool) -> list[Operation]:
    if not job.plain_p2p:
        return [Communication(Message("batchSendRecv", "pp", ACTIVATION_BYTES * send, toward))]
    sends = [Message("send", "pp", ACTIVATION_BYTES, toward)] * send
    receives = [Message("receive", "pp", 0, toward)] * receive
    # Both ends move the activation before the gradient: two sends facing each other would block.
    return [Communication(message) for message in (sends + receives if toward > 0 else receives + sends)]


def _blocks(job: Job, stage: int) -> list[Block]:
    return [kernels.attention(job.tp), kernels.feed_forward(job.tp)] * job.stage_layers(stage)


def _pass(job: Job, stage: int, microbatch: int, backward: bool) -> Iterator[Operation]:
    def timed(originals: list[Kernel], scale: float = 1.0) -> list[Kernel]:
        return [
            replace(kernel, duration_ns=kernel.duration_ns * scale, microbatch=microbatch, backward=backward)
            for kernel in originals
        ]

    head = kernels.embedding(job.tp)[backward] if stage == 0 else []
    tail = kernels.output_layer(job.tp)[backward] if stage == job.pp - 1 else []
    blocks = _blocks(job, stage)
    if backward:
        head, tail, blocks = tail, head, blocks[::-1]
    halves = [block.backward if backward else block.forward for block in blocks]
    # The end stages' layers give up the time of their extra kernels, so a healthy pipeline is even.
    layers_ns = sum(kernel.duration_ns for before, after in halves for kernel in before + after)
    extra_ns = sum(kernel.duration_ns + LAUNCH_NS for kernel in head + tail)
    scale = max(1 - extra_ns / layers_ns, 0.5) if job.pp > 1 and not job.layers_by_stage else 1.0
    reduces = backward and job.overlap and job.dp > 1 and microbatch == job.microbatches - 1

    gathers = [
        Communication(Message("allGather", "dp_cp", 2 * block.parameters), overlapped=True)
        for block in blocks
        if job.prefetch and job.dp > 1 and not backward and microbatch == 0
    ]

    if not backward:
        yield LOAD_BATCH
    yield from gathers[:1]
    yield from timed(head)
    for index, (block, (before, after)) in enumerate(zip(blocks, halves, strict=True)):
        if gathers:
            yield AwaitOverlapped()
            yield from gathers[index + 1 : index + 2]
        yield from timed(before, scale)
        if job.tp > 1:
            yield Communication(Message("allReduce", "tp", ACTIVATION_BYTES))
        yield from timed(after, scale)
        if reduces:
            yield Communication(Message("reduceScatter", "dp_cp", 2 * block.parameters), overlapped=True)
    yield from timed(tail)
