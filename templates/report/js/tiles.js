/** Decodes tiles, whose encoding is described in `reportgen/model/tiles.py`. */

import { inflated } from "./data.js";

const LENGTH_BYTES = 4;
const decodedTiles = new Map();

/**
 * Every event of one rank in one step, by column. An event is an index into `form`, `start`, `end` and `launch`.
 * Times are microseconds on the job-wide axis, and a track's events run from its `first` to before its `last`.
 */
export function tileOf({ rank, step, start_us }) {
  const id = `tile:${rank}:${step}`;
  if (!decodedTiles.has(id)) {
    const bytes = inflated(document.getElementById(id)).arrayBuffer();
    decodedTiles.set(
      id,
      bytes.then((buffer) => ({ rank, step, ...decodeTile(buffer, start_us) })),
    );
  }
  return decodedTiles.get(id);
}

function decodeTile(buffer, origin) {
  const headerBytes = new DataView(buffer).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, LENGTH_BYTES, headerBytes)));
  let count = 0;
  const tracks = header.tracks.map(([kind, name], place) => {
    count += header.counts[place];
    return { kind, name, first: count - header.counts[place], last: count };
  });
  let offset = LENGTH_BYTES + headerBytes;
  const [form, delays, lengths, links] = header.widths.map((width) => {
    offset += width * count;
    return joinPlanes(new Uint8Array(buffer, offset - width * count, width * count), count);
  });
  const [start, end, launch] = [new Float64Array(count), new Float64Array(count), new Int32Array(count)];
  const unit = header.unit_ns / 1000;
  for (let event = 0, time = 0, linked = 0; event < count; event++) {
    const follows = delays[event] % 2;
    time += unfolded((delays[event] - follows) / 2) + (follows && event ? lengths[event - 1] : 0);
    start[event] = origin + time * unit;
    end[event] = origin + (time + lengths[event]) * unit;
    if (links[event]) linked += unfolded(links[event] - 1);
    launch[event] = links[event] ? linked : -1;
  }
  return { count, tracks, forms: header.forms, form: Uint32Array.from(form), start, end, launch };
}

function joinPlanes(planes, count) {
  const values = new Float64Array(count);
  for (let first = 0, weight = 1; first < planes.length; first += count, weight *= 256) {
    for (let index = 0; index < count; index++) values[index] += planes[first + index] * weight;
  }
  return values;
}

/** Bit operators would cut a value to 32 bits, which is four seconds. */
function unfolded(value) {
  return value % 2 ? -(value + 1) / 2 : value / 2;
}

export function formOf(tile, event) {
  return tile.forms[tile.form[event]];
}

export function labelOf(form) {
  return form.label ?? form.name;
}

/** Whether such an event is the device's work, rather than the host's. */
export function isWork(form) {
  return ["kernel", "communication", "copy"].includes(form.kind);
}
