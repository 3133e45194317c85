"""The rules that count bytes: the score of cutting in the buffer, and which pieces may share a Load."""

import math
from dataclasses import dataclass

from reportgen.analysis.fusion.split import IN_BUFFER, OFFSET_LOADS, Split
from reportgen.messages import Message, listed, say
from reportgen.model.sizes import symbols_in

ALIGNMENT_BYTES, LARGEST_PIECE_BYTES, LARGEST_GROUP_BYTES = 32, 4096, 8192
DTYPES = {
    1: ("int8", "uint8", "bool"),
    2: ("float16", "bf16", "bfloat16", "int16", "uint16"),
    4: ("float", "float32", "int32", "uint32"),
    8: ("double", "float64", "int64", "uint64", "complex64"),
}


@dataclass(frozen=True)
class Score:
    """That of in-buffer, against 0 for offset loads."""

    value: int | None
    reason: Message
    depends_on: tuple[str, ...] = ()


def plain_dtype(dtype: str) -> str:
    return dtype.strip().lower().removeprefix("dt_")


def element_bytes(dtype: str | None) -> int | None:
    return next((size for size, names in DTYPES.items() if plain_dtype(dtype or "") in names), None)


def score(split: Split, *, as_vendor: bool = False) -> Score:
    """The compiler measures the aligned part against the first piece, where we take the whole input."""
    if split.is_first_dim:
        return Score(
            None, say("Each piece is contiguous in memory, so there is nothing to cut in the buffer.")
        )
    if IN_BUFFER not in split.cases:
        return Score(None, say("There are too many pieces to cut in the buffer."))
    if not (width := element_bytes(split.whole.dtype)):
        return Score(None, say("The size of an element of this dtype is not known."))
    unit_bytes = width * math.prod(repeat for repeat in split.tail if isinstance(repeat, int))
    if unit_bytes % ALIGNMENT_BYTES == 0:
        return Score(
            1, say("The stride of the split dimension is a multiple of {size} bytes.", size=ALIGNMENT_BYTES)
        )
    extents = split.extents
    if symbols_in(extents):
        return _undecided(symbols_in([*extents, *split.tail]))
    first = next((i for i, extent in enumerate(extents) if extent * unit_bytes % ALIGNMENT_BYTES), None)
    if first is None:
        return Score(1, say("Every piece is a multiple of {size} bytes.", size=ALIGNMENT_BYTES))
    aligned, total = sum(extents[:first]), sum(extents)
    reason = say(
        "Piece {first} is the first that is not a multiple of {size} bytes. It and the later pieces hold {rest:,} of "
        "the {total:,} positions; a tenth is tolerated.",
        first=first,
        size=ALIGNMENT_BYTES,
        rest=total - aligned,
        total=total,
    )
    if 10 * aligned >= 9 * (extents[0] if as_vendor else total):
        return Score(1, reason)
    return _undecided(symbols_in(split.tail)) if symbols_in(split.tail) else Score(-1, reason)


def preferred(split: Split) -> str | None:
    if IN_BUFFER not in split.cases:
        return OFFSET_LOADS
    return {1: IN_BUFFER, -1: OFFSET_LOADS, None: None}[score(split).value]


def group_cap(pieces: int) -> int:
    return 48 if pieces >= 512 else min(math.ceil(pieces / 2), 16)


def groups(split: Split) -> list[range]:
    """Runs of neighbouring pieces that are small enough to share a Load."""
    width, cap = element_bytes(split.whole.dtype), group_cap(len(split.extents))
    unit_bytes = width * math.prod(split.tail) if width and not split.is_first_dim else None
    found: list[range] = []
    room_bytes = -1
    for i, extent in enumerate(split.extents):
        piece_bytes = None if unit_bytes is None else extent * unit_bytes
        if not isinstance(piece_bytes, int) or piece_bytes > LARGEST_PIECE_BYTES:
            found.append(range(i, i + 1))
            room_bytes = -1
        elif piece_bytes <= room_bytes and len(found[-1]) < cap:
            found[-1] = range(found[-1].start, i + 1)
            room_bytes -= piece_bytes
        else:
            found.append(range(i, i + 1))
            room_bytes = LARGEST_GROUP_BYTES - piece_bytes
    return found


def proposal(split: Split) -> list[range]:
    """The groups, if they give a graph that is neither of the cases."""
    found = groups(split)
    return found if 1 < len(found) < len(split.extents) else []


def _undecided(symbols: list[str]) -> Score:
    return Score(None, say("Alignment depends on {symbols}.", symbols=listed(symbols)), tuple(symbols))
