"""The nodes of the tree of device time. A saved path joins their names, which are msprof's, with slashes."""

from typing import NamedTuple

from reportgen.messages import Message, say, say_as, verbatim
from reportgen.model.capture import Platform

COMPUTING = "Computing Time"
COMMUNICATION = "Communication(Not Overlapped) Time"
FREE = "Free Time"
TOTAL = "E2E Time"
TOP_ROWS = (COMPUTING, COMMUNICATION, FREE, TOTAL)

ATTENTION, PAGED_ATTENTION, MATMUL, CONV = "Flash Attention", "Paged Attention", "Matmul", "Conv"
SDMA, TENSOR_MOVE = "SDMA", "Tensor Move"
OTHER_CUBE, OTHER_VECTOR, OTHER_KERNELS, OTHER = "Other Cube", "Other Vector", "Other Kernels", "Other"
FORWARD, BACKWARD = "Forward", "Backward"
CUBE, VECTOR = "Cube", "Vector"
TRANS, NO_TRANS = "Trans", "No Trans"
WAIT, TRANSMIT = "Wait", "Transmit"
UNNAMED_GROUPS = "unnamed groups"


class Node(NamedTuple):
    key: str  # in links, such as #overall?category=Computing/Matmul
    label: Message


_NODES = {
    COMPUTING: Node("Computing", say("Compute")),
    COMMUNICATION: Node("Exposed communication", say("Exposed communication")),
    FREE: Node("Idle", say("Idle")),
    TOTAL: Node("Total", say("Total")),
    TENSOR_MOVE: Node(TENSOR_MOVE, say("Tensor Move")),
    OTHER_CUBE: Node(OTHER_CUBE, say("Other Cube")),
    OTHER_VECTOR: Node(OTHER_VECTOR, say("Other Vector")),
    OTHER_KERNELS: Node(OTHER_KERNELS, say("Other Kernels")),
    OTHER: Node(OTHER, say("Other")),
    FORWARD: Node(FORWARD, say("Forward")),
    BACKWARD: Node(BACKWARD, say("Backward")),
    TRANS: Node(TRANS, say("Trans")),
    NO_TRANS: Node(NO_TRANS, say("No Trans")),
    WAIT: Node(WAIT, say("Wait")),
    TRANSMIT: Node(TRANSMIT, say("Transfer")),
    UNNAMED_GROUPS: Node(UNNAMED_GROUPS, say("unnamed groups")),
}
"""Any other name is that of an operator, a unit of the chip or a group, and reads the same in every language."""

_NODES_WITHOUT_CUBES = _NODES | {
    CUBE: Node("Matrix", say_as("kind of kernel", "Matrix")),
    VECTOR: Node("General", say_as("kind of kernel", "General")),
    OTHER_CUBE: Node("Other Matrix", say("Other Matrix")),
    OTHER_VECTOR: Node("Other General", say("Other General")),
}


def path_of(*names: str | None) -> str:
    return "/".join(filter(None, names))


def nodes_of(path: str, platform: Platform) -> list[Node]:
    """The nodes along a saved path, or along a part of one, as readers see them."""
    nodes = _NODES if platform == "ascend" else _NODES_WITHOUT_CUBES
    return [nodes.get(name) or Node(name, verbatim(name)) for name in path.split("/")]


def label_of(path: str, platform: Platform) -> Message:
    """That of the path's last node: "Other Matrix" for "Computing Time/Other Cube" on a GPU."""
    return nodes_of(path, platform)[-1].label
