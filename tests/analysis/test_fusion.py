import ast
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reportgen.analysis.fusion import alignment, drawing, rewrite
from reportgen.analysis.fusion.kernels import Cut, profiled_splits
from reportgen.analysis.fusion.split import Rejected, plain_split, split_dim, split_of
from reportgen.digest.reduction import reduce
from reportgen.model.digest import unpack
from reportgen.model.fused_graph import Graph, Node, Port, Tensor, row_major
from reportgen.model.sizes import canonical, size_of, symbol
from reportgen.model.tables import digested
from reportgen.readers import discover


@pytest.fixture(scope="module")
def known(samples):
    return json.loads((samples / "expected/split-fusion.json").read_text())


def size(value):
    names = {name: symbol(name) for name in re.findall(r"[a-z]\w*", str(value))}
    return size_of(ast.parse(str(value), mode="eval").body, names)


def sizes(values):
    return tuple(map(size, values))


def graph_of(given, dtype):
    nodes = [
        Node(
            node["name"],
            node["type"],
            tuple(Port(port.split(":")[0], int(port.split(":")[1])) for port in node["inputs"]),
            tuple(node.get("axes", ())),
            tuple(
                Tensor(dtype, tuple(t["axes"]), sizes(t["repeats"]), sizes(t["strides"]))
                for t in node.get("outputs", ())
            ),
            node.get("index"),
            size(node.get("offset", 0)),
        )
        for node in given["nodes"]
    ]
    return Graph("", {name: size(value) for name, value in given["axes"].items()}, {n.name: n for n in nodes})


def test_splits_have_their_expected_cases_offsets_scores_and_groups(known):
    for case in known["splits"]:
        extents = [1] * 512 if case["extents"] == "512 times 1" else sizes(case["extents"])
        split = plain_split(case["dtype"], sizes(case["input_shape"]), case["split_dim"], extents)
        after = rewrite.offset_loads(split)
        loads = [after.nodes[f"load_{i}"] for i in range(len(extents))]
        found = {
            "split_dim": split.dim,
            "first_dim": split.is_first_dim,
            "cases": split.cases,
            "case_count": len(split.cases),
            "offsets": tuple(canonical(load.offset) for load in loads),
            "last_offset": loads[-1].offset,
            "load_strides": [tuple(map(canonical, load.outputs[0].strides)) for load in loads],
            "nodes_before": len(split.graph.nodes),
            "nodes_after": len(after.nodes),
            "score": alignment.score(split).value,
            "vendor_score": alignment.score(split, as_vendor=True).value,
            "preferred": alignment.preferred(split),
            "group_cap": alignment.group_cap(len(extents)),
            "groups": [[group.start, group.stop] for group in alignment.groups(split)],
            "grouped_proposal": bool(alignment.proposal(split)),
        }
        wanted = {"score": None} | case
        for key in ("name", "note", "dtype", "input_shape", "extents", "vendor_test_asserts"):
            wanted.pop(key, None)
        if "offsets" in wanted:
            wanted["offsets"] = sizes(wanted["offsets"])
        if "load_strides" in wanted:
            wanted["load_strides"] = list(map(sizes, wanted["load_strides"]))
        for values in (wanted, case["vendor_test_asserts"]):
            assert {key: found[key] for key in values} == values, case["name"]


def test_graphs_are_rewritten_node_for_node_in_topological_order(known):
    for case in known["graphs"]:
        split = split_of(graph_of(case["before"], case["dtype"]), "sp")
        after = rewrite.offset_loads(split)
        assert (split.dim, after) == (case["split_dim"], graph_of(case["after"], case["dtype"])), case["name"]
        order = list(after.nodes)
        assert all(
            port.node in order[:i] for i, name in enumerate(order) for port in after.nodes[name].inputs
        )


def test_what_is_no_split_is_rejected_with_its_reason(known):
    for case, reason in zip(known["rejected"], ("add up", "number of dimensions", "0 and 1"), strict=True):
        with pytest.raises(Rejected, match=reason):
            split_dim(case["input_shape"], case["output_shapes"])


def test_real_profiles_give_their_inferred_splits(known, samples):
    for path, wanted in known["profiles"].items():
        (capture,) = discover([samples / path]).sources[0].read()
        operators = unpack([reduce(capture)], digested.OPERATORS)[0].assign(rank=0)
        assert operators["count"][operators["type"] == "Slice"].sum() == wanted["slice_kernels"]
        found = sorted(profiled_splits(operators), key=lambda each: -each.total_us)
        assert [(each.inferred, each.cut, each.kernels, round(each.total_us, 2)) for each in found] == [
            (
                True,
                Cut(
                    alignment.plain_dtype(e["dtype"]),
                    tuple(e["input_shape"]),
                    e["split_dim"],
                    tuple(e["extents"]),
                ),
                e["kernels"],
                e["total_us"],
            )
            for e in wanted["inferred"]
        ]


def run(graph, buffers):
    values, outputs = {}, {}
    for node in rewrite.in_order(graph.nodes).values():
        inputs = [values[port.node][port.output] for port in node.inputs]
        if node.type == "Data":
            values[node.name] = [buffers[node.index]]
        elif node.type == "Load":
            steps = zip(np.indices(node.outputs[0].repeats), node.outputs[0].strides, strict=True)
            values[node.name] = [inputs[0][node.offset + sum(index * stride for index, stride in steps)]]
        elif node.type == "Split":
            dim = split_dim(inputs[0].shape, [piece.repeats for piece in node.outputs])
            values[node.name] = np.split(
                inputs[0], np.cumsum([p.repeats[dim] for p in node.outputs[:-1]]), dim
            )
        elif node.type == "Output":
            outputs[node.index] = inputs[0].tolist()
        else:
            values[node.name] = [sum(inputs)]
    return outputs


@settings(max_examples=80, deadline=None)
@given(
    others=st.lists(st.integers(1, 3), max_size=3),
    pieces=st.lists(
        st.tuples(st.integers(1, 4), st.sampled_from(["store", "add", "join", "unread"])),
        min_size=2,
        max_size=7,
    ),
    position=st.integers(0, 3),
    offset=st.integers(0, 9),
)
def test_rewritten_graphs_compute_the_same_outputs(others, pieces, position, offset):
    dim, extents = min(position, len(others)), [extent for extent, _ in pieces]
    plain = plain_split("float16", (*others[:dim], sum(extents), *others[dim:]), dim, extents)
    nodes, axes, column = dict(plain.graph.nodes), plain.node.axes, (*others[:dim], 1, *others[dim:])
    nodes["load"] = replace(plain.load, offset=offset)
    nodes["w"] = Node("w", "Data", index=1)
    nodes["bias"] = Node(
        "bias", "Load", (Port("w"),), axes, (Tensor("float16", axes, column, row_major(column)),)
    )
    for i, (extent, use) in enumerate(pieces):
        store = nodes[f"store{i}"]
        if use == "unread":
            del nodes[f"store{i}"], nodes[f"out{i}"]
        elif use != "store":
            other = Port("bias") if use == "add" else Port("split", extents.index(extent))
            nodes[f"add{i}"] = replace(store, name=f"add{i}", type="Add", inputs=(*store.inputs, other))
            nodes[store.name] = replace(store, inputs=(Port(f"add{i}"),))
    split = split_of(replace(plain.graph, nodes=nodes), "split")
    buffers = np.random.default_rng(offset).permutation(2000).reshape(2, -1)
    after = rewrite.offset_loads(split)
    assert "Split" not in {node.type for node in after.nodes.values()}
    assert run(after, buffers) == run(split.graph, buffers)
    assert run(rewrite.grouped(split, alignment.groups(split)), buffers) == run(split.graph, buffers)


def test_512_pieces_are_drawn_in_a_few_boxes_that_count_every_node():
    boxes = drawing.boxes(rewrite.offset_loads(plain_split("int8", (4, 512), 1, [1] * 512)))
    assert sum(box["nodes"] for box in boxes) == 2048
    titles = [str(box["title"]) for box in boxes if box["column"] == 1]
    assert titles == [*(f"Load at {offset}" for offset in range(4)), "507 more", "Load at 511"]


def kernels(*rows):
    columns = ["rank", "type", "name", "input_shapes", "output_shapes", "count", "first_ns"]
    return pd.DataFrame(rows, columns=columns).assign(input_dtypes="INT32;DT_BF16", total_us=2.0)


def test_split_kernels_merge_over_ranks_and_bad_ones_give_a_reason():
    good, *bad = profiled_splits(
        kernels(
            *((rank, "SplitV", "a", '";4,6;2"', '"4,2;4,4"', 3, 0) for rank in (0, 1)),
            (0, "Split", "b", None, None, 1, 0),
            (0, "Split", "c", "4,6", "4,2;4,2", 1, 0),
            (0, "Split", "d", "4,6", "2,6;4,3", 1, 0),
        )
    )
    assert (good.cut, good.kernels, good.total_us, good.ranks) == (Cut("bf16", (4, 6), 1, (2, 4)), 6, 4.0, 2)
    for found, reason in zip(bad, ("not recorded", "no input has", "dimensions 0 and 1"), strict=True):
        assert reason in str(found.cut)


def test_slices_are_pieces_in_order_of_appearance_only_where_they_cover_the_input():
    found = profiled_splits(
        kernels(
            (0, "Slice", "a", "4,6", "4,2", 1, 9),
            (0, "Slice", "b", "4,6", "4,4", 1, 5),
            (1, "Slice", "a", "4,6", "4,2", 4, 0),
            (2, "Slice", "a", "4,6", "4,2", 6, 0),
            (3, "Slice", "a", "-1,6", "N/A", 6, 0),
        )
    )
    assert [each.cut.extents for each in found] == [(4, 2), (2, 2, 2)]
