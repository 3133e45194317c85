import zlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reportgen.digest.reduction import reduce
from reportgen.errors import ReportgenError
from reportgen.kernels.catalogue import short_name
from reportgen.model.tiles import GZIP, Form, Tile, Track, decode, encode
from reportgen.store import saved
from tests.captures import analysed, capture, span

TIMES = st.integers(0, 10) | st.integers(0, 1 << 50)


@given(
    st.lists(st.tuples(TIMES, TIMES, st.integers(0, 299)), min_size=1, max_size=30),
    st.sampled_from([1, 1000]),
)
def test_a_tile_decodes_to_what_was_encoded(events, unit):
    starts, lengths, form = np.array(events).T
    forms = [Form(f"op {number}", "op") for number in range(300)]
    launches = form % (len(events) + 1) - 1
    tile = Tile(
        [Track("thread", "1")], [len(events)], forms, form, starts * unit, (starts + lengths) * unit, launches
    )
    again = decode(encode(tile))
    assert again[:3] == tile[:3]
    assert np.array_equal(again[3:], tile[3:])


def host_ahead():
    """The host launches both steps' kernels before the first has ended."""
    kernels = [
        span(20, 500, stream=10, launch=12, launch_thread=1),
        span(500, 900, stream=7, launch=112, launch_thread=1),
        span(900, 950, stream=10, launch=132, launch_thread=1),
    ]
    host_ops = [span(at, at + 10, name=f"op {at}") for at in (10, 110, 130)]
    marks = [span(0, 100, step=1), span(100, 200, step=2)]
    return capture(0, kernels, marks=marks, host_ops=host_ops, origin={"platform": "gpu"})


@pytest.mark.parametrize("at_once", [1, 1000])
def test_a_launch_shares_a_tile_with_its_kernel_and_streams_follow_the_host_by_number(monkeypatch, at_once):
    monkeypatch.setattr("reportgen.digest.tiles.EVENTS_AT_ONCE", at_once)
    first, second = map(decode, reduce(host_ahead()).tiles.values())
    assert first.launches.tolist() == [-1, 0]
    assert second.tracks == [("thread", "1"), ("stream", "7"), ("stream", "10")]
    assert second.launches.tolist() == [-1, -1, 0, 1]
    assert second.starts_ns.tolist() == [0, 20_000, 390_000, 790_000]


def test_detail_lists_the_outermost_operators_and_the_kernels():
    host_ops = [
        span(0, 9, name="outer"),
        span(1, 2, name="inner"),
        span(0, 20, name="mine", kind="annotation"),
    ]
    run = analysed(capture(0, [span(5, 30, stream=7, launch=1, launch_thread=1)], host_ops=host_ops))
    detail = run.tables["detail"]
    assert list(detail.columns) == ["rank", "step", "lane", "name", "kind", "start_us", "end_us"]
    assert detail.assign(end_us=detail["end_us"] - detail["start_us"]).iloc[
        :, [2, 3, 4, 6]
    ].to_numpy().tolist() == [
        ["Annotations", "mine", "annotation", 20],
        ["Operators", "outer", "dispatch", 9],
        ["Stream 7", "kernel", "kernel", 25],
    ]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-9],
        lambda data: data[:20] + bytes([data[20] ^ 1]) + data[21:],
        lambda data: zlib.compress(zlib.decompress(data, GZIP)[:-1], wbits=GZIP),
        lambda data: "text",
    ],
)
def test_damaged_tiles_are_refused_with_the_files_name(tmp_path, damage):
    saved.save(analysed(host_ahead()), tmp_path)
    file = tmp_path / "tables" / "tiles.parquet"
    tiles = pd.read_parquet(file)
    tiles.assign(data=tiles["data"].map(damage)).to_parquet(file)
    with pytest.raises(ReportgenError, match=r"tiles\.parquet: is damaged"):
        saved.load(tmp_path)


@pytest.mark.parametrize(
    ("kernel", "label"),
    [
        (
            "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float> >(int)",
            "CUDAFunctor_add",
        ),
        (
            "void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float, at::native::MeanOps<float> > >()",
            "MeanOps",
        ),
        (
            "void at::native::(anonymous namespace)::CatArrayBatchedCopy<c10::BFloat16, 4>(int)",
            "CatArrayBatchedCopy",
        ),
        ("void cutlass::Kernel2<cutlass_80_tensorop_s1688gemm>(Params)", "cutlass_80_tensorop_s1688gemm"),
        ("Memcpy HtoD (Pageable -> Device)", "Memcpy HtoD (Pageable -> Device)"),
        ("triton_poi_fused_add_0", "triton_poi_fused_add_0"),
    ],
)
def test_a_kernels_label_is_what_tells_it_apart(kernel, label):
    assert short_name(kernel) == label
