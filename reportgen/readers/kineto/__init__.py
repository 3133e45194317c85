"""Traces of the PyTorch profiler (Kineto), from NVIDIA and AMD GPUs and from CPU jobs."""
