/** The ranks on show as a Chrome trace, in the form that PyTorch writes, so that Perfetto and reportgen read it. */

import { download } from "./dom.js";
import { formOf, tileOf } from "./tiles.js";
import { rowsOf } from "./timeline-layout.js";
import { trackLabel } from "./timeline-words.js";

const HOST_CATEGORIES = new Map([
  ["op", "cpu_op"],
  ["kernel", "cpu_op"],
  ["runtime", "cuda_runtime"],
  ["annotation", "user_annotation"],
]);
const ROWS_OF_A_TRACK = 100;

function naming(name, pid, tid, text) {
  return { ph: "M", name, pid, tid, args: { name: text } };
}

function* tileEvents(tile, [hostPid, devicePid], time, nextId) {
  const { rank, start, end, launch } = tile;
  const { depth, tracks: rows } = rowsOf(tile);
  const threadOf = (event) => tile.tracks.findIndex(({ last }) => event < last) + 1;
  for (const [place, track] of tile.tracks.entries()) {
    const isOnHost = track.kind === "thread";
    const pid = isOnHost ? hostPid : devicePid;
    // A viewer drops events that overlap without nesting, so each row of a stream is a thread of its own.
    const tidAt = (row) => (isOnHost ? place + 1 : (place + 1) * ROWS_OF_A_TRACK + row);
    for (const row of isOnHost ? [0] : rows[place].keys()) {
      yield naming("thread_name", pid, tidAt(row), trackLabel(track));
    }
    for (let event = track.first; event < track.last; event++) {
      const { name, kind, operator, shapes, bytes } = formOf(tile, event);
      const [tid, ts] = [tidAt(depth[event]), time(start[event])];
      const id = launch[event] >= 0 ? nextId() : undefined;
      const work = { device: 0, stream: tid, correlation: id, bytes };
      const args = { rank, operator, shapes, ...(isOnHost ? {} : work) };
      const deviceCategory = kind === "copy" ? "gpu_memcpy" : "kernel";
      const cat = isOnHost ? (HOST_CATEGORIES.get(kind) ?? "python_function") : deviceCategory;
      yield { ph: "X", cat, name, pid, tid, ts, dur: Number((end[event] - start[event]).toFixed(3)), args };
      if (id === undefined) continue;
      const flow = { cat: "ac2g", name: "ac2g", id, args: { rank } };
      yield { ph: "s", ...flow, pid: hostPid, tid: threadOf(launch[event]), ts: time(start[launch[event]]) };
      yield { ph: "f", ...flow, pid, tid, ts, bp: "e" };
    }
  }
}

/** A rank with no tile gives its communication, which is all that the page holds of it. */
function* laneEvents(lane, pid, time) {
  const groups = [...Map.groupBy(lane.ops, (op) => op.role ?? "")];
  for (const [place, [role, ops]] of groups.entries()) {
    yield naming("thread_name", pid, place + 1, trackLabel({ kind: "group", name: role }));
    for (const { name, start_us, length_us } of ops) {
      yield {
        ph: "X",
        cat: "gpu_user_annotation",
        name,
        pid,
        tid: place + 1,
        ts: time(start_us),
        dur: length_us,
      };
    }
  }
}

export async function downloadTrace({ lanes, step, start, names }) {
  const tiles = await Promise.all(lanes.map((lane) => lane.held && tileOf(lane.held)));
  // Viewers refuse times before 0.
  const shift = Math.ceil(
    Math.max(0, 1 - Math.min(start, ...lanes.map((lane) => lane.held?.start_us ?? start))),
  );
  const time = (us) => Number((us + shift).toFixed(3));
  let id = 0;
  const pieces = [];
  for (const [place, lane] of lanes.entries()) {
    const pids = [2 * lane.rank + 1, 2 * lane.rank + 2];
    const events = tiles[place]
      ? tileEvents(tiles[place], pids, time, () => ++id)
      : laneEvents(lane, pids[1], time);
    const processes = ["host", "device"].map((side, at) =>
      naming("process_name", pids[at], 0, `rank ${lane.rank} ${side}`),
    );
    for (const each of [processes, events]) {
      for (const event of each) pieces.push(`${pieces.length ? "," : ""}\n${JSON.stringify(event)}`);
    }
  }
  const head = `{"schemaVersion":1,"distributedInfo":{"world_size":${names.world_size}},"traceEvents":[`;
  download(
    `${step < 0 ? "timeline" : `step-${step}`}.trace.json`,
    [head, ...pieces, "\n]}\n"],
    "application/json",
  );
}
