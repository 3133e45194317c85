"""The kernels of a transformer, timed from their arithmetic and their memory traffic."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

Shape = tuple[int, ...]

TOKENS = 4096
HIDDEN = 8192
ACTIVATION_BYTES = 2 * TOKENS * HIDDEN
_KEY_WIDTH = 1024
_FEED_FORWARD = 28_672
_VOCABULARY = 16_384

_FLOPS_PER_NS = 250_000
_MEMORY_BYTES_PER_NS = 1200
_CYCLES_PER_NS = 1.85


@dataclass(frozen=True)
class Tensors:
    """A kernel's inputs or outputs, spelled as the profiler does."""

    shapes: str
    types: str
    formats: str


@dataclass(frozen=True)
class Kernel:
    name: str
    type: str
    core: str
    host_op: str
    inputs: Tensors
    outputs: Tensors
    duration_ns: float
    microbatch: int | None = None
    backward: bool = False

    @cached_property
    def on_cube(self) -> bool:
        return self.core != "AI_VECTOR_CORE"

    @cached_property
    def blocks(self) -> int:
        return 24 if self.on_cube else 48

    def counters(self, duration_ns: int) -> tuple[int, int, int, float, int, float]:
        """Core time, cycles, then the time and ratio of the arithmetic pipe and of the load pipe."""
        core_ns = duration_ns * 97 // 100
        cycles = int(core_ns * self.blocks * _CYCLES_PER_NS)
        arithmetic, load = (0.82, 0.74) if self.on_cube else (0.31, 0.88)
        return core_ns, cycles, int(core_ns * arithmetic), arithmetic, int(core_ns * load), load


@dataclass(frozen=True)
class Block:
    """Part of the model: its kernels before and after the all-reduce that tensor parallelism needs."""

    forward: tuple[list[Kernel], list[Kernel]]
    backward: tuple[list[Kernel], list[Kernel]]
    parameters: int


def attention(tp: int) -> Block:
    query, key = _shard(HIDDEN, tp), _shard(_KEY_WIDTH, tp)
    fused = query + 2 * key
    parts: list[Shape] = [(TOKENS, 1, width) for width in (query, key, key)]
    angles = (TOKENS, 1, 1, 128)
    flops = 3 * TOKENS * TOKENS * query
    forward = [
        _norm(),
        _matmul(TOKENS, HIDDEN, fused),
        *(_vector("Slice", "aten::contiguous", [(TOKENS, 1, fused)], [part], "Contiguous") for part in parts),
        _cast(angles, "FLOAT", "DT_BF16"),
        _flash("FlashAttentionScore", "npu::npu_fusion_attention", parts, parts[:1], flops),
        _matmul(TOKENS, query, HIDDEN),
    ]
    backward = [
        *_matmul_gradients(query, HIDDEN),
        _flash("FlashAttentionScoreGrad", "npu::npu_fusion_attention_grad", parts, parts, 2.5 * flops),
        _vector("ConcatD", "aten::cat", parts, [(TOKENS, 1, fused)], "Cat"),
        *_matmul_gradients(HIDDEN, fused),
    ]
    return Block((forward, [_add()]), (backward, [_norm_gradient()]), HIDDEN * (fused + query))


def feed_forward(tp: int) -> Block:
    width = _shard(_FEED_FORWARD, tp)
    wide, narrow = (TOKENS, 2 * width), (TOKENS, width)
    forward = [
        _norm(),
        _matmul(TOKENS, HIDDEN, 2 * width),
        _vector("SwiGlu", "npu::npu_swiglu", [wide], [narrow]),
        _matmul(TOKENS, width, HIDDEN),
    ]
    backward = [
        *_matmul_gradients(width, HIDDEN),
        _vector("SwiGluGrad", "npu::npu_swiglu_backward", [narrow, wide], [wide]),
        *_matmul_gradients(HIDDEN, 2 * width),
    ]
    return Block((forward, [_add()]), (backward, [_norm_gradient()]), 3 * HIDDEN * width)


def embedding(tp: int) -> tuple[list[Kernel], list[Kernel]]:
    """The forward and the backward kernels that only the first stage runs."""
    table, hidden = (_shard(_VOCABULARY, tp), HIDDEN), (TOKENS, 1, HIDDEN)
    return (
        [_vector("GatherV2", "aten::embedding", [table], [hidden], "Embedding")],
        [_vector("EmbeddingDenseGrad", "aten::embedding_dense_backward", [hidden], [table])],
    )


def output_layer(tp: int) -> tuple[list[Kernel], list[Kernel]]:
    """The forward and the backward kernels that only the last stage runs."""
    words = _shard(_VOCABULARY, tp)
    logits, loss = (TOKENS, words), (TOKENS,)
    forward = [
        _norm(),
        _matmul(TOKENS, HIDDEN, words),
        _cast(logits, "DT_BF16", "FLOAT"),
        _vector("CrossEntropyLoss", "npu::npu_cross_entropy_loss", [logits], [loss]),
    ]
    backward = [
        _vector("CrossEntropyLossGrad", "npu::npu_cross_entropy_loss_backward", [loss], [logits]),
        *_matmul_gradients(HIDDEN, words),
        _norm_gradient(),
    ]
    return forward, backward


def zero_gradients(parameters: int) -> Kernel:
    return _vector("ZerosLike", "aten::zero_", [(parameters,)], [(parameters,)], "InplaceZero")


def gradient_norm(parameters: int) -> Kernel:
    return _vector("LpNormV2", "aten::norm", [(parameters,)], [(1,)], "Norm")


def optimizer(parameters: int) -> list[Kernel]:
    state: list[Shape] = [(parameters,)]
    return [
        _vector("ApplyAdamW", "npu::npu_apply_adam_w", 4 * state, 3 * state, types=("FLOAT", "FLOAT")),
        _cast((parameters,), "FLOAT", "DT_BF16"),
    ]


def _shard(size: int, tp: int) -> int:
    return -(-size // tp)


def _tensors(shapes: list[Shape], dtype: str = "DT_BF16") -> Tensors:
    spelled = ";".join(",".join(map(str, shape)) for shape in shapes)
    return Tensors(spelled, ";".join([dtype] * len(shapes)), ";".join(["ND"] * len(shapes)))


def _vector(
    kind: str,
    host_op: str,
    inputs: list[Shape],
    outputs: list[Shape],
    api: str = "",
    types: tuple[str, str] = ("DT_BF16", "DT_BF16"),
) -> Kernel:
    name = f"aclnn{api}_{kind}AiCore_{kind}" if api else kind
    duration_ns = 2000 + 2 * sum(map(prod, inputs + outputs)) / _MEMORY_BYTES_PER_NS
    tensors = _tensors(inputs, types[0]), _tensors(outputs, types[1])
    return Kernel(name, kind, "AI_VECTOR_CORE", host_op, *tensors, duration_ns)


def _matmul(rows: int, inner: int, columns: int) -> Kernel:
    tensors = _tensors([(rows, inner), (columns, inner)]), _tensors([(rows, columns)])
    duration_ns = 2 * rows * inner * columns / _FLOPS_PER_NS
    name = "aclnnMatmul_MatMulV3Common_MatMulV3"
    return Kernel(name, "MatMulV3", "AI_CORE", "aten::matmul", *tensors, duration_ns)


def _matmul_gradients(inner: int, columns: int) -> list[Kernel]:
    return [_matmul(TOKENS, columns, inner), _matmul(columns, TOKENS, inner)]


def _flash(kind: str, host_op: str, inputs: list[Shape], outputs: list[Shape], flops: float) -> Kernel:
    name = f"aclnn{kind}_{kind}_{kind}"
    return Kernel(name, kind, "MIX_AIC", host_op, _tensors(inputs), _tensors(outputs), flops / _FLOPS_PER_NS)


def _cast(shape: Shape, source: str, target: str) -> Kernel:
    return _vector("Cast", "aten::_to_copy", [shape], [shape], "Cast", (source, target))


def _norm() -> Kernel:
    hidden = (TOKENS, 1, HIDDEN)
    return _vector("RmsNorm", "npu::npu_rms_norm", [hidden, (HIDDEN,)], [hidden])


def _norm_gradient() -> Kernel:
    hidden = (TOKENS, 1, HIDDEN)
    return _vector("RmsNormGrad", "npu::npu_rms_norm_backward", [hidden, hidden], [hidden, (HIDDEN,)])


def _add() -> Kernel:
    hidden = (TOKENS, 1, HIDDEN)
    return _vector("Add", "aten::add", [hidden, hidden], [hidden], "Add")
