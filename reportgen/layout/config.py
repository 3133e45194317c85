"""A layout's settings, their defaults and the rules they must obey."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from types import MappingProxyType
from typing import Any, Self

from reportgen.errors import ReportgenError
from reportgen.messages import Message, say, verbatim

MEGATRON = "megatron-lm(tp-cp-ep-dp-pp)"
MEGATRON_PP_DP = "megatron-lm(tp-cp-pp-ep-dp)"
MINDSPEED = "mindspeed(tp-cp-ep-dp-pp)"
MINDIE = "mindie-llm(tp-dp-ep-pp-moetp)"
VLLM = "vllm(tp-pp-dp-ep)"

ALGORITHMS: Mapping[str, str] = MappingProxyType(
    {
        "megatron": MEGATRON,
        "megatron-pp-dp": MEGATRON_PP_DP,
        "mindspeed": MINDSPEED,
        "mindie": MINDIE,
        "vllm": VLLM,
    }
)

FOLDED, CLASSIC = "folded", "classic"

RING, HYBRID, HYBRID_ADAPTIVE = "megatron_cp_algo", "hybrid_cp_algo", "hybrid_adaptive_cp_algo"
HYBRIDS = (HYBRID, HYBRID_ADAPTIVE)
CP_ALGOS = ("ulysses_cp_algo", RING, *HYBRIDS, "adaptive_cp_algo", "kvallgather_cp_algo")

DENSE_SIZES = ("tp", "cp", "dp", "pp")
MAX_SIZE = 10_000
MAX_WORLD = 1_000_000


class LayoutError(ReportgenError):
    """A layout breaks the rule named by `rule`."""

    def __init__(self, rule: str, reason: Message | str) -> None:
        """The reason is a Message if a capture's own sizes can break the rule, since a warning then quotes it."""
        super().__init__(rule, reason)
        self.rule = rule
        self.reason = verbatim(reason).english

    @property
    def message(self) -> Message:
        return verbatim(self.args[1])

    def __str__(self) -> str:
        return f"layout rule '{self.rule}': {self.reason}"


@dataclass(frozen=True)
class Layout:
    """How a job's ranks are divided among the kinds of parallelism; build one with `Layout.of`."""

    algorithm: str
    tp: int
    cp: int
    dp: int
    pp: int
    ep: int
    moe_tp: int
    experts: str | None  # None for the inference engines, which have one way to place experts
    cp_algo: str | None
    ulysses: int
    window: int
    tp2d: tuple[int, int] | None

    def __post_init__(self) -> None:
        check_values(vars(self))
        _check_world(self)
        _check_applicable(self)
        _check_experts(self)
        _check_splits(self)

    @classmethod
    def of(cls, /, **settings: Any) -> Self:
        """Fill in the defaults of the settings that are absent or None."""
        given = {name: value for name, value in settings.items() if value is not None}
        check_values(given)
        values = {"algorithm": MEGATRON} | dict.fromkeys((*DENSE_SIZES, "ep", "ulysses", "window"), 1) | given
        values.setdefault("moe_tp", 1 if values["algorithm"] == MINDIE else values["tp"])
        values.setdefault("experts", _default_experts(values))
        return cls(**_normalised(values))

    @property
    def world(self) -> int:
        """The number of ranks."""
        return self.tp * self.cp * self.dp * self.pp

    def settings(self) -> dict[str, Any]:
        """The fields that apply to the algorithm, ready for JSON and for `Layout.of`."""
        values = {name: getattr(self, name) for name in ("algorithm", *DENSE_SIZES, "ep")}
        if self.algorithm != VLLM:
            values["moe_tp"] = self.moe_tp
        if self.algorithm in (MEGATRON, MEGATRON_PP_DP):
            values["experts"] = self.experts
        if self.algorithm == MINDSPEED:
            values |= {"cp_algo": self.cp_algo, "ulysses": self.ulysses, "window": self.window}
            values["tp2d"] = list(self.tp2d) if self.tp2d else None
        return {name: value for name, value in values.items() if value is not None}

    def describe(self) -> str:
        """The sizes as engineers say them, such as "TP2 PP2 DP4"."""
        sizes = {"TP": self.tp, "CP": self.cp, "PP": self.pp, "DP": self.dp, "EP": self.ep}
        return " ".join(f"{axis}{n}" for axis, n in sizes.items() if n > 1 or axis not in ("CP", "EP"))


def full_algorithm_name(name: str) -> str:
    """The full name behind a short one; any other name comes back unchanged."""
    return ALGORITHMS.get(name.lower(), name)


def check_values(settings: Mapping[str, Any]) -> None:
    """Check each setting on its own, whatever its type."""
    known = [field.name for field in fields(Layout)]
    for name in settings:
        if name not in known:
            raise LayoutError("setting", f"{name!r} is not one of {', '.join(known)}")
    _check_choice("algorithm", settings.get("algorithm", MEGATRON), tuple(ALGORITHMS.values()))
    for name in (*DENSE_SIZES, "ep", "moe_tp", "ulysses", "window"):
        _check_size(name, settings.get(name, 1))
    if (tp2d := settings.get("tp2d")) is not None:
        if not isinstance(tp2d, list | tuple) or len(tp2d) != 2:
            raise LayoutError("size", f"tp2d must be a pair of sizes, not {tp2d!r}")
        for part in tp2d:
            _check_size("each part of tp2d", part)


def _normalised(values: Mapping[str, Any]) -> dict[str, Any]:
    cp_algo, tp2d = values.get("cp_algo"), values.get("tp2d")
    return dict(values) | {
        # MindStudio Insight knows only the misspelling, so its users' configs carry it.
        "cp_algo": cp_algo.replace("hybird", "hybrid") if isinstance(cp_algo, str) else cp_algo,
        "tp2d": tuple(tp2d) if tp2d else None,
    }


def _default_experts(values: Mapping[str, Any]) -> str | None:
    if values["algorithm"] in (MINDIE, VLLM):
        return None
    return FOLDED if _stages_line_up(values) else CLASSIC


def _stages_line_up(values: Mapping[str, Any]) -> bool:
    """Whether folded expert layers would put every rank in the same stage as the dense layers do."""
    return bool(
        values["algorithm"] != MEGATRON_PP_DP
        or values["pp"] == 1
        or values["moe_tp"] * values["ep"] == values["tp"] * values["cp"]
    )


def _check_choice(rule: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise LayoutError(rule, f"{value!r} is not one of {', '.join(choices)}")


def _check_size(name: str, value: object) -> None:
    if type(value) is not int or not 1 <= value <= MAX_SIZE:
        raise LayoutError(
            "size",
            say(
                "{name} must be an integer from 1 to {most}, not {value}",
                name=name,
                most=MAX_SIZE,
                value=repr(value),
            ),
        )


def _check_divides(rule: str, part_name: str, part: int, whole_name: str, whole: int) -> None:
    if whole % part:
        sizes = {"part_name": part_name, "part": part, "whole_name": whole_name, "whole": whole}
        raise LayoutError(rule, say("{part_name} = {part} must divide {whole_name} = {whole}", **sizes))


def _check_equal(rule: str, left_name: str, left: int, right_name: str, right: int) -> None:
    if left != right:
        sizes = {"left_name": left_name, "left": left, "right_name": right_name, "right": right}
        raise LayoutError(rule, say("{left_name} = {left} must equal {right_name} = {right}", **sizes))


def _check_world(layout: Layout) -> None:
    if layout.world > MAX_WORLD:
        raise LayoutError(
            "world",
            say("tp×cp×dp×pp = {world:,} is above {most:,} ranks", world=layout.world, most=MAX_WORLD),
        )
    if layout.algorithm in (MINDIE, VLLM) and layout.cp > 1:
        raise LayoutError("no-cp", f"{layout.algorithm} has no context parallelism, but cp = {layout.cp}")


def _check_applicable(layout: Layout) -> None:
    """Refuse a setting that the algorithm would ignore."""
    fixed: dict[str, object] = {}
    if layout.algorithm in (MEGATRON, MEGATRON_PP_DP):
        _check_choice("experts", layout.experts, (FOLDED, CLASSIC))
    else:
        fixed["experts"] = FOLDED if layout.algorithm == MINDSPEED else None
    if layout.algorithm != MINDSPEED:
        fixed |= {"cp_algo": None, "ulysses": 1, "window": 1, "tp2d": None}
    if layout.algorithm == VLLM:
        fixed["moe_tp"] = layout.tp
    for name, allowed in fixed.items():
        if (value := getattr(layout, name)) != allowed:
            raise LayoutError("setting", f"{name} = {value!r} does not apply to {layout.algorithm}")


def _check_experts(layout: Layout) -> None:
    tp, cp, dp, ep, moe_tp = layout.tp, layout.cp, layout.dp, layout.ep, layout.moe_tp
    if layout.experts == CLASSIC:
        _check_divides("classic-ep", "ep", ep, "dp", dp)
        _check_equal("classic-ep", "moe_tp", moe_tp, "tp", tp)
    elif layout.experts == FOLDED:
        _check_divides("folded-ep", "moe_tp×ep", moe_tp * ep, "tp×cp×dp", tp * cp * dp)
        if not _stages_line_up(vars(layout)):
            raise LayoutError(
                "folded-order",
                say(
                    "with pp = {pp}, moe_tp×ep = {experts} must equal tp×cp = {dense}",
                    pp=layout.pp,
                    experts=moe_tp * ep,
                    dense=tp * cp,
                ),
            )
    elif layout.algorithm == MINDIE:
        _check_equal("mindie-ep", "moe_tp×ep", moe_tp * ep, "tp×dp", tp * dp)
    elif ep > 1:
        _check_divides("vllm-ep", "tp", tp, "ep", ep)
        _check_divides("vllm-ep", "ep", ep, "tp×dp", tp * dp)


def _check_splits(layout: Layout) -> None:
    """Check how MindSpeed subdivides the tp and cp axes."""
    cp, ulysses = layout.cp, layout.ulysses
    if layout.cp_algo is not None:
        _check_choice("cp-algo", layout.cp_algo, CP_ALGOS)
    for part in layout.tp2d or ():
        _check_divides("tp2d", "a part of tp2d", part, "tp", layout.tp)
    if layout.cp_algo in HYBRIDS:
        _check_divides("ulysses", "ulysses", ulysses, "cp", cp)
        if ulysses == cp:
            raise LayoutError("ulysses", f"ulysses = {ulysses} must be below cp = {cp}")
    if layout.cp_algo == RING and not layout.tp2d:
        _check_divides("window", "window", layout.window, "cp", cp)
    if layout.cp_algo == HYBRID and not layout.tp2d:
        _check_divides("window", "window", layout.window, "cp/ulysses", cp // ulysses)
