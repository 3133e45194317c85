/**
 * What is selected and what is searched for. A selection is a stretch of time, `{ from, to }`. That of an event
 * also has its `lane` and the `event`, and that of a range its `work`.
 */

import { formOf, isWork, labelOf } from "./tiles.js";
import { nearestIn, placeAt, rowOf, rowsOf, trackOf } from "./timeline-layout.js";
import { numbersIn } from "./timeline-scene.js";

const SAME_TIME_US = 0.005;

export function eventSelection(lane, event) {
  const { start, end } = lane.tile;
  return { lane, event, from: start[event], to: end[event], launches: launchesOf(lane, event) };
}

export function rangeSelection(scene, from, to) {
  const work = [];
  for (const lane of scene.open) {
    const { tile } = lane;
    const wanted = tile.forms.map(isWork);
    const events = [];
    for (let event = 0; event < tile.count; event++) {
      const overlaps = tile.start[event] < to - SAME_TIME_US && tile.end[event] > from + SAME_TIME_US;
      if (overlaps && wanted[tile.form[event]]) events.push(event);
    }
    if (events.length) work.push({ lane, events });
  }
  return { from, to, work };
}

/** The link's `event` is a rank, a step and a place in their tile. A `range` that is just one kernel selects that. */
export function selectionIn(scene, view) {
  const [rank, step, event] = numbersIn(view.event);
  const lane = scene.open.find((each) => each.rank === rank);
  if (step === scene.step && lane?.tile.start[event] !== undefined) return eventSelection(lane, event);
  const [from, to] = numbersIn(view.range);
  if (!(from <= to && from <= scene.end && to >= scene.start)) return undefined;
  const chosen = scene.open.find((each) => each.rank === scene.rank) ?? scene.open[0];
  const same = chosen?.tile.start.findIndex(
    (start, each) =>
      Math.abs(start - from) + Math.abs(chosen.tile.end[each] - to) < SAME_TIME_US &&
      isWork(formOf(chosen.tile, each)),
  );
  return same >= 0 ? eventSelection(chosen, same) : rangeSelection(scene, from, to);
}

export function selectionKeys(selection) {
  const { lane, event, from, to } = selection ?? {};
  return {
    event: lane && [lane.rank, lane.tile.step, event].join(),
    range: selection && !lane ? [from, to].map((time) => time.toFixed(3)).join() : null,
  };
}

/** Pairs of a launch and its work: the event's own, or those of all that it encloses. */
function launchesOf(lane, event) {
  const { start, end, launch, count } = lane.tile;
  if (launch[event] >= 0) return [[launch[event], event]];
  let last = event;
  for (const limit = trackOf(lane, event).last - 1; last < limit && start[last + 1] < end[event]; ) last++;
  const pairs = [];
  for (let work = 0; work < count; work++) {
    if (launch[work] >= event && launch[work] <= last) pairs.push([launch[work], work]);
  }
  return pairs;
}

/** The events around one on its thread, the outermost first. */
export function eventsAround(lane, event) {
  const { tile } = lane;
  const above = trackOf(lane, event).rows.slice(0, rowsOf(tile).depth[event]);
  const near = above.map((row) => nearestIn(tile, row, (tile.start[event] + tile.end[event]) / 2));
  return near.filter(({ distance }) => !distance).map((each) => each.event);
}

/** These events added up by name within a stretch of time, the costliest first. */
export function sumsByName(work, from = -Infinity, to = Infinity) {
  const sums = new Map();
  for (const { lane, events } of work) {
    const { tile } = lane;
    const ofForms = tile.forms.map((form) => {
      const key = `${labelOf(form)}\n${form.name}`;
      if (!sums.has(key))
        sums.set(key, { label: labelOf(form), name: form.name, kind: form.kind, count: 0, total_us: 0 });
      return sums.get(key);
    });
    for (const event of events) {
      const sum = ofForms[tile.form[event]];
      sum.count++;
      sum.total_us += Math.min(tile.end[event], to) - Math.max(tile.start[event], from);
    }
  }
  return [...sums.values()].filter(({ count }) => count).sort((a, b) => b.total_us - a.total_us);
}

/** The event that is `along` places on in the selection's row, or nearest to it `down` rows below. */
export function neighbourOf(scene, selection, time, { along = 0, down = 0 }) {
  const rows = scene.open.flatMap((lane) =>
    lane.tracks.flatMap(({ rows }) => rows.map((row) => ({ lane, row }))),
  );
  if (!selection?.lane)
    return rows[0] && eventSelection(rows[0].lane, nearestIn(rows[0].lane.tile, rows[0].row, time).event);
  const own = trackOf(selection.lane, selection.event).rows[
    rowsOf(selection.lane.tile).depth[selection.event]
  ];
  const { lane, row } = rows[rows.findIndex((each) => each.row === own) + down] ?? { ...selection, row: own };
  if (row !== own)
    return eventSelection(lane, nearestIn(lane.tile, row, (selection.from + selection.to) / 2).event);
  const place = row.events.indexOf(selection.event, placeAt(lane.tile, row, selection.from));
  return eventSelection(lane, row.events[place + along] ?? selection.event);
}

/** The open ranks' events whose name holds a text, in any letter case. */
export class Search {
  #rows = new Map();
  #found = [];

  constructor(scene, text) {
    this.text = text;
    for (const lane of text ? scene.open : []) {
      const { tile } = lane;
      const isMatch = tile.forms.map(({ name }) => name.toLowerCase().includes(text.toLowerCase()));
      for (const track of lane.tracks) {
        const matching = (row) =>
          rowOf(
            tile,
            row.events.filter((event) => isMatch[tile.form[event]]),
          );
        this.#rows.set(track, track.rows.map(matching));
        this.#found.push(...this.#rows.get(track).map(({ events }) => ({ lane, events })));
      }
    }
    this.count = this.#found.reduce((count, { events }) => count + events.length, 0);
  }

  rowsIn(track) {
    return this.#rows.get(track);
  }

  /** The match after the selection in time, or before it, and its place among all. The last leads to the first. */
  next(selection, direction, time) {
    const here = selection?.lane ? [selection.from, selection.lane.rank, selection.event] : [time, -1, -1];
    const { nearest, passed } = this.#beyond(here, direction);
    const match = nearest ?? this.#beyond([-direction * Infinity], direction).nearest;
    const place = direction > 0 ? (nearest ? passed + 1 : 1) : this.count - (nearest ? passed : 0);
    return match && { selection: eventSelection(match.lane, match.event), place };
  }

  #beyond([time, rank, index], direction) {
    let [nearest, passed] = [undefined, 0];
    for (const { lane, events } of this.#found) {
      const order = (event, start, otherRank, other) =>
        direction * (lane.tile.start[event] - start || lane.rank - otherRank || event - other);
      for (const event of events) {
        if (order(event, time, rank, index) <= 0) passed++;
        else if (!nearest || order(event, nearest.start, nearest.lane.rank, nearest.event) < 0) {
          nearest = { lane, event, start: lane.tile.start[event] };
        }
      }
    }
    return { nearest, passed };
  }
}
