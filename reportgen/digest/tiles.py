"""Cuts a rank's events into a tile for each step."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from typing import Any, get_args

import numpy as np
import pandas as pd

from reportgen.arrays import Rows, innermost, labels_of, objects
from reportgen.digest.host.events import NO_TIME, StepBounds
from reportgen.digest.operators import Classified
from reportgen.digest.steps import SteppedCapture
from reportgen.intervals import Times
from reportgen.kernels.catalogue import short_name
from reportgen.model.capture import Capture, spans_of, steps_of
from reportgen.model.schema import Columns
from reportgen.model.tables import digested
from reportgen.model.tiles import NO_LAUNCH, Events, Form, Integers, Track, TrackKind, encode, tile_of

EVENTS_AT_ONCE = 1 << 20
"""Steps are sorted together up to this many events: a step at a time is slow, and all at once takes much memory."""
COLUMNS = ("place", "track", "form", "start_ns", "end_ns", "thread", "launch_ns")
Part = dict[str, Any]
"""Those columns, of the events in one of the capture's tables. `place` is that of the event's step."""


def tiles_of(
    capture: SteppedCapture, steps: StepBounds, classified: Classified
) -> tuple[Columns, dict[int, bytes]]:
    """The table that lists the tiles, and their bytes by key."""
    rows, tiles = [], {}
    if len(steps.numbers):
        gatherer = _Gatherer(capture, steps, classified)
        parts = list(gatherer.parts())
        tracks, track_places = _in_drawing_order(list(gatherer.tracks))
        for batch in _batches(parts):
            batch["track"] = track_places[batch["track"]]
            for place, events in _by_step(batch):
                data = encode(tile_of(events, tracks, gatherer.forms))
                key = int.from_bytes(hashlib.blake2b(data, digest_size=7).digest())
                tiles[key] = data
                rows.append((steps.numbers[place], len(events.form), len(data), key, events.starts_ns.min()))
    return (dict(zip(digested.TILES.columns, np.array(rows).T, strict=False))), tiles


class _Gatherer:
    """Numbers the tracks and the forms, while it takes the events out of the capture's tables."""

    def __init__(self, capture: SteppedCapture, steps: StepBounds, classified: Classified) -> None:
        self._capture, self._steps, self._kernel_forms = capture, steps, classified.form_of_row
        self.forms: list[Form] = list(classified.forms)
        self.tracks: dict[Track, int] = defaultdict(count().__next__)
        self._host_ends = _ends_on_the_host(capture, steps)

    def parts(self) -> Iterator[Part]:
        capture = self._capture
        on_host = [self._on_host(table) for table in (capture.host_ops, capture.frames) if len(table)]
        yield from on_host
        kernel_forms = self._kernel_forms[: len(capture.kernels)]
        if capture.records.work_on_host and len(capture.host_ops):
            _mark_as_kernels(on_host[0], capture, kernel_forms)
            return
        if len(kernels := capture.kernels):
            yield self._on_device(kernels, kernel_forms, Track("stream"))
        yield from self._transfers(capture)
        if backlog := capture.backlog:
            if len(kernels := backlog.kernels.assign(family=None, bytes=None)):
                yield self._on_device(
                    kernels, self._named_forms(kernels, "kernel", "family"), Track("stream")
                )
            yield from self._transfers(backlog)

    def _transfers(self, capture: Capture) -> Iterator[Part]:
        if len(copies := capture.copies):
            yield self._on_device(copies, self._named_forms(copies, "copy", "direction"), Track("copies"))
        if len(ops := capture.comm_ops):
            names = {group.id: group.role or group.name for group in self._capture.groups}
            codes, groups = pd.factorize(ops["group"].array, use_na_sentinel=False)
            tracks = [Track("group", names.get(id_) or id_ if pd.notna(id_) else "") for id_ in groups]
            yield self._on_device(ops, self._named_forms(ops, "communication", "kind"), *tracks, among=codes)

    def _on_host(self, table: pd.DataFrame) -> Part:
        names, kinds, activities = (labels_of(table[name]) for name in ("name", "kind", "activity"))
        codes, firsts = _distinct(names.codes.astype(np.int64) * 16 + kinds.codes)
        first_form = len(self.forms)
        self.forms += [
            Form(name or "", kind or "op", activity)
            for name, kind, activity in zip(
                *(_texts(each, firsts) for each in (names, kinds, activities)), strict=True
            )
        ]
        (starts, ends), threads = spans_of(table), table["thread"].to_numpy()
        thread_codes, distinct = pd.factorize(threads)
        tracks = np.array([self.tracks[Track("thread", str(each))] for each in distinct.tolist()], np.int32)
        return {
            "place": self._place(self._host_ends, starts),
            "track": tracks[thread_codes],
            "form": codes + first_form,
            "start_ns": starts,
            "end_ns": ends,
            "thread": threads,
            "launch_ns": np.broadcast_to(NO_TIME, len(table)),
        }

    def _on_device(self, table: pd.DataFrame, forms: Rows, *fallbacks: Track, among: Any = 0) -> Part:
        """Work with no stream goes on one of the fallback tracks."""
        starts, ends = spans_of(table)
        streams, launches, threads = (
            _integers(table, name) for name in ("stream", "launch_ns", "launch_thread")
        )
        devices = _integers(table, "device").clip(min=-1)
        if devices.min() == devices.max():
            devices[:] = -1
        keys = np.where(
            streams == NO_TIME, among - len(fallbacks), streams % (1 << 40) + ((devices + 1) << 40)
        )
        codes, firsts = _distinct(keys)
        tracks = [
            fallbacks[key]
            if key < 0
            else Track("stream", f"{device}:{stream}" if device >= 0 else str(stream))
            for key, device, stream in zip(keys[firsts], devices[firsts], streams[firsts], strict=True)
        ]
        places = np.where(
            launches == NO_TIME, self._place(self._steps.ends, starts), self._place(self._host_ends, launches)
        )
        if "step" in table:
            recorded = _places_of(steps_of(table), self._steps)
            places = np.where(recorded < 0, places, recorded)
        return {
            "place": places,
            "track": np.array([self.tracks[track] for track in tracks])[codes],
            "form": forms,
            "start_ns": starts,
            "end_ns": ends,
            "thread": threads,
            "launch_ns": launches,
        }

    def _named_forms(self, table: pd.DataFrame, kind: str, category: str) -> Rows:
        columns = (objects(table[name]) for name in ("name", category, "bytes"))
        places: dict[tuple[Any, ...], int] = defaultdict(count(len(self.forms)).__next__)
        codes = np.array([places[row] for row in zip(*columns, strict=True)])
        for name, own, size in places:
            label = short_name(name or "")
            self.forms.append(Form(name or "", kind, own, None if label == name else label, bytes=size))
        return codes

    @staticmethod
    def _place(ends: Times, times: Times) -> Rows:
        return np.searchsorted(ends[:-1], times).astype(np.int32)


def _ends_on_the_host(capture: SteppedCapture, steps: StepBounds) -> Times:
    """The host is done with a step after its mark and its last launch. So a launch shares a tile with its kernel."""
    ends = np.full(len(steps.numbers) + 1, NO_TIME)  # the last stands for the steps that have no tile
    marks = capture.step_marks
    np.maximum.at(ends, _places_of(steps_of(marks), steps), spans_of(marks)[1] - 1)
    for work in (capture.kernels, capture.comm_ops):
        np.maximum.at(ends, _places_of(steps_of(work), steps), _integers(work, "launch_ns"))
    return np.maximum.accumulate(np.where(ends[:-1] == NO_TIME, steps.ends, ends[:-1]))


def _places_of(numbers: Integers, steps: StepBounds) -> Rows:
    """-1 for a step that is not among them."""
    order = np.argsort(steps.numbers)
    places = order[np.searchsorted(steps.numbers[order][:-1], numbers)]
    return np.where(steps.numbers[places] == numbers, places, -1)


def _mark_as_kernels(host: Part, capture: SteppedCapture, forms: Rows) -> None:
    """With no device, the outermost operators are the kernels. They stay on their threads."""
    kernels, ops = capture.kernels, np.flatnonzero(capture.host_ops["kind"] == "op")
    keys = [host[name][ops] for name in ("thread", "start_ns", "end_ns")]
    is_first = ~(index := pd.MultiIndex.from_arrays(keys)).duplicated()
    wanted = pd.MultiIndex.from_arrays([_integers(kernels, "launch_thread"), *spans_of(kernels)])
    found = index[is_first].get_indexer(wanted)
    host["form"][ops[is_first][found[found >= 0]]] = forms[found >= 0]


def _in_drawing_order(tracks: Sequence[Track]) -> tuple[list[Track], Rows]:
    """Threads stay in the order of their first events, and streams go by number. Also gives each track's new place."""

    def key(track: Track) -> tuple[int, int, str]:
        name = "" if track.kind == "thread" else track.name
        return get_args(TrackKind).index(track.kind), len(name), name

    order = sorted(range(len(tracks)), key=lambda place: key(tracks[place]))
    return [tracks[place] for place in order], np.argsort(order)


def _batches(parts: Sequence[Part]) -> Iterator[Part]:
    if not parts:
        return
    step_count = max(part["place"].max() for part in parts) + 1
    sizes = sum(np.bincount(part["place"], minlength=step_count) for part in parts)
    batch_of_step = (np.cumsum(sizes) // EVENTS_AT_ONCE).astype(np.int16)
    batches = [batch_of_step[part["place"]] for part in parts]
    for number in np.unique(batch_of_step[sizes > 0]):
        rows = [np.flatnonzero(own == number) for own in batches]
        yield {
            name: np.concatenate([part[name][own] for part, own in zip(parts, rows, strict=True)])
            for name in COLUMNS
        }


def _by_step(batch: Part) -> Iterator[tuple[int, Events]]:
    order = np.lexsort((-batch["end_ns"], batch["start_ns"], batch["track"], batch["place"]))
    places, tracks, forms, starts, ends, threads, launched = (batch[name][order] for name in COLUMNS)
    ends = np.maximum(starts, ends)
    work, on_host = (
        np.flatnonzero(launched != NO_TIME),
        np.flatnonzero((launched == NO_TIME) & (threads != NO_TIME)),
    )
    found = innermost(threads[on_host], starts[on_host], ends[on_host], threads[work], launched[work])
    launches = np.full(len(order), NO_LAUNCH)
    launches[work] = np.append(on_host, NO_LAUNCH)[found]
    for first, last in pairwise([0, *(np.flatnonzero(np.diff(places)) + 1).tolist(), len(order)]):
        own = launches[first:last]
        own = np.where((own >= first) & (own < last), own - first, NO_LAUNCH)
        yield (
            int(places[first]),
            Events(tracks[first:last], forms[first:last], starts[first:last], ends[first:last], own),
        )


def _distinct(keys: Integers) -> tuple[Rows, Rows]:
    """A number for each key, in the order of first appearance, and a row that has each number."""
    codes, distinct = pd.factorize(keys)
    rows = np.empty(len(distinct), np.intp)
    rows[codes] = np.arange(len(codes))
    return codes.astype(np.int32), rows


def _texts(labels: pd.Categorical, rows: Rows) -> list[str | None]:
    texts = [*labels.categories.tolist(), None]
    return [texts[code] for code in labels.codes[rows].tolist()]


def _integers(table: pd.DataFrame, name: str) -> Integers:
    return table[name].to_numpy(np.int64, na_value=NO_TIME) if name in table else np.full(len(table), NO_TIME)
