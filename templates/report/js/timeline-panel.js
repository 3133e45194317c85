/** What the timeline says of the selection. */

import { nameCollective } from "./communication.js";
import { el } from "./dom.js";
import { FORMATTERS } from "./format.js";
import { say, sayPlural } from "./language.js";
import { scrollable } from "./table.js";
import { formOf, labelOf } from "./tiles.js";
import { trackOf } from "./timeline-layout.js";
import { eventSelection, eventsAround, sumsByName } from "./timeline-select.js";
import { rowsAt } from "./timeline-words.js";

const MOST_SUMS = 200;
const DEEPEST = 8;

export function pickSummary({ picked, members, collective }, view, zoom) {
  const clear = el("button", { "data-clear": "collective" }, say("Clear"));
  if (!view.collective)
    return el("span", { class: "note" }, say("Click communication to mark all its members."));
  if (!collective) {
    return [
      el("span", { class: "alert" }, say("This page does not hold that collective in this step.")),
      clear,
    ];
  }
  const longest = picked.reduce((a, b) => (b.waited_us > a.waited_us ? b : a));
  const sentences = [
    collective.last == null
      ? say("Which rank arrived last is not known.")
      : say("Rank {rank} arrived last.", { rank: collective.last }),
    longest.waited_us > 0 &&
      say("Rank {rank} waited {time}.", { rank: longest.rank, time: FORMATTERS.duration(longest.waited_us) }),
    members.length < collective.members &&
      say("Members shown: {shown} of {total}.", { shown: members.length, total: collective.members }),
    !collective.complete && say("Some members were not profiled, and may have arrived later."),
  ];
  return [
    el("span", {}, el("b", {}, nameCollective(picked[0])), ": ", sentences.filter(Boolean).join(" ")),
    el("button", { onclick: zoom, "data-focus": "collective" }, say("Zoom to it")),
    clear,
  ];
}

function sumsTable(title, sums) {
  const { duration, count, percent } = FORMATTERS;
  const total = sums.reduce((time, sum) => time + sum.total_us, 0);
  const number = (tag, text) => el(tag, { class: "number", scope: tag === "th" ? "col" : null }, text);
  const headings = [say("Calls"), say("Time"), say("Share")].map((text) => number("th", text));
  const rows = sums.slice(0, MOST_SUMS).map((sum) => {
    const name = sum.name !== sum.label && el("span", { class: "note" }, ` ${sum.name}`);
    const figures = [count(sum.count), duration(sum.total_us), percent(sum.total_us / total)];
    const cells = figures.map((text) => number("td", text));
    return el("tr", {}, el("td", { class: "timeline-name", title: sum.name }, sum.label, name), cells);
  });
  const head = el("thead", {}, el("tr", {}, el("th", { scope: "col" }, title), headings));
  const left = sums.length - rows.length;
  return [
    scrollable(title, el("table", {}, head, el("tbody", {}, rows))),
    left > 0 && el("p", { class: "note" }, say("The cheapest names are left out: {left}.", { left })),
  ].filter(Boolean);
}

/** To the nanosecond, since neighbours differ by little more. */
function preciseTime(time) {
  const isLong = Math.abs(time) >= 1000;
  return isLong ? `${Number((time / 1000).toFixed(6))}\u00a0ms` : `${Number(time.toFixed(3))}\u00a0µs`;
}

function rateOf({ flops, bytes }, time) {
  if (!time) return "";
  const rates = [
    flops && `${Number((flops / time / 1e6).toPrecision(3))}\u00a0TFLOPS`,
    bytes && FORMATTERS.rate(bytes / time / 1e3),
  ];
  return rates.filter(Boolean).join(", ");
}

function categoryOf({ kind, category }, { families, causes, host_events }) {
  const own = (table, key) => Object.hasOwn(table, key) && table[key];
  if (kind === "kernel") return own(families, category)[0];
  if (kind === "communication") return category;
  if (kind === "copy") return say("Copies");
  return own(causes, category) || own(host_events, kind)[0] || host_events.frame[0];
}

function eventFacts(scene, { lane, event, from, to, launches }, select) {
  const { tile } = lane;
  const [form, launch] = [formOf(tile, event), tile.launch[event]];
  const link = (other) =>
    el("button", { onclick: () => select(eventSelection(lane, other)) }, labelOf(formOf(tile, other)));
  const trail = (events) => events.length && events.flatMap((each, at) => [at ? " › " : "", link(each)]);
  const isOnHost = trackOf(lane, event).kind === "thread";
  const facts = [
    [say("Duration"), preciseTime(to - from)],
    [say("Start"), preciseTime(from - scene.origin)],
    [say("End"), preciseTime(to - scene.origin)],
    [say("Category"), categoryOf(form, scene.names)],
    [say("Operator"), form.operator],
    [
      say("Input shapes"),
      form.shapes
        ?.split(";")
        .filter(Boolean)
        .join(", ")
        .replace(/,(?=\S)/g, "×"),
    ],
    [say("Size"), form.kind !== "kernel" && form.bytes && FORMATTERS.size(form.bytes)],
    // A collective's time includes its wait, so a rate would mislead.
    [say("Rate"), form.kind !== "communication" && rateOf(form, to - from)],
    [say("Launch to start"), launch >= 0 && FORMATTERS.duration(from - tile.start[launch])],
    [say("Launched by"), launch >= 0 && trail([...eventsAround(lane, launch), launch].slice(-DEEPEST))],
    [say("Inside"), isOnHost && trail(eventsAround(lane, event).slice(-DEEPEST))],
  ];
  const launched = isOnHost && launches.length > 0 && [{ lane, events: launches.map(([, work]) => work) }];
  return [
    labelOf(form) !== form.name && el("p", {}, el("code", {}, form.name)),
    el(
      "dl",
      {},
      facts
        .filter(([, value]) => value)
        .map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value))),
    ),
    launched && sumsTable(say("Work that it launched"), sumsByName(launched)),
  ];
}

function rangeFacts(scene, { from, to, work }) {
  if (!scene.open.length) return [el("p", {}, say("Open a rank to see its kernels in this range."))];
  const sums = sumsByName(work, from, to);
  const lane = scene.open.find(({ rank }) => rank === scene.rank) ?? scene.open[0];
  const isIdle = sums.every(({ kind }) => kind === "copy");
  const cause = isIdle && scene.names.causes[rowsAt(lane.causes, (from + to) / 2, 0)[0]?.cause];
  const count = sums.reduce((all, sum) => all + sum.count, 0);
  const time = FORMATTERS.duration(sums.reduce((all, sum) => all + sum.total_us, 0));
  const sentences = [
    count
      ? sayPlural(
          "{count} kernel or copy of the open ranks runs for {time} of it.",
          "{count} kernels and copies of the open ranks run for {time} of it.",
          count,
          { time },
        )
      : say("No kernel of the open ranks runs in it."),
    cause && say("Idle: {cause}", { cause }),
  ];
  return [el("p", {}, sentences.filter(Boolean).join(" ")), count > 0 && sumsTable(say("Kernel"), sums)];
}

export function selectionPanel(scene, selection, { select, fit }) {
  const { lane, event, from, to } = selection;
  const where = lane && `${say("Rank {rank}", lane)} · ${trackOf(lane, event).label}`;
  const title = lane
    ? [el("b", {}, labelOf(formOf(lane.tile, event))), el("span", { class: "note" }, ` ${where}`)]
    : el("b", {}, say("A range of {time}", { time: FORMATTERS.duration(to - from) }));
  const head = el(
    "div",
    { class: "timeline-bar" },
    el("span", {}, title),
    el("button", { onclick: fit }, say("Zoom to it")),
    el("button", { onclick: () => select() }, say("Clear")),
  );
  const facts = lane ? eventFacts(scene, selection, select) : rangeFacts(scene, selection);
  return [head, ...facts.flat().filter(Boolean)];
}
