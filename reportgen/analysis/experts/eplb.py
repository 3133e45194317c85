"""DeepSeek's expert-parallel load balancer: replicate the hot experts, then pack them onto ranks."""

import numpy as np
from numpy.typing import NDArray

from reportgen.model.experts import Counts, Ids


def place(tokens: Counts, ranks: int, slots: int, groups: int = 1, nodes: int = 1) -> Ids:
    """The expert in each of [layers, ranks, slots] for tokens of [layers, experts].

    No rank holds an expert twice, so `slots` must not exceed the experts of a node.
    A group of consecutive experts stays within a node, if groups, experts and ranks divide evenly.
    """
    layers, experts = tokens.shape
    if not divide_evenly(experts, ranks, groups, nodes):
        groups = nodes = 1
    size = experts // groups
    group_ids = np.tile(np.arange(groups), (layers, 1))
    packed_groups = _pack(group_ids, tokens.reshape(layers, groups, size).sum(axis=2), nodes)
    members = (packed_groups[:, :, None] * size + np.arange(size)).reshape(layers, experts)
    # From here on a row is one node of one layer.
    load = np.take_along_axis(tokens, members, axis=1).reshape(layers * nodes, -1)
    replicas, shares = _replicate(load, ranks * slots // nodes, ranks // nodes)
    packed = _pack(replicas, shares, ranks // nodes)
    return np.take_along_axis(members.reshape(load.shape), packed, axis=1).reshape(layers, ranks, slots)


def divide_evenly(experts: int, ranks: int, groups: int, nodes: int) -> bool:
    return not (groups % nodes or experts % groups or ranks % nodes)


def holds_twice(placement: Ids) -> NDArray[np.bool_]:
    """By layer, whether some rank holds two copies of an expert. vLLM-Ascend would route its tokens wrongly."""
    return np.asarray((np.diff(np.sort(placement), axis=2) == 0).any(axis=(1, 2)))


def predict(tokens: Counts, placement: Ids) -> Counts:
    """Tokens of [layers, ranks], if an expert's copies share its tokens equally."""
    rows = np.arange(len(tokens))[:, None, None]
    copies = np.zeros(tokens.shape)
    np.add.at(copies, (rows, placement), 1)
    return np.asarray((tokens / copies.clip(1))[rows, placement].sum(axis=2))


def _replicate(load: Counts, slots: int, most_copies: int) -> tuple[Ids, Counts]:
    """The expert in each slot and its share. Each spare slot goes to the greatest load per copy."""
    rows, copies = np.arange(len(load)), np.ones(load.shape)
    replicas = np.tile(np.arange(slots), (len(load), 1))
    for slot in range(load.shape[1], slots):
        replicas[:, slot] = np.where(copies < most_copies, load / copies, -1).argmax(axis=1)
        copies[rows, replicas[:, slot]] += 1
    return replicas, np.take_along_axis(load / copies, replicas, axis=1)


def _pack(items: Ids, weights: Counts, bins: int) -> Ids:
    """Each row's items, bin after bin. The heaviest left goes into the lightest bin that has room and lacks it."""
    rows, room = np.arange(len(weights)), weights.shape[1] // bins
    totals, filled = np.zeros((len(rows), bins)), np.zeros((len(rows), bins), np.int64)
    packed, packed_weights = np.full((len(rows), bins, room), -1), np.zeros((len(rows), bins, room))
    for places in np.argsort(-weights, axis=1, kind="stable").T:
        item, weight = items[rows, places], weights[rows, places]
        lacks = (packed != item[:, None, None]).all(axis=2)
        is_open = filled < room
        is_stuck = ~(is_open & lacks).any(axis=1)
        lightest = np.where(is_open & (lacks | is_stuck[:, None]), totals, np.inf).argmin(axis=1)
        for row in np.flatnonzero(is_stuck):
            # Only full bins lack the item. It takes a place in one, and the lightest item that can move comes here.
            can_move = lacks[row, :, None] & ~np.isin(packed[row], packed[row, lightest[row]])
            full, slot = divmod(int(np.where(can_move, packed_weights[row], np.inf).argmin()), room)
            totals[row, full] += weight[row] - packed_weights[row, full, slot]
            item[row], packed[row, full, slot] = packed[row, full, slot], item[row]
            weight[row], packed_weights[row, full, slot] = packed_weights[row, full, slot], weight[row]
        at = rows, lightest, filled[rows, lightest]
        packed[at], packed_weights[at] = item, weight
        totals[rows, lightest] += weight
        filled[rows, lightest] += 1
    return packed.reshape(weights.shape)
