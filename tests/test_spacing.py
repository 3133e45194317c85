import pytest

from reportgen import spacing
from reportgen.messages import say, speaking
from reportgen.report.templates import environment


@pytest.mark.parametrize(
    ("template", "value", "expected"),
    [
        ("在 {x} 上", "设备 1，模型 1", "在设备 1，模型 1 上"),
        ("{x} 上", "卡 2（可能还有卡 3）", "卡 2（可能还有卡 3）上"),
        ("在{x}中", "GEMM", "在 GEMM 中"),
        ("读取 {x} 失败", "/我的 数据/a.json", "读取 /我的 数据/a.json 失败"),
    ],
)
def test_spaces_beside_a_value_follow_its_ends(template, value, expected):
    assert spacing.space_values(spacing.mark_values(template).format(x=value)) == expected


def test_english_keeps_its_spaces_around_a_chinese_name():
    assert str(say("{one} {other}", one="训练", other="任务")) == "训练 任务"


def test_a_template_spaces_its_values_and_still_escapes_them():
    template = environment().from_string('{{ _("Rank %(rank)s", rank=rank) }}')
    with speaking("zh"):
        assert template.render(rank="甲<b>") == "卡甲&lt;b&gt;"


def test_sentences_follow_without_a_space():
    assert spacing.join_sentences("<p>一。\n  二。 三</p>") == "<p>一。二。三</p>"
