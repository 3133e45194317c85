import { endOf } from "./timeline-layout.js";

const NARROWEST_US = 0.5;

/** The stretch of a step that is on show, in microseconds on the job-wide axis. */
export class TimeWindow {
  constructor({ origin, start, end }, view) {
    Object.assign(this, { origin, start, end, from: start, to: end });
    const [from, to] = [Number(view.from ?? start), Number(view.to ?? end)];
    if (from < to && from < end && to > start) this.show(from, to);
  }

  get width() {
    return this.to - this.from;
  }

  get isWhole() {
    return this.width >= (this.end - this.start) * 0.9999;
  }

  /** Those of the link that shows it. */
  get keys() {
    const digits = this.width < 100 ? 3 : 1;
    const [from, to] = [this.from, this.to].map((time) => (this.isWhole ? null : time.toFixed(digits)));
    return { from, to };
  }

  timeAt(part) {
    return this.from + part * this.width;
  }

  show(from, to) {
    const width = Math.min(Math.max(to - from, NARROWEST_US), this.end - this.start);
    this.from = Math.max(this.start, Math.min((from + to - width) / 2, this.end - width));
    this.to = this.from + width;
  }

  /** Shows a stretch with a margin on each side, as a multiple of its length. */
  fit({ from, to }, margin) {
    this.show(from - margin * (to - from), to + margin * (to - from));
  }

  move({ factor = 1, shift = 0, about = 0.5 }) {
    const from = this.timeAt(shift + about * (1 - factor));
    this.show(from, from + this.width * factor);
  }

  /** Pans to a stretch that is out of view, and zooms in on one that is too thin to see. */
  reach({ from, to }, thinnest) {
    const isThin = to - from < thinnest * this.width;
    if (!isThin && from < this.to && to > this.from) return;
    const width = isThin ? (to - from) / thinnest / 4 : this.width;
    this.show((from + to - width) / 2, (from + to + width) / 2);
  }
}

export function spanOfRows(rows) {
  return { from: Math.min(...rows.map((row) => row.start_us)), to: Math.max(...rows.map(endOf)) };
}
