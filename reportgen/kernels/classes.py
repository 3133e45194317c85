"""What kind of kernel it is, besides its family. The digest keeps each answer as a column of its operators."""

import re
from functools import lru_cache
from typing import NamedTuple

from reportgen.kernels.catalogue import words_of
from reportgen.model import tree

BRANCHES = {"attention": tree.ATTENTION, "matmul": tree.MATMUL, "convolution": tree.CONV}
"""The families that have a branch of their own in the tree of device time."""
HOST_OPS = {
    tree.ATTENTION: "flash_attention|fusion_attention|flashattn|xformers_flash|efficient_attention|flash2attn",
    tree.MATMUL: "aten::(addmm|bmm|mm|matmul)",
    tree.CONV: "^aten::(cudnn_|miopen_)?conv",
}
"""Every kernel that such a host operator launches belongs to its branch. The first match decides."""
ASCEND_TYPES = {
    tree.ATTENTION: "flashattention|fusedinferattention",
    tree.CONV: "^conv(?!ert)",
    tree.MATMUL: "matmul",
}
BACKWARD = "bwd|backward|backprop|grad"
MATRIX_KERNEL = re.compile(
    r"gemm|matmul|attention|conv(?!ert)|cutlass|wgrad|dgrad|fprop|gemvx|nvjet|xmma|fmha|flash(?!infer|_kernel)|^cijk_|^bmm_",
    re.IGNORECASE,
)
CONVERSION = re.compile(r"(^|_)cast(_|$)|trans_?data|transpose|nchw_to|nhwc_to|^aten_(copy|to_copy)$")
COLLECTIVE = re.compile(r"all_?gather|all_?reduce|reduce_?scatter|all_?to_?all", re.IGNORECASE)
CORES = {"cube": tree.CUBE, "vector": tree.VECTOR}


class Leaf(NamedTuple):
    """A kernel's place in the tree of device time."""

    branch: str
    direction: str | None = None
    kind: str | None = None

    @property
    def path(self) -> str:
        return tree.path_of(tree.COMPUTING, *self)

    @property
    def is_arithmetic(self) -> bool:
        return self.branch in (tree.PAGED_ATTENTION, *BRANCHES.values())


def core_of(kernel: str) -> str:
    """A guess from the name, for a device that does not record which of its units ran the kernel."""
    return "cube" if MATRIX_KERNEL.search(kernel.partition("<")[0]) or "gemm" in kernel.lower() else "vector"


def converts(name: str) -> bool:
    """Whether it changes a tensor's type or layout. Inductor names a kernel after all that it fused, casts too."""
    return bool(CONVERSION.search(words_of(name))) and "triton" not in name


def communicates(operator: str) -> bool:
    return bool(COLLECTIVE.search(operator))


@lru_cache(maxsize=4096)
def leaf_of(
    name: str | None,
    type_: str | None,
    core: str | None,
    owner: str | None,
    backward: bool,
    family: str,
    *,
    by_type: bool,
) -> Leaf:
    """`owner` is the branch of the host operator around the launch, and `backward` is that operator's direction."""
    name = (name or "").lower()
    type_ = (type_ or name).lower() if by_type else ""
    if "pagedattention" in type_:
        return Leaf(tree.PAGED_ATTENTION)
    if name.startswith("aclnninplacecopy") and "tensormove" in name:
        return Leaf(tree.SDMA, kind=tree.TENSOR_MOVE)
    if owner:
        return _arithmetic(owner, backward, core)
    if not by_type and family in BRANCHES:
        return _arithmetic(BRANCHES[family], bool(re.search(BACKWARD, name)), core)
    for branch, pattern in ASCEND_TYPES.items():
        if re.search(pattern, type_):
            return _arithmetic(branch, bool(re.search(BACKWARD, type_)), core)
    if core == "cube":
        return Leaf(tree.OTHER_CUBE)
    kind = tree.TRANS if re.search("cast|transdata|transpose", type_) else tree.NO_TRANS
    return Leaf(tree.OTHER_VECTOR if core else tree.OTHER_KERNELS, kind=kind)


def _arithmetic(branch: str, backward: bool, core: str | None) -> Leaf:
    direction = None if branch == tree.MATMUL else tree.BACKWARD if backward else tree.FORWARD
    return Leaf(branch, direction, CORES.get(core or ""))
