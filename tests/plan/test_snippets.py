import ast
import re

import pytest

from benchmarks.accuracy.advice import every_advice, setup_of
from reportgen.plan.action import Seen
from reportgen.plan.actions import ACTIONS
from reportgen.readers.host_names import FRAMEWORK_SIGNS

FOREIGN = {"gpu": r"(?i)ascend|npu(?<!inpu)|aclnn|hccl", "ascend": r"(?i)(?<!-)cuda|cudnn|gpu|nccl"}
"""SGLang keeps the names of its flags, such as --cuda-graph-max-bs, on every platform."""
NOT_PYTHON = ("unset ", "export ", "torchrun ", "vllm ", "python ")


@pytest.mark.parametrize("platform", FOREIGN)
@pytest.mark.parametrize("framework", [None, *FRAMEWORK_SIGNS])
def test_advice_is_a_few_lines_for_the_jobs_own_platform(platform, framework):
    for is_training in (True, False):
        for action, advice in every_advice(setup_of(platform, is_training, framework=framework)):
            assert 2 <= len(advice.snippet.splitlines()) <= 5, action
            assert not re.search(FOREIGN[platform], " ".join(map(str, advice))), action
            if not advice.snippet.startswith(NOT_PYTHON):
                ast.parse(advice.snippet)


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        (setup_of("gpu", True), "optimizer.step()"),
        (setup_of("gpu", True, world_size=8), "reduce-overhead"),
        (setup_of("gpu", False), "reduce-overhead"),
        (setup_of("gpu", True, device_name="Intel(R) Data Center GPU Max 1550"), "torch.xpu.XPUGraph"),
        (setup_of("gpu", False, 3000, framework="vllm"), "--max-cudagraph-capture-size 4096"),
        (setup_of("ascend", True), "TASK_QUEUE_ENABLE=2"),
        (setup_of("ascend", True, tuning={"TASK_QUEUE_ENABLE": "2"}), "make_graphed_callables"),
    ],
)
def test_graphs_fit_the_kind_of_job(setup, expected):
    assert expected in ACTIONS["cuda-graphs"].advice(Seen(), setup).snippet


@pytest.mark.parametrize(
    ("operator", "expected"),
    [("aten::rand", "torch.rand("), ("aten::conv2d", "layer.to(device)"), ("aten::sort", "aten.sort(")],
)
def test_the_operator_that_computes_on_the_cpu_is_the_one_that_moves(operator, expected):
    assert expected in ACTIONS["compute-on-device"].advice(Seen(name=operator), setup_of("gpu", True)).snippet
