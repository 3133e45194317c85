/** The summary lanes and the axis, as SVG. */

import { el } from "./dom.js";
import { say } from "./language.js";
import { AXIS_HEIGHT, endOf, LETTER_PIXELS, PASS_HEIGHT } from "./timeline-layout.js";
import { passLabel } from "./timeline-words.js";

const TICK_PIXELS = 90;

/** Round times, counted from the step's start. */
function timeTicks(scale) {
  const { origin, from, to, width } = scale.shown;
  const farthest = Math.max(to - origin, origin - from);
  const [size, unit] = width >= 1e7 ? [1e6, "s"] : farthest >= 2e3 ? [1e3, "ms"] : [1, "µs"];
  const rough = (width * TICK_PIXELS) / scale.columns;
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.8);
  const digits = Math.max(0, Math.ceil(Math.log10(size / gap) - 1e-9));
  const ticks = [];
  for (let count = Math.ceil((from - origin) / gap); origin + count * gap <= to; count++) {
    ticks.push({
      x: scale.x(origin + count * gap),
      text: `${((count * gap) / size).toFixed(digits)} ${unit}`,
    });
  }
  return ticks;
}

export function timeAxis(scale, width) {
  const ticks = timeTicks(scale).map(({ x, text }) => {
    const fits = x + (text.length * LETTER_PIXELS) / 2 < scale.right;
    const line = el("line", { x1: x, x2: x, y1: AXIS_HEIGHT - 5, y2: AXIS_HEIGHT });
    return el("g", { class: "timeline-tick" }, line, fits && el("text", { x, y: 9 }, text));
  });
  return el("svg", { viewBox: `0 0 ${width} ${AXIS_HEIGHT}`, "aria-hidden": true }, ticks);
}

/** One path for a whole lane's share of something: in each column, as far from `base` as `reach` says. */
function laneArea(name, scale, base, reach) {
  let [outline, level] = ["", 0];
  for (let column = 0; column <= scale.columns; column++) {
    const next = column < scale.columns ? Math.round(reach(column)) : 0;
    if (next !== level) outline += `H${scale.left + column}V${base + next}`;
    level = next;
  }
  return outline && el("path", { class: `lane-${name}`, d: `M${scale.left} ${base}${outline}Z` });
}

/** Computing hangs from a lane's top and communication stands on its floor; idle is what shows between. */
function laneAreas(lane, scale) {
  const weighted = (rows, weight) => rows.map((row) => [row.start_us, endOf(row), weight(row)]);
  const split = lane.ops.filter((op) => op.waited_us != null);
  const alone = scale.coverage(weighted(lane.spans, (span) => span.alone / 100));
  const beside = scale.coverage(weighted(lane.spans, (span) => span.beside / 100));
  const wait = scale.coverage(split.map((op) => [op.start_us, op.start_us + op.waited_us, 1]));
  const known = scale.coverage(weighted(split, () => 1));
  const all = scale.coverage(weighted([...lane.ops, ...lane.rest], (row) => row.share ?? 1));
  const communicating = (column) => Math.min(all[column], 1);
  const overlapped = (column) => communicating(column) * (lane.extent.has_kernels ? beside[column] : 1);
  const computing = (column) => (1 - communicating(column)) * alone[column] + overlapped(column) / 2;
  const part = (filled) => (column) =>
    all[column] &&
    (-lane.height * (communicating(column) - overlapped(column) / 2) * filled[column]) / all[column];
  return [
    lane.extent.has_kernels &&
      laneArea("computing", scale, lane.top, (column) => lane.height * Math.min(computing(column), 1)),
    split.length < lane.ops.length + lane.rest.length && laneArea("undivided", scale, lane.bottom, part(all)),
    laneArea("transfer", scale, lane.bottom, part(known)),
    laneArea("wait", scale, lane.bottom, part(wait)),
  ].filter(Boolean);
}

function passBoxes(lane, scale) {
  return lane.passes
    .filter((pass) => scale.meets(pass))
    .map((pass) => {
      const box = scale.box(pass, lane.head, PASS_HEIGHT);
      const label = passLabel(pass);
      const middle = { x: box.x + box.width / 2, y: box.y + PASS_HEIGHT / 2 };
      const text = box.width > label.length * LETTER_PIXELS && el("text", middle, label);
      return el("g", { class: `pass ${pass.direction}` }, el("rect", box), text);
    });
}

/** The ground of a lane, in the colour of why it is idle. Work is drawn over it. */
function causeAreas(lane, scale) {
  const visible = lane.causes.filter((row) => scale.meets(row));
  return [...Map.groupBy(visible, (row) => row.cause)].map(([cause, own]) => {
    const boxes = own.map((row) => scale.box(row, lane.top, lane.height));
    const pieces = boxes.map(({ x, y, width, height }) => `M${x} ${y}h${width}v${height}h${-width}Z`);
    return el("path", { style: `fill: var(--cause-${cause})`, d: pieces.join("") });
  });
}

/** Its events are drawn over this, on a canvas. */
function trackGroup({ label, top, rowHeight }, scale) {
  return el(
    "g",
    { class: "track" },
    el("line", { x1: 12, x2: scale.right, y1: top - 2.5, y2: top - 2.5 }),
    el("text", { x: 12, y: top + rowHeight / 2 }, label),
  );
}

function opener(y, isOpen) {
  return isOpen ? `M0 ${y - 3}h8l-4 6Z` : `M1 ${y - 4}v8l6 -4Z`;
}

function laneGroup(lane, scale, scene) {
  const { extent, top, height, passes } = lane;
  const whole = { x: scale.left, y: top, width: scale.columns, height };
  const why = extent ? say("Compute unknown: no kernel list") : say("No events in this step");
  const ground = extent?.has_kernels
    ? [scale.meets(extent) && el("rect", { class: "lane-idle", ...scale.box(extent, top, height) })]
    : [
        el("rect", { class: "lane-unknown", ...whole }),
        el("text", { x: scale.left + 6, y: top + Math.max(height / 4, 6) }, why),
      ];
  const heading = passes.some((pass) => pass.on_host) ? say("Host times") : say("Passes");
  return el(
    "g",
    {
      class: lane.rank === scene.rank ? "lane current" : "lane",
      "data-rank": lane.rank,
      "data-reveal": lane.rank === scene.rank ? "rank" : null,
    },
    lane.held && el("path", { class: "lane-opener", d: opener(top + height / 2, lane.tile) }),
    el("text", { class: "lane-name", x: scene.indent, y: top + height / 2 }, lane.label),
    passes.length > 0 && el("text", { x: scene.indent, y: lane.head + PASS_HEIGHT / 2 }, heading),
    ground,
    causeAreas(lane, scale),
    extent && laneAreas(lane, scale),
    passBoxes(lane, scale),
    lane.tracks.map((track) => trackGroup(track, scale)),
  );
}

export function arrowHead([x, y], [fromX, fromY]) {
  const angle = Math.atan2(fromY - y, fromX - x);
  const barb = (turn) => `${x + 6 * Math.cos(angle + turn)} ${y + 6 * Math.sin(angle + turn)}`;
  return `M${barb(0.5)}L${x} ${y}L${barb(-0.5)}`;
}

/** From the start of the sender's transfer to the end of the receiver's. */
function pairArrow([sender, receiver], scale) {
  const isBatch = sender.kind === "send_recv" && receiver.kind === "send_recv";
  const times = [sender.start_us + (sender.waited_us ?? 0), endOf(receiver)];
  if (!times.some((time) => scale.holds(time))) return null;
  const goesDown = sender.lane.top < receiver.lane.top;
  const tail = [scale.clamped(times[0]), goesDown ? sender.lane.bottom : sender.lane.top];
  const tip = [scale.clamped(times[1]), goesDown ? receiver.lane.top : receiver.lane.bottom];
  const heads = arrowHead(tip, tail) + (isBatch ? arrowHead(tail, tip) : "");
  return el("path", { class: "timeline-arrow", d: `M${tail}L${tip}${heads}` });
}

function criticalOutline(path, scale) {
  const pieces = path.map((piece, index) => {
    if (!piece.lane || !scale.meets(piece)) return "";
    const { x, y, width, height } = scale.box(piece, piece.lane.top - 1, piece.lane.height + 2);
    const before = path[index - 1]?.lane;
    const hops = before && before !== piece.lane && scale.holds(piece.start_us);
    const hop = hops ? `M${x} ${before.top < y ? before.bottom : before.top}V${y}` : "";
    return `${hop}M${x} ${y}h${width}v${height}h${-width}Z`;
  });
  return path.length > 0 && el("path", { class: "timeline-path", d: pieces.join("") });
}

function memberMarks({ members, collective }, scale, height) {
  return members
    .filter((op) => scale.meets(op))
    .flatMap((op) => {
      const box = scale.box(op, op.lane.top - 1, op.lane.height + 2);
      const mark = el("rect", { class: "timeline-member", "data-rank": op.rank, ...box });
      if (op.rank !== collective.last || !scale.holds(op.start_us)) return [mark];
      const place = { x: box.x - 5, y: box.y + box.height / 2, "text-anchor": "end" };
      return [
        el("line", { class: "timeline-arrival", x1: box.x, x2: box.x, y1: AXIS_HEIGHT, y2: height }),
        mark,
        el("text", { class: "timeline-last", ...place }, say("last to arrive")),
      ];
    });
}

/** The scene within the window. */
export function timelinePlot(scene, scale, width) {
  const { height } = scene;
  const lines = timeTicks(scale).map(({ x }) => el("line", { x1: x, x2: x, y1: 0, y2: height }));
  return el(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, "aria-hidden": true },
    el("g", { class: "timeline-tick" }, lines),
    scene.lanes.map((lane) => laneGroup(lane, scale, scene)),
    criticalOutline(scene.path, scale),
    scene.pairs.map((pair) => pairArrow(pair, scale)),
    memberMarks(scene, scale, height),
  );
}
