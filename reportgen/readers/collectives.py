"""What a kernel's name says of communication, whoever wrote it and however it is spelt."""

import re
from functools import lru_cache

LIBRARY_KERNEL = re.compile(
    r"^hcom_|^(void )?(nccl|rccl|msccl)(\w*Kernel|Dev|Sym)|quickreduce::|userbuffers_\w+_(rs|ag)"
)
EXPERT_LIBRARY = re.compile(
    r"deep_?ep|inter_?node|intra_?node|pplx|mori::|nvshmem|moe_distribute|cam_moe|(^|_)ep_"
)
_LAST = r"(_(kernel|impl|ll|normal|v\d+))*_?$"
SAYS = {
    r"all_?to_?all_?v|dispatch_\w+combine|notify_dispatch|moe_distribute_(dispatch|combine)": "all_to_all_v",
    rf"mega_moe{_LAST}": "all_to_all_v",
    r"(?<![a-z])barrier": "barrier",
    r"reduce_?scatter": "reduce_scatter",
    r"(?<!sm)all_?reduce|cross_device_reduce": "all_reduce",
    r"(?<!sm)all_?gather": "all_gather",
    r"all_?(to|2)_?all|(?<![a-z])a2a(?![a-z])": "all_to_all",
    r"send_?recv": "send_recv",
    rf"(?<![a-z])send{_LAST}": "send",
    rf"(?<![a-z])(recv|receive){_LAST}": "recv",
}
"""The first pattern that is found in the name's words decides."""
EXCHANGES_TOKENS = re.compile(rf"(dispatch|combine|notify){_LAST}")
LOCAL = re.compile(
    r"^triton_(poi|red|per|tem|for|spl)_|copy_(in|out)|(?<![a-z])(prepare|layout|epilogue|(un)?pack(?![a-z]))"
)
"""Inductor names a local kernel after the operators around it, and a library after the collective it serves."""
COMPUTES = re.compile(r"mat_?mul|gemm|gmm|ffn|mega_moe")


@lru_cache(maxsize=4096)
def collective_in(kernel: str) -> str | None:
    """The kind of collective in which a kernel of this name waits for peers, or None if it is local."""
    words = _words(kernel)
    if LOCAL.search(words):
        return None
    if EXPERT_LIBRARY.search(words) and EXCHANGES_TOKENS.search(words):
        return "all_to_all_v"
    kind = next((kind for pattern, kind in SAYS.items() if re.search(pattern, words)), None)
    return kind or ("other" if LIBRARY_KERNEL.search(kernel) else None)


def is_fused(kernel: str) -> bool:
    """Whether it multiplies matrices while it communicates."""
    return collective_in(kernel) is not None and bool(COMPUTES.search(_words(kernel)))


def _words(kernel: str) -> str:
    """The function's name without its arguments, in small letters with underscores between the words."""
    function = re.split(r"[<(]", kernel.replace("(anonymous namespace)", ""))[0].removeprefix("void ")
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", function.strip()).lower()
