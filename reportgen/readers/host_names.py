"""What the names of the host's events mean, on any platform."""

import re
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reportgen.files.columns import to_frame, translate, with_columns
from reportgen.model.capture import HOST_OPS
from reportgen.model.causes import GRAPH_LAUNCH

ACTIVITIES = {
    "profiler": r"^(Activity Buffer Request|Buffer Flush)$|profiler\.py\(\d+\): (step|start|stop|_transit_action)$",
    "gc": r"^(Python ?GC|GC|gc|gc\.collect)$|^<built-in function collect>$",
    "compile": r"\((dynamo|inductor)_timed\)$|compile_inner|^(entire_frame|backend)_compile$"
    r"|: (compile_fx|autotune_to_one_config|benchmark_all_configs|do_bench)$|compiler\.py\(\d+\): compile$"
    r"|Lazy Function Loading|Module Loading|^(cu|hip)(Module|Library)Load|^nvrtc|(?i:opCompile)",
    "data-loading": r"^enumerate\(Data(Loader|Pipe)\)|(?i:loader)\w*\.py\(\d+\): (__next__|_next_data)$",
    "allocation": r"^(cuda|hip)(Host)?(Ext)?(Malloc|Free|Alloc)"
    r"|^(cu|hip)Mem(Alloc|Free|Map|Unmap|Create|Release|SetAccess|HostAlloc)"
    r"|(^|@)aclrt(Malloc|Free|MapMem|UnmapMem)",
    "sync": r"^(cuda|hip|cu)(Device|Stream|Event|Ctx)Synchronize|(^|@)aclrtSynchronize"
    r"|^ur(QueueFinish|EventWait)|^ze\w+HostSynchronize|^aten::(item|_local_scalar_dense|nonzero)$",
    "copy": r"^(cuda|hip|cu)Memcpy|(^|@)aclrtMemcpy$|^urEnqueueUSMMemcpy",
    "optimizer": r"^Optimizer\.(step|zero_grad)",
    GRAPH_LAUNCH: r"^(cuda|hip|cu)GraphLaunch|aclmdlRIExecute",
}
FRAMEWORKS = {"torch", "torch_npu", "triton", "numpy", "mindspore", *sys.stdlib_module_names}
FRAMEWORK_SIGNS = {
    "vllm": r"^execute_(\d+_)?context_|^vllm::|^_C_(cache_ops|ascend)::",
    "sglang": r"^step\[[A-Z_]+ bs=|^sgl_kernel::",
    "megatron": r"LinearWithGradAccumulationAndAsync|_VocabParallelCrossEntropy|megatron/core/|mindspeed(_\w+)?/",
    "trainer": r"transformers/trainer\.py\(",
    "lightning": r"^\[pl\]|lightning/(pytorch/)?trainer/",
    "deepspeed": r"^Optimizer\.step#DeepSpeed|deepspeed/runtime/",
    "accelerate": r"accelerate/accelerator\.py\(",
}
"""What drives the job. Where one is built on another, the first is that which the user configures."""
FRAME = re.compile(r"(?P<folders>.*[/\\])?(?P<shown>[^/\\]+\.py\(\d+\): .*)", re.DOTALL)
FOLDERS = re.compile(r"(?:[A-Za-z]:)?[^\s:()]*[/\\](?=[^/\\\s]+\.py\b)")
SHORTEST_FRAME_US = 10
"""The time of a shorter frame goes to the one around it."""
LONGEST_SIGN = 120
MODULE = "nn.Module: "
_PATTERNS = {activity: re.compile(pattern) for activity, pattern in ACTIVITIES.items()}


@lru_cache(maxsize=16384)
def activity_of(name: str) -> str | None:
    return next((activity for activity, pattern in _PATTERNS.items() if pattern.search(name)), None)


@lru_cache(maxsize=16384)
def frame_kind(name: str) -> str | None:
    """The kind of a Python frame in the model, or None for one that the report has no use for."""
    if name.startswith(MODULE):
        return "module"
    if activity_of(name):
        return "library"
    if not FRAME.fullmatch(name):
        return None
    path = re.split(r"(?:site|dist)-packages/|/lib/python[\d.]+/(?!site|dist)", name.partition(".py(")[0])[-1]
    return None if path.partition("/")[0] in FRAMEWORKS or "/torch/" in path else "frame"


def framework_of(names: Iterable[str]) -> str | None:
    lines = "\n".join(name[:LONGEST_SIGN] for name in names)
    return next(
        (name for name, signs in FRAMEWORK_SIGNS.items() if re.search(signs, lines, re.MULTILINE)), None
    )


def is_kept_frame(name: str, duration_us: float) -> bool:
    kind = frame_kind(name)
    return kind is not None and (kind != "frame" or duration_us >= SHORTEST_FRAME_US)


def shown(name: str) -> str:
    """The name without any folder of the user's."""
    if ".py" not in name:
        return name.removeprefix(MODULE)
    return frame["shown"] if (frame := FRAME.fullmatch(name)) else FOLDERS.sub("", name)


def host_table(rows: pa.Table | None) -> pd.DataFrame:
    """HOST_OPS or FRAMES, from their other columns."""
    if not rows:
        return HOST_OPS.empty()
    names = rows["name"].combine_chunks().dictionary_encode()
    distinct = names.dictionary.to_pylist()

    def by_name(meaning: Callable[[str], str | None]) -> pa.Array:
        return (
            pa.array([name and meaning(name) for name in distinct], pa.string())
            .dictionary_encode()
            .take(names.indices)
        )

    return to_frame(HOST_OPS, with_columns(rows, name=by_name(shown), activity=by_name(activity_of)))


def with_frame_kinds(frames: pa.Table) -> pa.Table:
    """The frames that have a kind."""
    kinds = translate(frames["name"].cast(pa.string()), frame_kind, pa.string())
    return with_columns(frames, kind=pc.dictionary_encode(kinds)).filter(kinds.is_valid())
