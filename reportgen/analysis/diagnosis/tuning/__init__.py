"""Why computing is slow: kernels that could be fused, reshaped or spared."""
