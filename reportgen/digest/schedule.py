"""A pipeline schedule, recovered from the order in which autograd undoes forward operators."""

import numpy as np

from reportgen.intervals import Times

FORWARD_START, FORWARD_END, BACKWARD_START, BACKWARD_END = range(4)


def split_passes(links: Times) -> Times:
    """Each pass's forward start and end and backward start and end, from the same four of each link.

    Backward undoes a pass in reverse, so the pass ends wherever that mirror breaks.
    """
    links = links[np.argsort(links[:, FORWARD_START], kind="stable")]
    backward = links[:, BACKWARD_START]
    is_last = np.append(backward[1:] > backward[:-1], True)
    undone = np.argsort(backward, kind="stable")
    is_last[undone[np.append(True, undone[:-1] < undone[1:])]] = True
    ends = np.flatnonzero(is_last)
    first, last = links[np.append(0, ends[:-1] + 1)], links[ends]
    return np.column_stack(
        [first[:, FORWARD_START], last[:, FORWARD_END], last[:, BACKWARD_START], first[:, BACKWARD_END]]
    )


def number_passes(backward_starts: Times) -> tuple[Times, Times] | None:
    """The micro-batch and model chunk of a step's passes, or None if their order fits no known schedule.

    An interleaved schedule sends a round of micro-batches through each chunk in turn, and undoes the last
    chunk first.
    """
    index = np.arange(len(backward_starts))
    first_undone = int(np.argmin(backward_starts))
    if first_undone == 0:
        return index, np.zeros_like(index)
    per_round = int(np.argmax(np.diff(backward_starts) <= 0)) + 1
    if first_undone % per_round:
        return None
    rounds, within = np.divmod(index, first_undone + per_round)
    return rounds * per_round + index % per_round, within // per_round
