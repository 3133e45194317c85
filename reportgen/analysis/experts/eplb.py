"""DeepSeek's expert-parallel load balancer: replicate the hot experts, then pack them onto ranks."""

import numpy as np

from reportgen.model.experts import Counts, Ids


def place(tokens: Counts, ranks: int, slots: int, groups: int = 1, nodes: int = 1) -> Ids:
    """The expert in each of [layers, ranks, slots] for tokens of [layers, experts].

    A group of consecutive experts stays within a node, if groups, experts and ranks divide evenly.
    """
    layers, experts = tokens.shape
    if not divide_evenly(experts, ranks, groups, nodes):
        groups = nodes = 1
    size = experts // groups
    packed_groups = _pack(tokens.reshape(layers, groups, size).sum(axis=2), nodes)
    members = (packed_groups[:, :, None] * size + np.arange(size)).reshape(layers, experts)
    # From here on a row is one node of one layer.
    load = np.take_along_axis(tokens, members, axis=1).reshape(layers * nodes, -1)
    replicas, shares = _replicate(load, ranks * slots // nodes)
    packed = np.take_along_axis(replicas, _pack(shares, ranks // nodes), axis=1)
    return np.take_along_axis(members.reshape(load.shape), packed, axis=1).reshape(layers, ranks, slots)


def divide_evenly(experts: int, ranks: int, groups: int, nodes: int) -> bool:
    return not (groups % nodes or experts % groups or ranks % nodes)


def predict(tokens: Counts, placement: Ids) -> Counts:
    """Tokens of [layers, ranks], if an expert's copies share its tokens equally."""
    rows = np.arange(len(tokens))[:, None, None]
    copies = np.zeros(tokens.shape)
    np.add.at(copies, (rows, placement), 1)
    return np.asarray((tokens / copies.clip(1))[rows, placement].sum(axis=2))


def _replicate(load: Counts, slots: int) -> tuple[Ids, Counts]:
    """The expert in each slot and its share. Each spare slot goes to the greatest load per copy."""
    rows, copies = np.arange(len(load)), np.ones(load.shape)
    replicas = np.tile(np.arange(slots), (len(load), 1))
    for slot in range(load.shape[1], slots):
        replicas[:, slot] = (load / copies).argmax(axis=1)
        copies[rows, replicas[:, slot]] += 1
    return replicas, np.take_along_axis(load / copies, replicas, axis=1)


def _pack(weights: Counts, bins: int) -> Ids:
    """Each row's items, bin after bin. The heaviest left goes into the lightest bin with room."""
    rows, room = np.arange(len(weights)), weights.shape[1] // bins
    totals, filled = np.zeros((len(rows), bins)), np.zeros((len(rows), bins), np.int64)
    packed = np.empty(weights.shape, np.int64)
    for items in np.argsort(-weights, axis=1, kind="stable").T:
        lightest = np.where(filled < room, totals, np.inf).argmin(axis=1)
        packed[rows, lightest * room + filled[rows, lightest]] = items
        totals[rows, lightest] += weights[rows, items]
        filled[rows, lightest] += 1
    return packed
