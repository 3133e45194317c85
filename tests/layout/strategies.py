"""Small valid layouts of every algorithm."""

from contextlib import suppress
from itertools import product

from hypothesis import strategies as st

from reportgen.layout import ALGORITHMS, Layout, LayoutError

STYLES = (
    {},
    {"moe_tp": 1},
    {"experts": "classic"},
    {"cp_algo": "hybrid_cp_algo", "ulysses": 2, "window": 2},
    {"cp_algo": "megatron_cp_algo", "window": 2},
    {"tp2d": [2, 1]},
)


def valid_layouts():
    sizes = product((1, 2, 3), (1, 2, 4), (1, 2, 4), (1, 2, 3), (1, 2, 4))
    for (tp, cp, dp, pp, ep), algorithm, style in product(sizes, ALGORITHMS.values(), STYLES):
        with suppress(LayoutError):
            yield Layout.of(algorithm=algorithm, tp=tp, cp=cp, dp=dp, pp=pp, ep=ep, **style)


layouts = st.sampled_from(list(valid_layouts()))
