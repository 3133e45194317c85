/** Keys, wheel, drags and touches, as calls on the viewer. */

import { el } from "./dom.js";
import { say } from "./language.js";

const DRAG_PIXELS = 4;
const SCROLLING_KEYS = ["ArrowUp", "ArrowDown"];

/** Each move is a factor on the window's width and a shift by a part of it. */
const WINDOW_MOVES = [
  { text: "+", label: () => say("Zoom in"), keys: ["+", "=", "w"], factor: 0.5, shift: 0 },
  { text: "−", label: () => say("Zoom out"), keys: ["-", "s"], factor: 2, shift: 0 },
  { text: "←", label: () => say("Earlier"), keys: ["ArrowLeft", "a"], factor: 1, shift: -0.25 },
  { text: "→", label: () => say("Later"), keys: ["ArrowRight", "d"], factor: 1, shift: 0.25 },
  { label: () => say("Whole step"), keys: ["0", "Home"], factor: 1e9, shift: 0 },
];

const KEY_COMMANDS = {
  f: (viewer) => viewer.fit(),
  r: (viewer) => viewer.selectRange(viewer.shown),
  Escape: (viewer) => viewer.select(),
  Enter: (viewer) => viewer.walk({}),
  ",": (viewer) => viewer.walk({ along: -1 }),
  ".": (viewer) => viewer.walk({ along: 1 }),
  ArrowUp: (viewer) => viewer.walk({ down: -1 }),
  ArrowDown: (viewer) => viewer.walk({ down: 1 }),
  "[": (viewer) => viewer.followLaunch(0),
  "]": (viewer) => viewer.followLaunch(1),
  "/": (viewer) => viewer.focusSearch(),
};

export function zoomButtons(viewer) {
  return WINDOW_MOVES.map((move) => {
    const [label, [key]] = [move.label(), move.keys];
    const attributes = { "aria-label": label, "data-focus": `move ${key}`, title: `${label} (${key})` };
    return el("button", { ...attributes, onclick: () => viewer.move(move) }, move.text ?? label);
  });
}

/** Letters also work while nothing has the focus, as they do in Perfetto. W and S zoom about the pointer. */
function listenForKeys(plot, viewer, pointer, signal) {
  const onKey = (event) => {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const isLoose = /^[a-z]$/.test(key) && event.target.matches("body, .timeline button");
    if (event.ctrlKey || event.metaKey || event.altKey || !plot.checkVisibility()) return;
    if (!(event.target === plot || isLoose) || (SCROLLING_KEYS.includes(key) && !viewer.selection?.lane))
      return;
    const move = WINDOW_MOVES.find(({ keys }) => keys.includes(key));
    if (!move && !Object.hasOwn(KEY_COMMANDS, key)) return;
    event.preventDefault();
    if (move) viewer.move({ ...move, about: "ws".includes(key) ? pointer.part : undefined }, event.repeat);
    else KEY_COMMANDS[key](viewer);
  };
  document.addEventListener("keydown", onKey, { signal });
}

function listenForWheel(plot, viewer) {
  plot.addEventListener("wheel", (event) => {
    const zooms = event.ctrlKey || event.metaKey;
    if (!zooms && !event.shiftKey && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
    event.preventDefault();
    const zoom = { factor: Math.exp(event.deltaY / 300), about: viewer.partAt(event) };
    viewer.move(zooms ? zoom : { shift: (event.deltaX || event.deltaY) / plot.clientWidth }, true);
  });
}

function dragKind(event, viewer) {
  if (event.altKey || viewer.selectsRanges) return "select";
  return viewer.shown.isWhole || event.shiftKey || event.target.closest(".timeline-axis") ? "zoom" : "pan";
}

/** Keeps the instants under two fingers where the fingers are. */
function pinch(viewer, [one, other]) {
  if (Math.abs(one.part - other.part) < 0.01) return;
  const width = Math.abs((one.time - other.time) / (one.part - other.part));
  const from = (one.time + other.time - (one.part + other.part) * width) / 2;
  viewer.show({ from, to: from + width }, true);
}

/** A press that does not move is a pick. */
function listenForDrags(plot, viewer, pointer) {
  const fingers = new Map();
  let drag;
  const covered = (event) => {
    const { time } = fingers.get(event.pointerId);
    const now = viewer.shown.timeAt(Math.min(Math.max(viewer.partAt(event), 0), 1));
    return { from: Math.min(time, now), to: Math.max(time, now) };
  };
  plot.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    const part = viewer.partAt(event);
    fingers.set(event.pointerId, { part, time: viewer.shown.timeAt(part) });
    drag =
      fingers.size > 1 ? { kind: "pinch", moved: true } : { kind: dragKind(event, viewer), x: event.clientX };
    plot.setPointerCapture(event.pointerId);
  });
  plot.addEventListener("pointermove", (event) => {
    const [part, finger] = [viewer.partAt(event), fingers.get(event.pointerId)];
    pointer.part = part >= 0 ? part : undefined;
    viewer.hover(!finger && event);
    if (!finger || !(drag.moved || Math.abs(event.clientX - drag.x) >= DRAG_PIXELS)) return;
    drag.moved = true;
    finger.part = part;
    const from = finger.time - part * viewer.shown.width;
    if (drag.kind === "pan") viewer.show({ from, to: from + viewer.shown.width }, true);
    else if (drag.kind !== "pinch") viewer.paint(covered(event));
    else if (fingers.size > 1) pinch(viewer, [...fingers.values()]);
  });
  plot.addEventListener("pointerup", (event) => {
    if (!fingers.has(event.pointerId)) return;
    const range = covered(event);
    fingers.delete(event.pointerId);
    if (!drag.moved) viewer.pick(event);
    else if (drag.kind === "select") viewer.selectRange(range);
    else viewer.show(drag.kind === "zoom" ? range : viewer.shown);
  });
  plot.addEventListener("pointercancel", (event) => {
    fingers.delete(event.pointerId);
    viewer.paint();
  });
  plot.addEventListener("pointerleave", () => {
    pointer.part = undefined;
    viewer.hover();
  });
}

export function listenForInput(plot, viewer, signal) {
  const pointer = {};
  listenForKeys(plot, viewer, pointer, signal);
  listenForWheel(plot, viewer);
  listenForDrags(plot, viewer, pointer);
}
