"""What a kernel is called, and the family that its name puts it in."""

import re
import tomllib
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

OTHER = "other"
WRAPPER = re.compile(
    r"\w*(elementwise|reduce|multi_tensor_apply)_kernel\w*|(device_)?[kK]ernel2?|gpu_kernel_impl\w*"
    r"|(A|B)?UnaryFunctor|BinaryFunctor|ReduceOp|func_wrapper_t|TensorListMetadata|enable_sm\w+"
)
"""Functions and types that run whatever their template arguments name."""
NAMESPACE = re.compile(r"(\b\w+|\(anonymous namespace\))::")
PLAIN_TYPES = re.compile(r"void|bool|char|u?int\w*|long|unsigned|float\w*|double|B?Float\w+|Half|true|false")


@cache
def data_file(name: str) -> dict[str, Any]:
    return tomllib.loads(files("reportgen.kernels").joinpath(f"{name}.toml").read_text(encoding="utf-8"))


def words_of(name: str) -> str:
    """A function's name without its arguments, in small letters with underscores between the words."""
    function = re.split(r"[<(]", name.replace("(anonymous namespace)", "").removeprefix("void "))[0]
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[a-z])(?=\d+$)|[\W_]+", "_", function).lower().strip("_")


@lru_cache(maxsize=16384)
def family_of(operator: str | None, kernel: str | None, own: tuple[tuple[str, str], ...] = ()) -> str:
    """`own` pairs the user's families with parts of names."""
    operator, kernel = operator or "", kernel or ""
    if named := next(
        (family for family, part in own if part.lower() in f"{operator} {kernel}".lower()), None
    ):
        return named
    # A kernel's template arguments come last, as they also name what it merely uses.
    for words in (words_of(operator), words_of(kernel), re.sub(r"\W+", "_", kernel).lower()):
        if family := next(
            (family for family, pattern in data_file("families")["rules"] if re.search(pattern, words)), None
        ):
            return str(family)
    return OTHER


def operator_of(type_: str | None, kernel: str | None) -> str:
    """The kernel's type, or else the end of an aclnn kernel's name, or else its function's name."""
    kernel = kernel or "unnamed"
    if kernel.startswith("aclnn"):
        return type_ or kernel.rpartition("_")[2]
    return (
        type_
        or re.split(r"[<(]", kernel.replace("(anonymous namespace)::", "").removeprefix("void "))[0]
        or kernel
    )


@lru_cache(maxsize=16384)
def short_name(kernel: str) -> str:
    """The part of a kernel's name that tells it apart: MulFunctor, and not the elementwise kernel that runs it."""
    if not re.search(r"\w[<(]|::", kernel):
        return kernel
    words = re.findall(r"\b[A-Za-z_]\w+", NAMESPACE.sub("", kernel[:2000]))
    names = [word for word in words if not PLAIN_TYPES.fullmatch(word)]
    return str(next((name for name in names if not WRAPPER.fullmatch(name)), names[0] if names else kernel))
