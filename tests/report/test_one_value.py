"""A figure that goes by one name has one value, on every page."""

import pytest

from reportgen.model.tables import results
from reportgen.report.pages import breakdown, host, layout, overall
from reportgen.report.scope import ALL
from tests.captures import analysed, capture, span


def of_all(table):
    return table[(table["step"] == ALL) & (table["rank"] == ALL)]


def test_layout_and_breakdown_give_the_same_own_time(demo_run):
    listed = breakdown.page(demo_run).data["own"].query("step == 'all'").set_index("rank")["own_us"]
    cells = layout.page(demo_run).data[f"values {layout.FULL_VIEW}"].query("step == 'all'")
    painted = cells.set_index("element")["own_us"]
    assert painted.to_dict() == pytest.approx(listed.to_dict())
    assert painted.idxmax() == 5  # the simulated slow rank


def test_every_mean_of_idle_time_covers_all_ranks(demo_run):
    page, steps = host.page(demo_run), demo_run[results.BREAKDOWN]
    idle_us = (steps["step_time_us"] - steps["computing_us"] - steps["exposed_communication_us"]).mean()
    assert len(page.context["ranks"]) < len(demo_run.info.ranks)
    assert of_all(page.data["causes"])["idle_us"].sum() == pytest.approx(idle_us)
    by_step = page.data["by_step"].query("rank == 'all'").groupby("step")["idle_us"].sum()
    assert by_step.mean() == pytest.approx(idle_us)
    assert of_all(page.data["nest"])["idle_us"].sum() == pytest.approx(idle_us, rel=0.01)


def test_the_model_has_the_passes_of_the_timeline(demo_run):
    passes, nest = (demo_run[table].query("rank == 5") for table in (results.PASSES, results.NEST))
    drawn = (passes["end_us"] - passes["start_us"]).groupby(passes["direction"]).sum()
    phases = (nest["device_us"] + nest["idle_us"]).groupby(nest["path"].str.split("/").str[0]).sum()
    assert phases[["forward", "backward"]].to_dict() == pytest.approx(drawn.to_dict(), rel=0.01)


def test_a_wait_at_a_hidden_barrier_is_not_put_down_to_python(demo_run):
    page = host.page(demo_run)
    largest = of_all(page.data["causes"]).iloc[0]
    assert largest["cause"] == "barrier"
    assert largest["idle_us"] == pytest.approx(demo_run[results.OWN_TIME]["barrier_us"].mean(), rel=0.01)
    assert set(of_all(page.data["gaps"])["cause"].head(10)) == {"barrier"}


def test_a_partial_rank_is_left_out_of_the_mean_and_the_spread(monkeypatch):
    def rank(number, kernels):
        return capture(number, [span(at * 100, at * 100 + 100, step=1) for at in range(kernels)])

    monkeypatch.setattr(overall, "partial_ranks", lambda run: [2])
    page = overall.page(analysed(rank(0, 10), rank(1, 12), rank(2, 2)))
    tree, kernels = (page.data[name].query("rank == 'all'") for name in ("tree", "kernels"))
    assert tree.set_index("category")["total_us"]["Computing"] == 1100
    assert kernels[["total_us", "spread_us", "ranks"]].to_numpy().tolist() == [[1100, 200, 2]]
    assert page.data["kernels"].query("rank == '2'")["total_us"].tolist() == [200]


def test_ranks_with_no_host_events_have_a_mean_too():
    run = analysed(*(capture(rank, [span(0, 10), span(20 + 10 * rank, 50)]) for rank in (0, 1)))
    assert host.page(run).data["causes"].query("rank == 'all'")["idle_us"].tolist() == [15]
