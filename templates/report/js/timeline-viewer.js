/** The plot of one scene, with its window, selection and search. It redraws itself, and keeps the link up to date. */

import { el } from "./dom.js";
import { FORMATTERS } from "./format.js";
import { say, sayPlural } from "./language.js";
import { noteKeys, parseFragment, setKeys } from "./state.js";
import { Palette, paintTrack, trackCanvas } from "./timeline-canvas.js";
import { LETTER_PIXELS, nearestIn, TimeScale } from "./timeline-layout.js";
import { selectionMarks } from "./timeline-marks.js";
import { selectionPanel } from "./timeline-panel.js";
import { timeAxis, timelinePlot } from "./timeline-plot.js";
import {
  eventSelection,
  neighbourOf,
  rangeSelection,
  Search,
  selectionIn,
  selectionKeys,
} from "./timeline-select.js";
import { spanOfRows, TimeWindow } from "./timeline-window.js";
import { describeInstant, rowsAt } from "./timeline-words.js";

const REACH_PIXELS = { mouse: 2, touch: 10 };
const THINNEST_PIXELS = 4;
const REST_MS = 250;
const WIDE_LETTER = /[\u2e80-\uffef]/g;

function marginFor({ lanes, indent }) {
  const labels = lanes.flatMap((lane) => [lane, ...lane.tracks]);
  const letters = labels.reduce(
    (most, { label }) => Math.max(most, label.replace(WIDE_LETTER, "..").length),
    8,
  );
  return Math.round(letters * LETTER_PIXELS) + 8 + indent;
}

export class Viewer {
  selectsRanges = false;
  #resting;
  #canvases = [];
  #axis = el("div", { class: "timeline-axis" });
  #lanes = el("div", { class: "timeline-lanes" });
  #marks = el("div", { class: "timeline-marks" });
  #probe = el("span", { hidden: "" });
  tip = el("div", { class: "timeline-tip", role: "tooltip", hidden: "" });
  panel = el("div", { class: "timeline-panel", role: "status", tabindex: 0, hidden: "" });
  extent = el("span");
  matches = el("span", { class: "note", role: "status" });

  constructor(scene, view, width) {
    Object.assign(this, {
      scene,
      width,
      shown: new TimeWindow(scene, view),
      selection: selectionIn(scene, view),
    });
    this.scale = new TimeScale(this.shown, marginFor(scene), width - 2);
    const target = this.selection ?? (scene.members.length && spanOfRows(scene.picked));
    if (target && view.show === "selection" && !view.from)
      this.shown.fit(target, this.selection?.lane ? 4 : 1);
    for (const lane of scene.open) {
      for (const track of lane.tracks) {
        const about = { rank: lane.rank, track: track.label };
        const count = track.last - track.first;
        const label = sayPlural(
          "Rank {rank}, {track}: {count} event",
          "Rank {rank}, {track}: {count} events",
          count,
          about,
        );
        this.#canvases.push({ tile: lane.tile, track, canvas: trackCanvas(track, this.scale, label) });
      }
    }
    const layers = [this.#axis, this.#lanes, ...this.#canvases.map(({ canvas }) => canvas), this.#marks];
    this.plot = el(
      "div",
      { class: "timeline-plot", tabindex: 0, role: "application", "data-focus": "timeline" },
      layers,
      this.#probe,
    );
    this.#search(view.find ?? "");
    this.#describeSelection();
  }

  /** Takes the colours anew, once the plot is on the page and whenever the theme changes. */
  recolour(scheme = "") {
    this.#probe.style.colorScheme = scheme;
    this.palette = new Palette(this.#probe, this.scene.names);
    this.paint();
  }

  paint(dragged) {
    const { scene, scale, width } = this;
    this.#marks.replaceChildren(...selectionMarks(scene, this.selection, dragged, scale, width));
    if (dragged) return;
    this.#axis.replaceChildren(timeAxis(scale, width));
    this.#lanes.replaceChildren(timelinePlot(scene, scale, width));
    for (const { canvas, tile, track } of this.#canvases) {
      paintTrack(canvas, tile, track, this.search.rowsIn(track), scale, this.palette);
    }
    const time = FORMATTERS.duration(this.shown.width);
    this.extent.textContent = say("{time} shown, timed from the step's start.", { time });
  }

  /** Browsers limit how often a link may change, so a move that goes on is noted when it rests. */
  #changed(goesOn) {
    this.paint();
    clearTimeout(this.#resting);
    const keys = () => ({
      ...this.shown.keys,
      ...selectionKeys(this.selection),
      find: this.search.text,
      show: null,
    });
    const note = () => this.plot.checkVisibility() && noteKeys(keys());
    if (goesOn) this.#resting = setTimeout(note, REST_MS);
    else note();
  }

  move(move, goesOn) {
    this.shown.move(move);
    this.#changed(goesOn);
  }

  show({ from, to }, goesOn) {
    this.shown.show(from, to);
    this.#changed(goesOn);
  }

  fit(target = this.selection ?? (this.scene.picked.length && spanOfRows(this.scene.picked))) {
    if (target) this.shown.fit(target, target.lane || target.work ? 0.1 : 0.5);
    this.#changed();
  }

  select(selection) {
    // The panel's buttons go with the selection that they are about.
    if (this.panel.contains(document.activeElement)) this.plot.focus({ preventScroll: true });
    this.selection = selection;
    this.#describeSelection();
    this.#changed();
  }

  selectRange({ from, to }) {
    this.select(rangeSelection(this.scene, from, to));
  }

  /** Selects something that may be out of sight. */
  goTo(selection) {
    if (selection) this.shown.reach(selection, THINNEST_PIXELS / this.scale.columns);
    this.select(selection);
    this.#marks.querySelector(".timeline-selected")?.scrollIntoView({ block: "nearest" });
  }

  walk(direction) {
    this.goTo(neighbourOf(this.scene, this.selection, this.shown.timeAt(0.5), direction));
  }

  /** To the launch of the selected work, at side 0, or to the work that it launched, at side 1. */
  followLaunch(side) {
    const [pair] = this.selection?.launches ?? [];
    if (pair) this.goTo(eventSelection(this.selection.lane, pair[side]));
  }

  #describeSelection() {
    const actions = { select: (selection) => this.goTo(selection), fit: () => this.fit() };
    this.panel.hidden = !this.selection;
    this.panel.replaceChildren(
      ...(this.selection ? selectionPanel(this.scene, this.selection, actions) : []),
    );
  }

  #search(text) {
    this.search = new Search(this.scene, text);
    const { count } = this.search;
    this.matches.dataset.matches = count;
    this.matches.textContent = text && sayPlural("{count} match", "{count} matches", count);
  }

  find(text) {
    if (text && !this.scene.open.length) return setKeys({ find: text }, { replace: true });
    this.#search(text);
    this.#changed(true);
  }

  findNext(direction) {
    const match = this.search.next(this.selection, direction, this.shown.from);
    if (!match) return;
    this.goTo(match.selection);
    const [place, count] = [match.place, this.search.count].map(FORMATTERS.count);
    this.matches.textContent = say("{place} of {count}", { place, count });
  }

  focusSearch() {
    this.plot.closest(".timeline").querySelector("input")?.select();
  }

  partAt({ clientX }) {
    return (clientX - this.plot.getBoundingClientRect().left - this.scale.left) / this.scale.columns;
  }

  #pointedAt(event) {
    const y = event.clientY - this.plot.getBoundingClientRect().top;
    const lane = this.scene.lanes.find(({ head, foot }) => head <= y && y <= foot);
    if (!lane) return undefined;
    const time = this.shown.timeAt(this.partAt(event));
    const reach =
      ((REACH_PIXELS[event.pointerType] ?? REACH_PIXELS.mouse) * this.shown.width) / this.scale.columns;
    const track = lane.tracks.findLast(({ top }) => top <= y);
    const row = track?.rows[Math.floor((y - track.top) / track.rowHeight)];
    const near = row && nearestIn(lane.tile, row, time);
    const ops = track ? [] : rowsAt(lane.ops, time, reach);
    return { lane, track, time, ops, event: near?.distance <= reach ? near.event : undefined };
  }

  hover(event) {
    const pointed = event && this.partAt(event) >= 0 && this.#pointedAt(event);
    this.tip.hidden = !pointed;
    if (!pointed) return;
    this.tip.textContent = describeInstant(pointed, this.scene);
    const corner = this.tip.offsetParent.getBoundingClientRect();
    const left = Math.min(event.clientX - corner.left + 12, this.width - this.tip.offsetWidth);
    Object.assign(this.tip.style, {
      left: `${Math.max(left, 0)}px`,
      top: `${event.clientY - corner.top + 18}px`,
    });
  }

  pick(event) {
    const pointed = this.#pointedAt(event);
    if (pointed && this.partAt(event) < 0) return pointed.track ? undefined : this.#toggle(pointed.lane);
    if (pointed?.event !== undefined) return this.select(eventSelection(pointed.lane, pointed.event));
    const collective = pointed?.ops.find((op) => op.collective != null)?.collective;
    if (this.selection) this.select();
    const { keys } = parseFragment(location.hash);
    if (!pointed?.track && (collective != null || keys.collective)) {
      const picked = String(collective) === keys.collective ? null : collective;
      setKeys({ ...this.shown.keys, collective: picked, step: this.scene.step, show: null });
    }
  }

  /** Choosing a rank opens it, and the other open ranks stay so. */
  #toggle(lane) {
    const { open, rank } = this.scene;
    const closes = lane.held ? Boolean(lane.tile) : lane.rank === rank;
    const ranks = [...open.filter((each) => each !== lane), ...(closes || !lane.held ? [] : [lane])];
    const chosen = closes ? (lane.rank === rank || Number.isNaN(rank) ? null : rank) : lane.rank;
    setKeys({ ...this.shown.keys, rank: chosen, open: ranks.map((each) => each.rank).join(), show: null });
  }
}
