"""The operations of fused attention, from the pairs of a query and a key that its mask lets through."""

import re
from math import inf
from typing import NamedTuple

from reportgen.kernels.tensors import Count, Tensor

COMPRESSED_MASK = (2048, 2048)
"""What Ascend is given in place of a causal mask, whatever the sequence's length."""
FROM_BOTTOM_RIGHT = "2"
"""The `custom_mask_type` of a causal mask whose last query sees the last key."""


class Signature(NamedTuple):
    """Where an ATen operator has what. Arguments are counted from the dropout, which is the first fraction."""

    sequence_axis: int
    causal: int
    window: tuple[int, ...] = ()  # how far a query sees to its left, and then to its right


SIGNATURES = {
    "aten_flash_attention_forward": Signature(1, causal=1, window=(4, 5)),
    "aten_flash_attention_backward": Signature(1, causal=1, window=(5, 6)),
    "aten_efficient_attention_forward": Signature(1, causal=1, window=(5,)),
    "aten_efficient_attention_backward": Signature(1, causal=3, window=(7,)),
    "aten_scaled_dot_product_efficient_attention_backward": Signature(2, causal=2),
    r"aten_(cudnn_|scaled_dot_product_\w*)attention(_for_cpu)?(_forward|_backward)?": Signature(2, causal=1),
}


def count(words: str, inputs: list[Tensor], outputs: list[Tensor], values: list[str]) -> Count:
    is_backward = bool(re.search("backward|grad", words))
    if words.startswith("flash_attention_score"):
        query, key, value = inputs[:3]
        keys_seen = _keys_seen_on_ascend(query, key, inputs[3:], outputs)
    else:
        query, key, value, *others = inputs[is_backward:]
        keys_seen = _keys_seen_in_aten(words, query, key, others, values)
    # How many of the pass's matmuls have the keys' head size, and how many the values'.
    with_keys, with_values = (3, 2) if is_backward else (1, 1)
    products = with_keys + with_values * value.elements / key.elements
    return Count(2 * query.elements * keys_seen * products, [query, key, value], query)


def _keys_seen_on_ascend(query: Tensor, key: Tensor, others: list[Tensor], outputs: list[Tensor]) -> float:
    # The statistics are batch × heads × queries × 8 in every layout but that of packed sequences.
    queries = [each.shape[2] for each in (*outputs, *others) if each.shape[3:] == (8,)].pop()
    (keys,) = {key.shape[axis] for axis, extent in enumerate(query.shape[:-1]) if extent == queries}
    if not any(each.shape == COMPRESSED_MASK for each in others):
        return keys
    if keys != queries:
        raise ValueError  # the corner at which the mask begins is not recorded
    return keys / 2


def _keys_seen_in_aten(
    words: str, query: Tensor, key: Tensor, others: list[Tensor], values: list[str]
) -> float:
    """By the average query. Where no arguments are recorded, no mask is assumed."""
    signature = next((each for name, each in SIGNATURES.items() if re.fullmatch(name, words)), None)
    if signature is None:
        raise ValueError
    has_offsets = any(len(each.shape) == 1 and each.elements > 2 and each.itemsize == 4 for each in others)
    if len(query.shape) != 4 or has_offsets:
        raise ValueError  # packed sequences, whose lengths are not recorded
    queries, keys = query.shape[signature.sequence_axis], key.shape[signature.sequence_axis]
    dropout = next((at for at, value in enumerate(values) if re.fullmatch(r"\d*\.\d*", value)), len(values))
    argument = dict(enumerate(values[dropout:]))
    reaches = [argument.get(at, "") for at in signature.window]
    left, right = [*(int(each) if each.isdecimal() else inf for each in reaches), inf, inf][:2]
    mask = argument.get(signature.causal)
    if mask in ("True", "1", FROM_BOTTOM_RIGHT):
        right = 0
    is_from_bottom_right = mask == FROM_BOTTOM_RIGHT or words.startswith("aten_flash")
    diagonal = keys - queries if is_from_bottom_right else 0
    pairs = _pairs_up_to(diagonal + right, queries, keys) - _pairs_up_to(diagonal - left, queries, keys)
    return pairs / queries


def _pairs_up_to(diagonal: float, queries: int, keys: int) -> float:
    """The area of the part of the scores in which the key is at most `diagonal` places after the query."""
    diagonal = min(max(diagonal, -queries), keys)
    corners = (queries + diagonal, queries + diagonal - keys, diagonal)
    whole, beyond_last_key, before_first_query = (max(side, 0) ** 2 / 2 for side in corners)
    return whole - beyond_last_key - before_first_query
