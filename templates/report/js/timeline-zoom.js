import { el } from "./dom.js";
import { say } from "./language.js";
import { setKeys } from "./state.js";

const NARROWEST_US = 2;
const DRAG_PIXELS = 4;
const WHEEL_REST_MS = 250;

/** Each move is a factor on the window's width and a shift by a part of it. */
const WINDOW_MOVES = [
  { text: "+", label: () => say("Zoom in"), keys: ["+", "=", "w"], factor: 0.5, shift: 0 },
  { text: "−", label: () => say("Zoom out"), keys: ["-", "s"], factor: 2, shift: 0 },
  { text: "←", label: () => say("Earlier"), keys: ["ArrowLeft", "a"], factor: 1, shift: -0.25 },
  { text: "→", label: () => say("Later"), keys: ["ArrowRight", "d"], factor: 1, shift: 0.25 },
  { label: () => say("Whole step"), keys: ["0", "Home"], factor: 1e12, shift: 0 },
];

/** The stretch of a step that is on show, in microseconds on the job-wide axis. */
export class TimeWindow {
  constructor(start, end, view) {
    Object.assign(this, { start, end, from: start, to: end });
    const [from, to] = [Number(view.from ?? start), Number(view.to ?? end)];
    if (from < to && from < end && to > start) this.show(from, to);
  }

  get width() {
    return this.to - this.from;
  }

  get isWhole() {
    return this.width >= (this.end - this.start) * 0.9999;
  }

  show(from, to) {
    const width = Math.min(Math.max(to - from, NARROWEST_US), this.end - this.start);
    this.from = Math.max(this.start, Math.min(from, this.end - width));
    this.to = this.from + width;
  }

  move({ factor = 1, shift = 0, about = 0.5 }) {
    const from = this.from + this.width * (shift + about * (1 - factor));
    this.show(from, from + this.width * factor);
  }

  save() {
    const [from, to] = [this.from, this.to].map((time) => (this.isWhole ? null : time.toFixed(1)));
    setKeys({ from, to }, { replace: true });
  }
}

export function zoomButtons(shown) {
  return WINDOW_MOVES.map((move) => {
    const onclick = () => {
      shown.move(move);
      shown.save();
    };
    const [label, [key]] = [move.label(), move.keys];
    const attributes = {
      "aria-label": label,
      "data-focus": `move ${key}`,
      title: `${label} (${key})`,
      onclick,
    };
    return el("button", attributes, move.text ?? label);
  });
}

/** Moves the window by keys, wheel and drags. A press that does not move is a pick. */
export function listenForZoom(plot, shown, { partAt, isOnAxis, paint, onPick }) {
  let press, resting;
  plot.addEventListener("keydown", (event) => {
    const move = WINDOW_MOVES.find(({ keys }) => keys.includes(event.key));
    if (!move || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    shown.move(move);
    shown.save();
  });
  plot.addEventListener("wheel", (event) => {
    const zooms = event.ctrlKey || event.metaKey;
    if (!zooms && !event.shiftKey && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
    event.preventDefault();
    if (zooms) shown.move({ factor: Math.exp(event.deltaY / 300), about: partAt(event) });
    else shown.move({ shift: (event.deltaX || event.deltaY) / plot.clientWidth });
    paint();
    clearTimeout(resting);
    resting = setTimeout(() => plot.checkVisibility() && shown.save(), WHEEL_REST_MS);
  });
  plot.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    const selects = shown.isWhole || event.shiftKey || isOnAxis(event);
    press = { x: event.clientX, part: partAt(event), selects, moved: false };
    plot.setPointerCapture(event.pointerId);
  });
  const rangeTo = (event) => [press.part, partAt(event)].sort((a, b) => a - b);
  plot.addEventListener("pointermove", (event) => {
    if (!press || !(press.moved || Math.abs(event.clientX - press.x) >= DRAG_PIXELS)) return;
    press.moved = true;
    if (press.selects) return paint(rangeTo(event));
    shown.move({ shift: press.part - partAt(event) });
    press.part = partAt(event);
    paint();
  });
  plot.addEventListener("pointerup", (event) => {
    if (!press) return;
    const { moved, selects } = press;
    if (moved && selects) shown.show(...rangeTo(event).map((part) => shown.from + part * shown.width));
    press = undefined;
    if (!moved) return onPick(event);
    paint();
    shown.save();
  });
  plot.addEventListener("pointercancel", () => {
    press = undefined;
    paint();
  });
}
