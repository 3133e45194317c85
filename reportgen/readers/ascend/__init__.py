"""Captures of Huawei Ascend NPUs: PyTorch, MindSpore, msprof and cluster analysis output."""

from reportgen.model.capture import Records

RECORDS = Records(kernel_types=True, transports=True)
