/** What is drawn over the events: the selection, and the arrows from launches to their work. */

import { el } from "./dom.js";
import { eventBox } from "./timeline-layout.js";
import { arrowHead } from "./timeline-plot.js";

const MOST_ARROWS = 40;

function launchArrow(lane, [launch, work], scale) {
  const [from, to] = [launch, work].map((event) => eventBox(lane, event, scale));
  const [tail, tip] = [
    [from.x + Math.min(from.width / 2, 8), from.y + from.height],
    [to.x + Math.min(to.width / 2, 8), to.y],
  ];
  const middle = (tail[1] + tip[1]) / 2;
  const curve = `M${tail}C${tail[0]},${middle} ${tip[0]},${middle} ${tip}`;
  return el("path", { class: "timeline-launch", d: curve + arrowHead(tip, [tip[0], middle]) });
}

/** A range is outlined where its work is on the chosen rank, or on that rank's lane if it has none. */
function selectedBox(scene, selection, scale) {
  if (selection.lane) return eventBox(selection.lane, selection.event, scale);
  const span = { start_us: selection.from, length_us: selection.to - selection.from };
  const lane = scene.lanes.find(({ rank }) => rank === scene.rank) ?? scene.open[0] ?? scene.lanes[0];
  const events = selection.work.find((each) => each.lane === lane)?.events;
  if (!events) return scale.box(span, lane.top, lane.height);
  const [first, last] = [events[0], events.at(-1)].map((event) => eventBox(lane, event, scale));
  const top = Math.min(first.y, last.y);
  return scale.box(span, top, Math.max(first.y, last.y) + last.height - top);
}

/** `dragged` is the stretch of time that a drag has covered so far. */
export function selectionMarks(scene, selection, dragged, scale, width) {
  const range = dragged ?? (selection?.work && selection);
  const band =
    range && scale.box({ start_us: range.from, length_us: range.to - range.from }, 0, scene.height);
  const arrows = (selection?.launches ?? [])
    .filter((pair) => pair.some((event) => scale.holds(selection.lane.tile.start[event])))
    .slice(0, MOST_ARROWS)
    .map((pair) => launchArrow(selection.lane, pair, scale));
  const marks = el(
    "svg",
    { viewBox: `0 0 ${width} ${scene.height}`, "aria-hidden": true },
    band && el("rect", { class: "timeline-range", ...band }),
    arrows,
  );
  if (!selection || selection.to < scale.shown.from || selection.from > scale.shown.to) return [marks];
  const box = selectedBox(scene, selection, scale);
  const style = `left: ${box.x}px; top: ${box.y}px; width: ${box.width}px; height: ${box.height}px`;
  return [marks, el("div", { class: "timeline-selected", style, "data-show": "selection" })];
}
