"""Why compute is slow: kernels that could be fused, reshaped or spared."""

from reportgen.analysis.diagnosis.case import DEVICE_KERNELS, NPU_KERNELS, unconverted
from reportgen.analysis.diagnosis.tuning import chains, overheads, shapes
from reportgen.model import kinds

# TRANSITION: list the rules themselves. Each declares its kind as a str, and the Kinds of model/kinds.py go.
RULES = (
    unconverted(kinds.UNFUSED_CHAIN, chains.ask, DEVICE_KERNELS),
    unconverted(kinds.INEFFICIENT_KERNEL, shapes.ask, DEVICE_KERNELS),
    unconverted(kinds.CONVERSION, overheads.ask_conversions, DEVICE_KERNELS),
    unconverted(kinds.AICPU, overheads.ask_ai_cpu, NPU_KERNELS),
    unconverted(kinds.LOW_CLOCK, overheads.ask_clocks, NPU_KERNELS),
)
