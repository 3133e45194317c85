/** All that the timeline draws of one step, whatever the window. */

import { selectRows } from "./data.js";
import { say } from "./language.js";
import { tileOf } from "./tiles.js";
import { endOf, rowsOf, stackLanes } from "./timeline-layout.js";
import { laneLabel, trackLabel } from "./timeline-words.js";

const MOST_PIPELINE_LANES = 8;
const PAIR_ORDER = ["send", "send_recv", "recv"];
const OPENER_PIXELS = 12;

export const numbersIn = (list) => (list ?? "").split(",").filter(Boolean).map(Number);

/** The lanes that the view asks for, and a sentence on those it cannot have. */
function chooseLanes(held, sizes, view, members) {
  const chosen = held.find((lane) => String(lane.rank) === view.rank);
  const size = sizes[view.lanes];
  const isMember = (lane) => members.some((op) => op.rank === lane.rank);
  if (view.lanes === "members" && members.length) return { lanes: held.filter(isMember), caption: "" };
  if (!size) {
    const isWanted = (lane) =>
      lane.opening || lane === chosen || isMember(lane) || numbersIn(view.open).includes(lane.rank);
    const wanted = held.filter(isWanted);
    return { lanes: view.lanes === "all" ? held : wanted.length ? wanted : held.slice(0, 1), caption: "" };
  }
  const anchor = chosen ?? held.find(isMember) ?? held[0];
  const lanes = held.filter((lane) => lane[view.lanes] === anchor[view.lanes]);
  const about = { role: view.lanes, rank: anchor.rank, held: lanes.length, size };
  const caption =
    lanes.length < size
      ? say("The {role} group of rank {rank}: this page holds {held} of its {size} ranks.", about)
      : say("The {role} group of rank {rank}.", about);
  lanes.push(...held.filter((lane) => isMember(lane) && !lanes.includes(lane)));
  return { lanes, caption };
}

/** Matched sends and receives with both ends on show, the sender first. */
function sendPairs(ops) {
  const ends = ops.filter((op) => op.lane && op.collective != null && PAIR_ORDER.includes(op.kind));
  return [...Map.groupBy(ends, (op) => op.collective).values()]
    .filter((pair) => pair.length === 2)
    .map((pair) => pair.sort((a, b) => PAIR_ORDER.indexOf(a.kind) - PAIR_ORDER.indexOf(b.kind)));
}

/** A lone rank is open from the start, and a search opens a rank if none is. */
function lanesToOpen(lanes, view) {
  const held = lanes.filter((lane) => lane.held);
  // A link to a collective is about all its members, which one open rank would push apart.
  const chosen = view.lanes === "members" ? "" : view.rank;
  const wanted = numbersIn(`${view.open ?? ""},${chosen}`);
  const open = held.filter((lane) => lanes.length === 1 || wanted.includes(lane.rank));
  return open.length || !view.find ? open : held.slice(0, 1);
}

async function openLane(lane, isNarrow) {
  lane.tile = await tileOf(lane.held);
  const rows = rowsOf(lane.tile).tracks;
  lane.tracks = lane.tile.tracks.map((track, place) => ({
    ...track,
    rows: rows[place],
    label: trackLabel(track, isNarrow),
  }));
}

/** An open rank's host runs ahead of its device, so its events widen the step. Those that outlast it do not. */
function sceneBounds(extents, lanes) {
  const spans = [...extents, ...lanes.flatMap((lane) => lane.passes)];
  const origin = spans.reduce((first, row) => Math.min(first, row.start_us), Infinity);
  let [start, end] = [origin, spans.reduce((last, row) => Math.max(last, endOf(row)), origin + 1)];
  for (const { tile, tracks } of lanes) {
    for (const { first, last, kind } of tracks) {
      start = Math.min(start, tile.start[first]);
      end = Math.max(end, (kind === "thread" ? tile.start : tile.end)[last - 1]);
    }
  }
  return { origin, start, end };
}

export async function timelineScene({ data, extra }, view, { isNarrow, room }) {
  const ofStep = (name) => (data[name] ? selectRows(data[name], ["step"], view) : []);
  const byRank = (rows) => new Map(rows.map((row) => [row.rank, row]));
  const [ops, extents, tiles] = [ofStep("ops"), byRank(ofStep("extents")), byRank(ofStep("tiles"))];
  const isWhole = extra.whole_steps.includes(Number(view.step));
  const held = selectRows(data.lanes).filter(({ rank, usual }) => (isWhole && usual) || extents.has(rank));
  const members = ops.filter((op) => op.collective != null && String(op.collective) === view.collective);
  const { lanes, caption } = chooseLanes(held, extra.sizes, view, members);
  const isPipeline = view.lanes === "pp" || lanes.length <= MOST_PIPELINE_LANES;
  const tables = {
    ops,
    spans: ofStep("spans"),
    rest: ofStep("rest"),
    causes: ofStep("causes"),
    passes: isPipeline ? ofStep("passes") : [],
  };
  for (const lane of lanes) {
    const { rank } = lane;
    Object.assign(lane, {
      label: laneLabel(lane, isNarrow),
      extent: extents.get(rank),
      held: tiles.get(rank),
    });
    for (const name of [...Object.keys(tables), "tracks"]) lane[name] = [];
  }
  await Promise.all(lanesToOpen(lanes, view).map((lane) => openLane(lane, isNarrow)));
  const shown = byRank(lanes.sort((a, b) => a.rank - b.rank));
  for (const [name, rows] of Object.entries(tables)) {
    for (const row of rows) shown.get(row.rank)?.[name].push(row);
  }
  const path = view.path === "hidden" ? [] : ofStep("path");
  for (const row of [...ops, ...path]) row.lane = shown.get(row.rank);
  const pairs = isPipeline ? sendPairs(ops) : [];
  return {
    lanes,
    open: lanes.filter((lane) => lane.tile),
    names: extra,
    caption,
    path,
    pairs,
    ...sceneBounds(extents.values(), lanes),
    height: stackLanes(lanes, pairs.length > 0, room),
    indent: tiles.size ? OPENER_PIXELS : 0,
    step: Number(view.step),
    rank: Number(view.rank),
    picked: members,
    members: members.filter((op) => op.lane),
    collective: members.length ? selectRows(data.collectives, ["collective"], view)[0] : undefined,
  };
}
