import pytest


def test_the_slow_matmul_leads_and_the_chain_is_drawn(read, reported):
    shown = read(reported("ascend/four-rank")).open("#kernels?rank=2")
    assert "4096×151936; 151936×1024" in shown.locator("tbody tr").first.inner_text()
    chain = shown.locator(".chain:visible").first
    assert chain.locator("li").all_inner_texts()[2:6] == ["Sub", "Exp", "ReduceSum", "RealDiv"]


def test_a_family_keeps_its_own_shapes(read, reported):
    shown = read(reported("ascend/four-rank")).open("#kernels?rank=2&family=attention")
    operators = shown.locator("tbody tr td:first-child").all_inner_texts()
    assert operators == ["FlashAttentionScoreGrad", "FlashAttentionScore"]


@pytest.mark.parametrize(
    ("name", "words"),
    [("kineto/vllm-graph-decode", "peaks are unknown"), ("jobs/qwen-h100", "hardware FLOPs utilisation")],
)
def test_the_page_says_how_much_is_known(read, reported, name, words):
    assert words in read(reported(name)).open("#kernels").inner_text()
