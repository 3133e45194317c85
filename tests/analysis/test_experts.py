import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reportgen import pipeline
from reportgen.analysis.experts import eplb
from reportgen.analysis.experts.load import Load
from reportgen.analysis.experts.plan import plan
from reportgen.digest.reduction import reduce
from reportgen.errors import ReportgenError
from reportgen.model.digest import unpack
from reportgen.model.settings import ExpertSettings, Settings
from reportgen.model.tables import digested
from reportgen.report import render
from reportgen.report.placements import placement_files
from reportgen.simulate.experts import write_experts
from tests.captures import capture, span


def analysed(path, **experts):
    return pipeline.analyse([path], Settings(jobs=1, experts=ExpertSettings(**experts)), lambda each, _: each)


def dump(folder, *ranks, **config):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model_gen_config.json").write_text(
        json.dumps({"num_moe_layers": 2, "num_of_experts": 4} | config)
    )
    for rank, text in enumerate(ranks):
        (folder / f"decode_{rank}.csv").write_text(text, encoding="utf-8")
    return folder


def deploy(path, layers):
    listed = [
        {
            "layer_id": n,
            "device_list": [{"device_id": rank, "device_expert": ids} for rank, ids in enumerate(layer)],
        }
        for n, layer in enumerate(layers)
    ]
    path.write_text(json.dumps({"moe_layer_count": len(layers), "layer_list": listed}))


def said(run):
    return "\n".join(f"{notice.path} {notice.message}" for notice in run.warnings)


@pytest.mark.parametrize(
    ("stage", "total", "largest", "first", "mean"),
    [
        ("prefill", 243269632, (4028146, 4, 0), 3.6381, 3.6564),
        ("decode", 14697255, (273144, 43, 3), 2.1423, 1.5993),
    ],
)
def test_the_hotspot_sample(samples, stage, total, largest, first, mean):
    run = analysed(samples / "data/experts/hotspot")
    cells = run.tables["experts"].query("stage == @stage")
    assert cells["tokens"].sum() == total
    assert tuple(cells.loc[cells["tokens"].idxmax(), ["tokens", "layer", "slot"]]) == largest
    ratios = run.tables["expert_layers"].query(f"load == '{stage}-unbalanced' and over == 'slots'")[
        "imbalance"
    ]
    assert (ratios.iloc[0], ratios.mean()) == pytest.approx((first, mean), abs=1e-4)
    assert run.tables["expert_loads"]["ranks"].tolist() == [64, 64]
    assert run.tables["expert_loads"]["over_ranks"].isna().all()
    assert "no complete snapshot" in said(run)


def test_dense_layers_shift_the_rows(samples):
    run = analysed(samples / "data/experts/hotspot", dense_layers=(0, 2))
    cells = run.tables["experts"].query("stage == 'decode'").set_index(["layer", "slot"])["tokens"]
    assert cells[1, 1] == 35661
    assert run.tables["expert_loads"]["layer_count"][0] * 4 == 244
    assert set(range(61)) - {layer for layer, _ in cells.index} == {0, 2, 60}


def test_the_deployment_sample(samples):
    cells = analysed(samples / "data/experts/deployment").tables["experts"]
    assert len(cells) == 18560
    assert cells["tokens"].isna().all()
    assert (cells.groupby("layer")["expert"].nunique() == 256).all()
    copies = cells.query("layer == 0")["expert"].value_counts()
    assert ((copies > 1).sum(), copies[10]) == (53, 6)
    assert (cells.groupby(["layer", "rank"])["expert"].nunique() < 5).sum() == 49


def test_a_deployment_that_does_not_fit_is_shown_apart(tmp_path):
    deploy(dump(tmp_path, "1,2\n3,4", "5,6\n7,8") / "map.json", [[[0, 1, 2], [3, 0, 1]]] * 2)
    run = analysed(tmp_path)
    assert "map.json does not fit decode_0.csv" in said(run)
    assert run.tables["expert_loads"]["kind"].tolist() == ["slots", "placement"]


def test_hot_spots_of_different_layers_do_not_cancel(tmp_path):
    run = analysed(dump(tmp_path, "3,3\n1,1", "1,1\n3,3"))
    assert run.tables["expert_loads"].loc[0, ["over_ranks", "predicted"]].tolist() == [1.5, 1]
    assert [finding.kind for finding in run.findings] == ["expert-imbalance"]


def test_snapshots_are_cumulative_and_a_cut_off_one_is_lost(tmp_path):
    run = analysed(dump(tmp_path, "1,1\n1,1\n4,4\n4,4\n9,9", "1,1\n1,1\n2,2\n2,2", collection_Interval=8))
    assert run.tables["experts"]["tokens"].sum() == 24
    assert run.tables["expert_history"][["end", "imbalance"]].to_numpy().tolist() == [[8, 1], [16, 1.5]]
    assert "decode_0.csv ends in a cut-off snapshot" in said(run)


@pytest.mark.parametrize(("text", "kept"), [("1,2\n3,4\n5\n7,8", 6), ("1,2\n3,4\n5,x\n7,8", 7)])
def test_a_damaged_row_is_named_and_shifts_no_layer(tmp_path, text, kept):
    run = analysed(dump(tmp_path, text, "1,1\n1,1\n2,2\n2,2"))
    assert "decode_0.csv has 1 row" in said(run)
    assert "line 3" in said(run)
    assert len(run.tables["experts"]) == kept
    assert run.tables["experts"].query("layer == 1 and rank == 0")["tokens"].tolist() == [7, 8]


def test_a_file_saved_by_a_spreadsheet_reads_alike(tmp_path):
    run = analysed(dump(tmp_path, '\ufeff1;"2";\r\n;;\r\n3;4;\r\n', "5\t6\n7\t8"))
    assert (run.warnings, run.tables["experts"]["tokens"].tolist()) == ((), [1, 2, 5, 6, 3, 4, 7, 8])


def test_shared_experts_are_not_counted_and_stay_in_place(tmp_path):
    deploy(dump(tmp_path, "3,3,99\n3,3,99", "1,1,0\n1,1,0") / "map.json", [[[0, 1, 4], [2, 3, 4]]] * 2)
    tables = analysed(tmp_path).tables
    assert tables["expert_loads"]["over_ranks"][0] == 1.5
    assert set(tables["expert_plan"].query("slot == 2")["expert"]) == {4}


def test_a_rank_with_only_the_shared_expert_is_not_compared(tmp_path):
    run = analysed(dump(tmp_path, "99\n99", "1,1\n1,1", "1,1\n1,1", num_dangling_shared_experts=1))
    assert (run.warnings, run.tables["expert_loads"]["over_ranks"][0]) == ((), 1)


def test_two_dumps_that_no_name_tells_apart_are_not_mixed(tmp_path):
    dump(tmp_path / "a", "1,1\n1,1")
    dump(tmp_path / "b", "2,2\n2,2")
    run = analysed(tmp_path)
    assert "b/decode_0.csv is left out" in said(run)
    assert run.tables["experts"]["tokens"].sum() == 4


def test_simulated_dumps_read_back_as_before_and_after(tmp_path):
    write_experts(tmp_path, 0)
    run = analysed(tmp_path)
    ratios = run.tables["expert_loads"].set_index("version")["over_ranks"]
    assert (run.warnings, run.info.simulated) == ((), True)
    assert ratios["balanced"] < ratios["unbalanced"]


def test_sglang_load_has_dense_layers_and_is_planned_for_given_ranks(tmp_path):
    (tmp_path / "load.json").write_text('{"logical_count": [[0, 0, 0, 0], [6.5, 1, 1, 1]]}')
    tables = analysed(tmp_path, ranks=2, redundant_slots=2).tables
    assert tables["experts"][["layer", "tokens"]].to_numpy().tolist() == [[1, 6.5], [1, 1], [1, 1], [1, 1]]
    assert tables["experts"]["rank"].isna().all()
    assert len(tables["expert_plan"]) == 6


def test_a_model_config_alone_says_what_is_missing(tmp_path):
    assert "no readable expert load" in said(analysed(dump(tmp_path)))


def test_a_pickle_is_never_loaded(tmp_path):
    (tmp_path / "expert_distribution_recorder_1.5.pt").write_bytes(b"PK")
    with pytest.raises(ReportgenError, match="Convert it"):
        analysed(tmp_path)


def test_a_group_of_experts_stays_on_one_node():
    placed = eplb.place(np.array([[9.0, 1, 8, 1, 1, 1, 2, 1]]), ranks=4, slots=3, groups=4, nodes=2)
    assert [set(node) for node in placed.reshape(2, -1) // 2] == [{0, 2}, {1, 3}]


@given(st.integers(0, 2**32), st.integers(2, 6), st.integers(1, 4), st.integers(2, 6), st.integers(0, 2))
def test_an_offered_placement_is_whole_even_and_better(seed, ranks, slots, new_ranks, spare):
    count = ranks * slots
    values = np.random.default_rng(seed).lognormal(2, seed % 3, (3, ranks, slots)).round()
    in_order = np.broadcast_to(np.arange(count).reshape(ranks, slots), values.shape)
    names = {"id": "a", "path": "a", "stage": None, "version": "unbalanced", "kind": "slots"}
    load = Load(
        **names, layers=np.arange(3), layer_count=3, values=values, experts=in_order, routed_count=count
    )
    redundant = -count % new_ranks + spare * new_ranks
    tokens, new_slots = values.reshape(3, -1), (count + redundant) // new_ranks
    if new_slots <= count:
        for layer in eplb.place(tokens, new_ranks, new_slots):
            assert set(layer.ravel()) == set(range(count))
            assert all(len(set(rank)) == new_slots for rank in layer)
    offered = plan(load, ExpertSettings(ranks=new_ranks, redundant_slots=redundant), lambda _: None).experts
    if offered is not None:
        assert offered.shape == (3, new_ranks, new_slots)
        assert all(len(set(rank)) == new_slots for layer in offered for rank in layer)
        assert all(set(layer.ravel()) == set(range(count)) for layer in offered)
        busiest = sum(
            max(sum(row[expert] / (layer == expert).sum() for expert in rank) for rank in layer)
            for row, layer in zip(tokens, offered, strict=True)
        )
        assert busiest * new_ranks < values.sum(axis=2).max(axis=1).sum() * ranks


def test_grouped_matmul_time_goes_to_the_layer_that_launched_it():
    layer, launch = "Decoder_layer::Execute", "aclnnGroupedMatmulV4"
    calls = [layer, layer, launch, launch, "LmHead::Execute", layer, layer, launch]
    launching = capture(
        kernels=[span(0, us, name="GroupedMatmul") for us in (1, 2, 4)],
        host_ops=[span(place, place + 1, name=name) for place, name in enumerate(calls)],
    )
    time, counts = unpack([reduce(launching), reduce(capture())], digested.EXPERT_TIME)
    assert time[["stage", "layer", "time_us"]].to_numpy().tolist() == [["decode", 1, 7]]
    assert counts == [1, 0]


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"redundant_slots": 1}, "redundant_slots = 2 would"), ({"nodes": 3}, "as if on one node")],
)
def test_settings_that_cannot_be_followed_give_a_warning(tmp_path, settings, words):
    assert words in said(analysed(dump(tmp_path, "9,8\n9,8\n", "1,2\n1,2\n"), **settings))


def test_a_dump_past_the_limit_is_refused_before_its_array_is_made(tmp_path):
    dump(tmp_path, num_moe_layers=100)
    (tmp_path / "decode_9999.csv").write_text("1,2,3\n" * 100)
    assert "over 2,000,000 cells" in said(analysed(tmp_path))


@pytest.mark.parametrize("nodes", [1, 4])
def test_both_placement_files_keep_the_rules_of_their_engines_loaders(tmp_path, nodes):
    tokens = np.random.default_rng(0).lognormal(5, 1.5, (61, 256)).round()
    tokens[:3] = 0
    (tmp_path / "load.json").write_text(json.dumps({"logical_count": tokens.tolist()}))
    files = placement_files(analysed(tmp_path, ranks=32, redundant_slots=32, groups=8, nodes=nodes))
    ascend, sglang = map(json.loads, files.values())

    assert ascend["moe_layer_count"] == len(ascend["layer_list"]) == 58
    placed = [[device["device_expert"] for device in layer["device_list"]] for layer in ascend["layer_list"]]
    assert all(len(rank) == len(set(rank)) == 9 for layer in placed for rank in layer)
    # SGLang passes the keys on as arguments, and looks up every expert of every layer, dense or not.
    (layers,) = sglang.values()
    assert (list(sglang), np.shape(layers)) == (["physical_to_logical_map"], (61, 288))
    assert all(set(layer) == set(range(256)) for layer in layers)
    assert layers[3:] == np.reshape(placed, (58, -1)).tolist()


def test_a_load_by_expert_names_its_hottest_rank(tmp_path):
    (tmp_path / "load.json").write_text('{"logical_count": [[1, 1, 5, 5]]}')
    run = analysed(tmp_path, ranks=2)
    assert [*map(str, run.findings[0].evidence)] == ["Layer 0 is the worst: rank 1 has 1.67 times the mean."]
    assert "The worst is rank 1 in layer 0" in render(run)


def test_the_worst_load_leads(built):
    assert "prefill" in built("experts/hotspot").verdict.title
