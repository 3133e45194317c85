"""A category's key in links, and its label."""

import pytest

from reportgen.model.tree import label_of
from reportgen.report.categories import key_of


@pytest.mark.parametrize(
    ("path", "platform", "key", "chinese"),
    [
        ("Computing Time/Conv/Backward", "ascend", "Computing/Conv/Backward", "反向"),
        ("Computing Time/Matmul/Cube", "ascend", "Computing/Matmul/Cube", "Cube"),
        ("Computing Time/Matmul/Cube", "gpu", "Computing/Matmul/Matrix", "矩阵"),
        (
            "Communication(Not Overlapped) Time/dp/Transmit",
            "ascend",
            "Exposed communication/dp/Transmit",
            "传输",
        ),
    ],
)
def test_a_link_keeps_its_key_whatever_the_label(path, platform, key, chinese):
    assert (key_of(path, platform), label_of(path, platform).to("zh")) == (key, chinese)


def test_only_ascend_tells_casts_from_other_kernels():
    assert key_of("Computing Time/Other Vector/No Trans", "gpu") == "Computing/Other General"
