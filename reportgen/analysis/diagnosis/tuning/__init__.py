"""Why compute is slow: kernels that could be fused, reshaped or spared."""

from reportgen.analysis.diagnosis.tuning import chains, overheads, shapes

RULES = (
    chains.unfused_chain,
    shapes.inefficient_kernel,
    overheads.conversion,
    overheads.ai_cpu,
    overheads.low_clock,
)
