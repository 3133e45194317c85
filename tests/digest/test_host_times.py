import tracemalloc

from reportgen.digest.host.times import MOST_HOST_OPS, host_times
from tests.captures import capture, span


def test_a_new_name_in_every_step_needs_no_cell_for_each_step_and_name():
    count = 3000
    marks = [span(step * 10_000, step * 10_000 + 10_000, step=step) for step in range(count)]
    ops = [span(step * 10_000, step * 10_000 + step + 1, name=f"batch {step}") for step in range(count)]
    rank = capture(marks=marks, host_ops=ops)
    tracemalloc.start()
    table = host_times(rank)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < count * count
    longest = range(count - MOST_HOST_OPS, count)
    assert dict(zip(table["name"], table["total_us"], strict=True)) == {
        f"batch {step}": step + 1 for step in longest
    }
