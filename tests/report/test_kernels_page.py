import pytest

from reportgen.report.pages import kernels
from tests.plan.loops import run_of
from tests.report.reader import report_of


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


def test_bf16_has_a_roof_of_its_width_and_a_tooltip_is_rounded(read, tmp_path):
    def step(loop):
        for size in (1000, 2000):
            shapes = {"Input Dims": [[size, size]] * 2, "Input type": ["c10::BFloat16"] * 2}
            loop.launch(300, **shapes)
        loop.sync()

    reader = read(report_of(run_of(tmp_path, step), kernels))
    chart = reader.open().locator("[data-chart=roofline]")
    assert chart.locator(".mark-text.role-mark").text_content() == "16-bit roof"
    chart.locator(".mark-symbol.role-mark path").last.hover()
    rate = reader.page.locator("#vg-tooltip-element tr", has_text="TFLOPS").locator(".value").inner_text()
    assert rate in {f"{2 * size**3 / 300 / 1e6:.2f}" for size in (1000, 2000)}
