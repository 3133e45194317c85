/** Where things go on the timeline: time to pixels, events to rows, and lanes from the top down. */

export const AXIS_HEIGHT = 24;
export const PASS_HEIGHT = 17;
export const LETTER_PIXELS = 6.5;
const ROW_HEIGHTS = { least: 17, most: 30 };
const TRACK_GAP = 5;
const MOST_ROWS = 64;
const SAME_INSTANT_US = 1e-4;

export const endOf = (row) => row.start_us + row.length_us;

const tileRows = new WeakMap();

/** For each of a tile's tracks its rows, and for each event its `depth`. An event goes in the first row that is free. */
export function rowsOf(tile) {
  if (!tileRows.has(tile)) {
    const depth = new Uint8Array(tile.count);
    tileRows.set(tile, { depth, tracks: tile.tracks.map((track) => trackRows(tile, track, depth)) });
  }
  return tileRows.get(tile);
}

function trackRows(tile, { first, last }, depth) {
  const [rows, ends] = [[], []];
  for (let event = first; event < last; event++) {
    let row = 0;
    while (row < MOST_ROWS - 1 && ends[row] > tile.start[event] + SAME_INSTANT_US) row++;
    rows[row] ??= [];
    rows[row].push(event);
    ends[row] = tile.end[event];
    depth[event] = row;
  }
  return rows.map((events) => rowOf(tile, events));
}

/** `busy` holds the time of all the row's events before each, so that any stretch is added up at once. */
export function rowOf(tile, events) {
  const busy = new Float64Array(events.length + 1);
  for (let place = 0; place < events.length; place++) {
    busy[place + 1] = busy[place] + tile.end[events[place]] - tile.start[events[place]];
  }
  return { events: Int32Array.from(events), busy };
}

/** The place in a row of the first event that ends at this time or later. */
export function placeAt(tile, { events }, time, low = 0) {
  let high = events.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (tile.end[events[middle]] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The row's event that is nearest to an instant, and how far away it is. */
export function nearestIn(tile, row, time) {
  const place = placeAt(tile, row, time);
  const near = [...row.events.subarray(Math.max(place - 1, 0), place + 1)].map((event) => ({
    event,
    distance: Math.max(tile.start[event] - time, time - tile.end[event], 0),
  }));
  return near.reduce((best, each) => (each.distance <= best.distance ? each : best));
}

/** Gives each lane and track its place, and returns the height of them all. Rows grow to fill `room`. */
export function stackLanes(lanes, isPipeline, room) {
  const [height, gap] =
    lanes.length <= 8 ? [36, isPipeline ? 22 : 10] : lanes.length <= 32 ? [22, 6] : [14, 4];
  const stack = (rowHeight) => {
    let y = AXIS_HEIGHT + 4;
    for (const lane of lanes) {
      const top = y + (lane.passes.length ? PASS_HEIGHT + 1 : 0);
      Object.assign(lane, { head: y, top, height, bottom: top + height });
      y = lane.bottom;
      for (const track of lane.tracks) {
        Object.assign(track, { top: y + TRACK_GAP, rowHeight, height: track.rows.length * rowHeight });
        y = track.top + track.height;
      }
      lane.foot = y;
      y += gap;
    }
    return y - gap + 4;
  };
  const rows = lanes.flatMap((lane) => lane.tracks.flatMap((track) => track.rows)).length;
  const fitting = Math.floor((room - stack(0)) / Math.max(rows, 1));
  return stack(Math.min(Math.max(fitting, ROW_HEIGHTS.least), ROW_HEIGHTS.most));
}

/** The track of an open lane that holds the event. */
export function trackOf(lane, event) {
  return lane.tracks.find(({ last }) => event < last);
}

export function eventBox(lane, event, scale) {
  const [{ start, end }, { top, rowHeight }] = [lane.tile, trackOf(lane, event)];
  const span = { start_us: start[event], length_us: end[event] - start[event] };
  return scale.box(span, top + rowsOf(lane.tile).depth[event] * rowHeight, rowHeight - 1);
}

/** Maps time to pixels, the window filling `left` to `right`. */
export class TimeScale {
  constructor(shown, left, right) {
    Object.assign(this, { shown, left, right, columns: right - left });
  }

  x(time) {
    return this.left + ((time - this.shown.from) / this.shown.width) * this.columns;
  }

  clamped(time) {
    return Math.min(Math.max(this.x(time), this.left), this.right);
  }

  holds(time) {
    return time >= this.shown.from && time <= this.shown.to;
  }

  meets(row) {
    return row.start_us <= this.shown.to && endOf(row) >= this.shown.from;
  }

  box(row, y, height) {
    const x = this.clamped(row.start_us);
    return { x, y, width: Math.max(this.clamped(endOf(row)) - x, 1), height };
  }

  /** How much of each pixel column the ranges fill, each being [start, end, weight]. */
  coverage(ranges) {
    const filled = new Float32Array(this.columns);
    for (const [start, end, weight] of ranges) {
      const [from, to] = [this.clamped(start) - this.left, this.clamped(end) - this.left];
      for (let column = Math.floor(from); column < to; column++) {
        filled[column] += weight * (Math.min(to, column + 1) - Math.max(from, column));
      }
    }
    return filled;
  }
}
