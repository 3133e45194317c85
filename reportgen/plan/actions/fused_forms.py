"""The code that replaces each named chain of kernels."""

from reportgen.plan.action import Setup

ATTENTION = "softmax attention"
ON_ASCEND = {
    "cross-entropy": ['loss, *_ = torch_npu.npu_cross_entropy_loss(logits, targets, reduction="mean")'],
    "RMSNorm": ["hidden = torch_npu.npu_rms_norm(hidden, weight, epsilon=1e-6)[0]"],
    "rotary embedding": [
        "query = torch_npu.npu_rotary_mul(query, cos, sin)",
        "key = torch_npu.npu_rotary_mul(key, cos, sin)",
    ],
    "SwiGLU": ["hidden = torch_npu.npu_swiglu(gate_and_up, dim=-1)"],
    ATTENTION: [
        "outputs = torch_npu.npu_fusion_attention(",
        '    query, key, value, heads, "BNSD", atten_mask=mask, scale=query.shape[-1] ** -0.5',
        ")[0]",
    ],
}
IN_PYTORCH = {
    "cross-entropy": [
        "loss_fn = torch.compile(torch.nn.functional.cross_entropy)",
        "loss = loss_fn(logits, targets)",
    ],
    "LayerNorm": ["hidden = torch.nn.functional.layer_norm(hidden, weight.shape, weight, bias)"],
    "RMSNorm": ["hidden = torch.nn.functional.rms_norm(hidden, weight.shape, weight, eps=1e-6)"],
    "rotary embedding": ["apply_rotary_pos_emb = torch.compile(apply_rotary_pos_emb)"],
    "SwiGLU": [
        "swiglu = torch.compile(lambda gate, up: torch.nn.functional.silu(gate) * up)",
        "hidden = swiglu(gate, up)",
    ],
    ATTENTION: [
        "outputs = torch.nn.functional.scaled_dot_product_attention(",
        "    query, key, value, attn_mask=mask",
        ")",
    ],
}
IN_MEGATRON = {"cross-entropy": ["--cross-entropy-loss-fusion"], ATTENTION: ["--use-flash-attn"]}
IN_MINDSPEED = {
    "RMSNorm": ["--use-fused-rmsnorm"],
    "rotary embedding": ["--use-fused-rotary-pos-emb"],
    "SwiGLU": ["--use-fused-swiglu"],
    ATTENTION: ["--use-flash-attn"],
}


def fused_snippet(pattern: str, setup: Setup) -> str:
    """A pattern of the user's own has no known form, so it goes to the compiler."""
    on_npu = setup.platform == "ascend"
    forms = IN_PYTORCH | ON_ASCEND if on_npu else IN_PYTORCH
    lines = forms.get(pattern, ["block = torch.compile(block)"])
    return setup.snippet(*lines, megatron=(IN_MINDSPEED if on_npu else IN_MEGATRON).get(pattern, lines))
