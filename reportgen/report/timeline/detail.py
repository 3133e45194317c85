"""The saved table `detail`, which programs read. It is filled from the tiles; an earlier release saved it alone."""

import numpy as np
import pandas as pd
from msgspec import structs

from reportgen.kernels.catalogue import short_name
from reportgen.model.causes import CAUSES
from reportgen.model.run import Run
from reportgen.model.tables import results
from reportgen.model.tiles import NO_LAUNCH, Events, Form, Integers, Tile, Track, decode, encode, tile_of
from reportgen.report.scope import ranks_within

LONGEST_NAME = 160
EARLIER_RANKS = 64
EARLIER_KINDS = {"kernel": "kernel", "annotation": "annotation"}


def detail_of(tiles: pd.DataFrame) -> pd.DataFrame:
    held = tiles.dropna(subset="data")
    numbers: dict[str, dict[str, int]] = {"lane": {}, "name": {}, "kind": {}}
    parts = []
    for rank, step, origin_us, data in held[["rank", "step", "start_us", "data"]].itertuples(index=False):
        tile = decode(data)
        rows, lanes = _listed(tile)
        texts = {
            "lane": ([lane for pair in _lane_names(tile) for lane in pair], lanes),
            "name": ([form.name[:LONGEST_NAME] for form in tile.forms], tile.form[rows]),
            "kind": (list(map(_kind, tile.forms)), tile.form[rows]),
        }
        parts.append(
            {
                "rank": np.full(len(rows), rank),
                "step": np.full(len(rows), step),
                **{name: _numbered(each, numbers[name])[codes] for name, (each, codes) in texts.items()},
                "start_us": origin_us + tile.starts_ns[rows] / 1e3,
                "end_us": origin_us + tile.ends_ns[rows] / 1e3,
            }
        )
    if not parts:
        return results.DETAIL.empty()
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    labelled = {
        name: pd.Categorical.from_codes(
            columns[name], pd.Index(list(own), dtype="str")
        ).remove_unused_categories()
        for name, own in numbers.items()
    }
    return results.DETAIL.table(columns | labelled)


def _numbered(texts: list[str], numbers: dict[str, int]) -> Integers:
    return np.array([numbers.setdefault(text, len(numbers)) for text in texts], np.int32)


def _listed(tile: Tile) -> tuple[Integers, Integers]:
    """The events that the table lists, and for each its place among the names of the lanes."""
    kinds = np.array([form.kind for form in tile.forms])
    tracks = np.repeat(np.arange(len(tile.tracks)), tile.counts)
    is_annotation, is_copy = (kinds == "annotation")[tile.form], (kinds == "copy")[tile.form]
    is_listed = (
        np.array([form.category in CAUSES for form in tile.forms])[tile.form] | is_annotation | is_copy
    )
    is_listed |= (kinds == "kernel")[tile.form]
    is_op = np.isin(kinds, ("op", "kernel"))[tile.form]
    for place, track in enumerate(tile.tracks):
        if track.kind == "thread" and len(ops := np.flatnonzero(is_op & (tracks == place))):
            reached_ns = np.maximum.accumulate(tile.ends_ns[ops])
            is_listed[ops[np.append(True, tile.ends_ns[ops[1:]] > reached_ns[:-1])]] = True
    rows = np.flatnonzero(is_listed)
    return rows, 2 * tracks[rows] + (is_annotation | is_copy)[rows]


def _lane_names(tile: Tile) -> list[tuple[str, str]]:
    """For each track, the lane of its operators or kernels, and that of its annotations or copies."""
    return [
        (f"Operators {place}".removesuffix(" 1"), f"Annotations {place}".removesuffix(" 1"))
        if track.kind == "thread"
        else (f"Stream {track.name}".strip(), "Copies")
        for place, track in enumerate(tile.tracks, 1)
    ]


def _kind(form: Form) -> str:
    if form.kind in ("kernel", "copy"):
        return form.kind
    return form.category if form.category in CAUSES else EARLIER_KINDS.get(form.kind, "dispatch")


def with_tiles_from_detail(run: Run) -> Run:
    """A run of an earlier release, with tiles of the few long events that it saved."""
    if results.TILES in run or results.DETAIL not in run:
        return run
    detail = run[results.DETAIL]
    detail = detail[detail["rank"].isin(ranks_within(run, EARLIER_RANKS, detail["rank"].unique().tolist()))]
    rows = [
        {
            "rank": rank,
            "step": step,
            "events": len(own),
            "start_us": own["start_us"].min(),
            "data": _tile(own),
        }
        for (rank, step), own in detail.groupby(["rank", "step"])
    ]
    return structs.replace(run, tables=run.tables | {results.TILES.name: pd.DataFrame(rows)})


def _tile(rows: pd.DataFrame) -> bytes:
    lanes, names, kinds = (rows[name].astype("str").fillna("").tolist() for name in ("lane", "name", "kind"))
    own_tracks = list(map(_track, lanes))
    tracks = sorted(set(own_tracks), key=lambda track: (track.kind != "thread", len(track.name), track))
    forms = list(map(_form, names, kinds, own_tracks))
    starts, ends = (np.rint(rows[name].to_numpy() * 1e3).astype(np.int64) for name in ("start_us", "end_us"))
    places = np.array(list(map(tracks.index, own_tracks)))
    order = np.lexsort((-ends, starts, places))
    events = Events(places[order], order, starts[order], ends[order], np.full(len(order), NO_LAUNCH))
    return encode(tile_of(events, tracks, forms))


def _track(lane: str) -> Track:
    kind, _, number = lane.partition(" ")
    if kind in ("Operators", "Annotations"):
        return Track("thread", number or "1")
    return Track("copies") if kind == "Copies" else Track("stream", number)


def _form(name: str, kind: str, track: Track) -> Form:
    if track.kind == "thread":
        return Form(name, EARLIER_KINDS.get(kind, "op"), kind)
    return Form(name, kind, label=short_name(name))
