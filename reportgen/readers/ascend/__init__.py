"""Captures of Huawei Ascend NPUs: PyTorch, MindSpore, msprof and cluster analysis output."""
