from reportgen.analysis.warnings import each_once
from reportgen.messages import say, verbatim
from reportgen.model.capture import Notice
from reportgen.model.names import name_ranks
from reportgen.readers.unknown import unknown_work


def joined(*messages):
    return each_once([Notice(f"r{place}", message) for place, message in enumerate(messages)])


def test_many_warnings_of_one_template_are_said_once_in_each_language():
    (one,) = joined(*(unknown_work({"WARP": time_us}) for time_us in (5, 6, 7e3, 8, 9)))
    assert one.also == ("r1", "r2", "r3", "r4")
    assert str(one.message).endswith(". Likewise r1, r2, r3 and 1 more")
    assert "未知类型" in one.message.to("zh")


def test_a_few_warnings_keep_their_own_figures():
    assert len(joined(*(unknown_work({"WARP": time_us}) for time_us in (5, 6, 7)))) == 3


def test_another_cause_keeps_a_warning_apart():
    causes = [say("it is empty")] * 4 + [say("it is cut off"), verbatim("Permission denied")]
    warnings = joined(*(say("cannot be read: {cause}", cause=cause) for cause in causes))
    assert [each.path for each in warnings] == ["r0", "r4", "r5"]


def test_warnings_that_name_different_ranks_are_joined():
    assert len(joined(*(say("{ranks} is odd", ranks=name_ranks([rank])) for rank in range(4)))) == 1
