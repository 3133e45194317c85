import pytest

from reportgen.model.capture import AUTOGRAD_LINKS, COMM_TASKS, Group
from tests.captures import analysed, capture, span, table


def totals(*captures):
    return analysed(*captures).tables["overall"].set_index("path")["total_us"].to_dict()


def leaf_of(kernel, **others):
    run = analysed(capture(kernels=[span(100, 110, **kernel)], **others))
    return run.tables["operators"]["path"].item().removeprefix("Computing Time/")


@pytest.mark.parametrize(
    ("kernel", "leaf"),
    [
        ({"type": "PagedAttentionMask", "core": "cube"}, "Paged Attention"),
        ({"name": "aclnnInplaceCopy_TensorMoveAiCore", "type": "TensorMove"}, "SDMA/Tensor Move"),
        ({"type": "FlashAttentionScoreGrad", "core": "cube"}, "Flash Attention/Backward/Cube"),
        ({"type": "Conv2DBackpropInput", "core": "cube"}, "Conv/Backward/Cube"),
        ({"type": "Conv2DFallback"}, "Conv/Forward"),
        ({"type": "ConvertWeight", "core": "vector"}, "Other Vector/No Trans"),
        ({"type": "MatmulAllReduce", "core": "cube"}, "Matmul/Cube"),
        ({"type": "Gelu", "core": "cube"}, "Other Cube"),
        ({"name": "aclnnCast"}, "Other Kernels/Trans"),
    ],
)
def test_a_kernel_with_no_host_op_goes_by_its_type(kernel, leaf):
    assert leaf_of(kernel) == leaf


CAST = {"type": "Cast", "core": "vector", "launch": 20, "launch_thread": 1}


def test_the_outermost_host_op_with_a_family_owns_the_kernel():
    ops = [span(0, 50, name="forward"), span(10, 20, name="aten::conv2d"), span(15, 20, name="aten::mm")]
    assert leaf_of(CAST, host_ops=ops) == "Conv/Forward/Vector"


def test_a_host_op_on_another_thread_owns_nothing():
    assert leaf_of(CAST, host_ops=[span(10, 30, name="aten::conv2d", thread=2)]) == "Other Vector/Trans"


def test_autograds_thread_makes_an_op_backward():
    link = dict.fromkeys(AUTOGRAD_LINKS.dtypes, 0) | {"backward_thread": 1}
    links = AUTOGRAD_LINKS.from_rows([link])
    assert leaf_of(CAST, host_ops=[span(10, 30, name="aten::conv2d")], autograd_links=links).startswith(
        "Conv/Back"
    )


def test_concurrent_streams_make_children_exceed_their_parent():
    tree = totals(capture(kernels=[span(0, 10, type="MatMul"), span(5, 15, type="MatMul")]))
    assert (tree["Computing Time"], tree["Computing Time/Matmul"]) == (15, 20)
    assert tree["Communication(Not Overlapped) Time"] == 0


def test_wait_is_that_of_the_least_stalled_plane_without_acknowledgements():
    first = ["notify_wait", "rdma_send", "rdma_send", "notify_wait"]
    tasks = [span(10 + 10 * i, 20 + 10 * i, plane=0, type=type_) for i, type_ in enumerate(first)]
    tasks += [span(10, 45, plane=1, type="notify_wait"), span(10, 50, plane=2, type="memcpy")]
    tree = totals(
        capture(
            kernels=[span(0, 13)],
            ops=[span(10, 50)],
            comm_tasks=table(COMM_TASKS, tasks, group="g"),
            groups=(Group("g", role="dp", name="Group g Communication"),),
        )
    )
    assert tree["Communication(Not Overlapped) Time/dp/Wait"] == 7
    assert tree["Communication(Not Overlapped) Time/dp/Transmit"] == 30


def test_real_captures_give_the_expected_trees(built, expected):
    reference = expected("overall-metrics.json")["by_spec"]
    for folder, rows in reference["ranks"].items():
        _, vendor, name, rank_folder = folder.split("/")
        run = built(f"{vendor}/{name}")
        (rank,) = (origin.rank for origin in run.inputs if origin.path == rank_folder)
        ours = run.tables["overall"].query("rank == @rank", local_dict={"rank": rank}).set_index("path")
        assert set(ours.index) == set(rows), folder
        for path, values in rows.items():
            found = ours.loc[path, reference["columns"][: len(values)]].tolist()
            assert found == pytest.approx(values, abs=reference["tolerance_us"]), (folder, path)
