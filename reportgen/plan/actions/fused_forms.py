"""The code that replaces each named chain of kernels."""

from reportgen.messages import Message, say, sentences
from reportgen.plan.action import Setup
from reportgen.plan.actions.frameworks import megatron

ATTENTION, CROSS_ENTROPY = "softmax attention", "cross-entropy"
LAYER_NORM = ["norm = torch.nn.LayerNorm(hidden.shape[-1], device=hidden.device)", "hidden = norm(hidden)"]
ON_ASCEND = {
    CROSS_ENTROPY: [
        "loss, *_ = torch_npu.npu_cross_entropy_loss(",
        '    logits.flatten(0, -2), targets.flatten(), reduction="mean"',
        ")",
    ],
    "LayerNorm": LAYER_NORM,
    "RMSNorm": ["import torch_npu", "hidden = torch_npu.npu_rms_norm(hidden, weight, epsilon=eps)[0]"],
    "rotary embedding": [
        "query = torch_npu.npu_rotary_mul(query, cos, sin)",
        "key = torch_npu.npu_rotary_mul(key, cos, sin)",
    ],
    "SwiGLU": ["import torch_npu", "hidden = torch_npu.npu_swiglu(gate_and_up, dim=-1)"],
    ATTENTION: [
        "outputs = torch_npu.npu_fusion_attention(",
        '    query, key, value, query.shape[1], "BNSD",',
        "    atten_mask=~may_attend, scale=query.shape[-1] ** -0.5,",
        ")[0]",
    ],
}
IN_PYTORCH = {
    CROSS_ENTROPY: [
        "loss_fn = torch.compile(torch.nn.functional.cross_entropy)",
        "loss = loss_fn(logits.flatten(0, -2), targets.flatten())",
    ],
    "LayerNorm": LAYER_NORM,
    "RMSNorm": [
        "rms_norm = torch.compile(torch.nn.functional.rms_norm)",
        "hidden = rms_norm(hidden, weight.shape, weight, eps)",
    ],
    "rotary embedding": [
        "apply_rotary_pos_emb = torch.compile(apply_rotary_pos_emb)",
        "query, key = apply_rotary_pos_emb(query, key, cos, sin)",
    ],
    "SwiGLU": [
        "swiglu = torch.compile(lambda gate, up: torch.nn.functional.silu(gate) * up)",
        "hidden = swiglu(gate, up)",
    ],
    ATTENTION: [
        "outputs = torch.nn.functional.scaled_dot_product_attention(",
        "    query, key, value, attn_mask=may_attend",
        ")",
    ],
}
IN_MEGATRON = {
    CROSS_ENTROPY: ["--cross-entropy-loss-fusion"],
    "LayerNorm": ["--transformer-impl transformer_engine"],
    "RMSNorm": ["--transformer-impl transformer_engine"],
    ATTENTION: ["--transformer-impl transformer_engine", "--attention-backend flash"],
}
IN_MINDSPEED = {
    "RMSNorm": ["--use-fused-rmsnorm"],
    "rotary embedding": ["--use-fused-rotary-pos-emb"],
    "SwiGLU": ["--use-fused-swiglu"],
    ATTENTION: ["--use-flash-attn"],
}
IN_TRANSFORMERS = {
    ATTENTION: ["model = AutoModelForCausalLM.from_pretrained(", '    name, attn_implementation="sdpa"', ")"]
}


def fused_snippet(pattern: str, setup: Setup) -> str:
    """A pattern of the user's own has no known form, so it goes to the compiler."""
    on_npu = setup.platform == "ascend"
    compiled = 'block = torch.compile(block, backend="npu")' if on_npu else "block = torch.compile(block)"
    lines = (ON_ASCEND if on_npu else IN_PYTORCH).get(pattern, [compiled, "hidden = block(hidden)"])
    flags = (IN_MINDSPEED if on_npu else IN_MEGATRON).get(pattern)
    return setup.snippet(
        *lines, megatron=megatron(*flags) if flags else lines, trainer=IN_TRANSFORMERS.get(pattern, lines)
    )


def fused_caution(pattern: str, setup: Setup) -> Message:
    needs_vocabulary = pattern == CROSS_ENTROPY and setup.platform == "ascend"
    return sentences(
        say("A fused kernel rounds differently, so results change in their last bits."),
        say("It needs the whole vocabulary on one rank, so it does not fit logits that are split by TP.")
        if needs_vocabulary
        else None,
    )
