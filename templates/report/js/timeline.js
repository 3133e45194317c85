import { nameCollective } from "./communication.js";
import { selectRows } from "./data.js";
import { el } from "./dom.js";
import { FORMATTERS } from "./format.js";
import { say, sayPlural } from "./language.js";
import { parseFragment, pickRow, setKeys } from "./state.js";
import { AXIS_HEIGHT, endOf, passLabel, stackLanes, timelinePlot } from "./timeline-plot.js";
import { listenForZoom, TimeWindow, zoomButtons } from "./timeline-zoom.js";

const MOST_PIPELINE_LANES = 8;
const MOST_TRACKS = 12;
const REACH_PIXELS = 2;
const PAIR_ORDER = ["send", "send_recv", "recv"];
const WIDE_LETTER = /[\u2e80-\uffef]/g;

/** The lanes that the view asks for, and a sentence on those it cannot have. */
function chooseLanes({ data, extra }, view, members) {
  const held = selectRows(data.lanes);
  const chosen = held.find((lane) => String(lane.rank) === view.rank);
  const size = extra.sizes[view.lanes];
  const isMember = (lane) => members.some((op) => op.rank === lane.rank);
  if (view.lanes === "members" && members.length) return { lanes: held.filter(isMember), caption: "" };
  if (!size) {
    const isWanted = (lane) => view.lanes === "all" || lane.opening || lane === chosen || isMember(lane);
    return { lanes: held.filter(isWanted), caption: "" };
  }
  const anchor = chosen ?? held.find(isMember) ?? held[0];
  const lanes = held.filter((lane) => lane[view.lanes] === anchor[view.lanes]);
  const about = { role: view.lanes, rank: anchor.rank, held: lanes.length, size };
  const caption =
    lanes.length < size
      ? say("The {role} group of rank {rank}: this page holds {held} of its {size} ranks.", about)
      : say("The {role} group of rank {rank}.", about);
  lanes.push(...held.filter((lane) => isMember(lane) && !lanes.includes(lane)));
  return { lanes, caption };
}

/** Matched sends and receives with both ends on show, the sender first. */
function sendPairs(ops) {
  const ends = ops.filter((op) => op.lane && op.collective != null && PAIR_ORDER.includes(op.kind));
  return [...Map.groupBy(ends, (op) => op.collective).values()]
    .filter((pair) => pair.length === 2)
    .map((pair) => pair.sort((a, b) => PAIR_ORDER.indexOf(a.kind) - PAIR_ORDER.indexOf(b.kind)));
}

/** A rank's threads and streams, each with its events, the longest first so that those inside are drawn over it. */
function tracksOf(detail, tracks, rank) {
  const events = detail.filter((event) => event.rank === rank).sort((a, b) => b.length_us - a.length_us);
  const byTrack = Map.groupBy(events, (event) => event.lane);
  const kept = [...byTrack.keys()].slice(0, MOST_TRACKS);
  return selectRows(tracks ?? {})
    .filter(({ lane }) => kept.includes(lane))
    .map((track) => ({ ...track, events: byTrack.get(track.lane) }));
}

function laneLabel({ rank, stage }, isNarrow) {
  if (isNarrow) return stage == null ? `${rank}` : `${rank} · pp${stage}`;
  return stage == null ? say("Rank {rank}", { rank }) : say("Rank {rank} · stage {stage}", { rank, stage });
}

/** All that is drawn of one step, whatever the window. */
function timelineScene(payload, view, isNarrow) {
  const ofStep = (name) => (payload.data[name] ? selectRows(payload.data[name], ["step"], view) : []);
  const [ops, extents] = [ofStep("ops"), ofStep("extents")];
  const members = ops.filter((op) => op.collective != null && String(op.collective) === view.collective);
  const { lanes, caption } = chooseLanes(payload, view, members);
  const isPipeline = view.lanes === "pp" || lanes.length <= MOST_PIPELINE_LANES;
  const tables = {
    ops,
    spans: ofStep("spans"),
    rest: ofStep("rest"),
    causes: ofStep("causes"),
    passes: isPipeline ? ofStep("passes") : [],
  };
  const path = view.path === "hidden" ? [] : ofStep("path");
  const byRank = new Map(lanes.map((lane) => [lane.rank, lane]));
  for (const lane of lanes.sort((a, b) => a.rank - b.rank)) {
    lane.label = laneLabel(lane, isNarrow);
    lane.extent = extents.find((extent) => extent.rank === lane.rank);
    for (const name of Object.keys(tables)) lane[name] = [];
  }
  for (const [name, rows] of Object.entries(tables)) {
    for (const row of rows) byRank.get(row.rank)?.[name].push(row);
  }
  for (const row of [...ops, ...path]) row.lane = byRank.get(row.rank);
  const opened = lanes.length === 1 ? lanes[0] : byRank.get(Number(view.rank));
  for (const lane of lanes)
    lane.tracks = lane === opened ? tracksOf(ofStep("detail"), payload.data.tracks, lane.rank) : [];
  const bounds = [...extents, ...lanes.flatMap((lane) => lane.passes)];
  const start = Math.min(...bounds.map((row) => row.start_us));
  const pairs = isPipeline ? sendPairs(ops) : [];
  return {
    lanes,
    causeNames: payload.extra.causes,
    caption,
    path,
    pairs,
    start,
    end: Math.max(start + 1, ...bounds.map(endOf)),
    height: stackLanes(lanes, pairs.length > 0),
    rank: Number(view.rank),
    picked: members,
    members: members.filter((op) => op.lane),
    collective: members.length ? selectRows(payload.data.collectives, ["collective"], view)[0] : undefined,
  };
}

function pickSummary({ picked, members, collective }, view, shown) {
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
  const onclick = () => {
    const [from, to] = [Math.min(...picked.map((op) => op.start_us)), Math.max(...picked.map(endOf))];
    shown.show(from - (to - from) / 2, to + (to - from) / 2);
    shown.save();
  };
  return [
    el("span", {}, el("b", {}, nameCollective(picked[0])), ": ", sentences.filter(Boolean).join(" ")),
    el("button", { onclick, "data-focus": "collective" }, say("Zoom to it")),
    clear,
  ];
}

/** The rows at an instant, the shortest first; failing any, those within reach of it. */
function rowsAt(rows, time, reach) {
  const within = (margin) =>
    rows.filter((row) => row.start_us - margin <= time && time <= endOf(row) + margin);
  return (within(0).length ? within(0) : within(reach)).sort((a, b) => a.length_us - b.length_us);
}

function describeOp(op) {
  const { duration, size } = FORMATTERS;
  const facts = [
    op.kind,
    op.role && say("{role} group", { role: op.role }),
    op.bytes != null && size(op.bytes),
    duration(op.length_us),
  ];
  const split =
    op.waited_us == null
      ? say("Its wait is not known")
      : say("Wait {wait}, transfer {transfer}", {
          wait: duration(op.waited_us),
          transfer: duration(Math.max(op.length_us - op.waited_us, 0)),
        });
  return `${op.name}\n${facts.filter(Boolean).join(" · ")}\n${split}`;
}

function describePass(pass) {
  const { name, microbatch, chunk } = pass;
  const time = FORMATTERS.duration(pass.length_us);
  const facts = [
    passLabel(pass),
    !name && { forward: say("forward pass"), backward: say("backward pass") }[pass.direction],
    !name && say("micro-batch {microbatch}", { microbatch }),
    chunk && say("model chunk {chunk}", { chunk }),
    pass.on_host ? say("{time} on the host", { time }) : say("{time} on the device", { time }),
  ];
  return facts.filter(Boolean).join(" · ");
}

function describeCompute(span, busy) {
  const time = FORMATTERS.duration(span.length_us);
  return busy < 100
    ? say("Compute: a span of {time}, {busy}% busy", { time, busy })
    : say("Compute: a span of {time}", { time });
}

function describeInstant({ lane, track, time, reach, ops }, { start, causeNames }) {
  const { duration } = FORMATTERS;
  const heading = (name) => say("{lane} at {time}", { lane: name, time: duration(time - start) });
  if (track) {
    const events = rowsAt(track.events, time, reach).slice(0, 3);
    const lines = events.map((event) => `${event.name}\n${duration(event.length_us)}`);
    return [heading(track.label), ...lines].join("\n");
  }
  const [span] = rowsAt(lane.spans, time, 0);
  const busy = span?.[rowsAt(ops, time, 0).length ? "beside" : "alone"];
  const facts = [
    ...rowsAt(lane.passes, time, 0).map(describePass),
    busy && describeCompute(span, busy),
    ...ops.slice(0, 3).map(describeOp),
    rowsAt(lane.rest, time, 0).length && say("Short communication operators"),
  ].filter(Boolean);
  const isIdle = lane.extent?.has_kernels && rowsAt([lane.extent], time, 0).length;
  const cause = causeNames[rowsAt(lane.causes, time, 0)[0]?.cause];
  const idle = cause ? say("Idle: {cause}", { cause }) : say("Idle");
  const otherwise = isIdle
    ? idle
    : lane.extent?.has_kernels
      ? say("Outside this step")
      : say("Compute unknown");
  return [heading(say("Rank {rank}", { rank: lane.rank })), ...(facts.length ? facts : [otherwise])].join(
    "\n",
  );
}

/** A link that names a collective and no step means the collective's step. */
function withStepOfCollective(node, { ops }, view) {
  if (!view.collective || parseFragment(location.hash).keys.step) return view;
  const step = ops?.step[ops.collective.indexOf(Number(view.collective))];
  if (step === undefined) return view;
  // The page's later widgets share this view.
  view.step = node.closest(".page").querySelector("[data-key=step]").value = String(step);
  return view;
}

export function drawTimeline(node, payload, asked) {
  const view = withStepOfCollective(node, payload.data, asked);
  const width = node.clientWidth;
  const scene = timelineScene(payload, view, width < 600);
  const shown = new TimeWindow(scene.start, scene.end, view);
  const labels = scene.lanes
    .flatMap((lane) => [lane, ...lane.tracks])
    .map(({ label }) => label.replace(WIDE_LETTER, "..").length);
  const left = Math.round(Math.max(9, ...labels) * 6.6) + 8;
  const help = say("Drag to zoom in, then to pan; Shift-drag or Ctrl-wheel zooms further.");
  const title = sayPlural("Timeline of {count} rank.", "Timeline of {count} ranks.", scene.lanes.length);
  const plot = el("div", {
    class: "timeline-plot",
    tabindex: 0,
    role: "application",
    "aria-label": `${title} ${help}`,
    "data-focus": "timeline",
  });
  const tip = el("div", { class: "timeline-tip", role: "tooltip", hidden: "" });
  const paint = (range) =>
    plot.replaceChildren(timelinePlot(scene, shown, { left, width, height: scene.height }, range));
  const yOf = (event) => event.clientY - plot.getBoundingClientRect().top;
  const partAt = (event) => (event.clientX - plot.getBoundingClientRect().left - left) / (width - 2 - left);
  const pointedAt = (event) => {
    const lane = scene.lanes.find(({ head, foot }) => head <= yOf(event) && yOf(event) <= foot);
    const track = lane?.tracks.findLast(({ top }) => top <= yOf(event));
    const time = shown.from + partAt(event) * shown.width;
    const reach = (REACH_PIXELS * shown.width) / width;
    return lane && { lane, track, time, reach, ops: track ? [] : rowsAt(lane.ops, time, reach) };
  };
  const onPick = (event) => {
    const pointed = pointedAt(event);
    if (pointed && partAt(event) < 0) return pickRow(pointed.lane, ["rank"]);
    const op = pointed?.ops.find((each) => each.collective != null);
    setKeys({
      collective: String(op?.collective) === view.collective ? null : op?.collective,
      step: view.step,
    });
  };
  listenForZoom(plot, shown, { partAt, paint, onPick, isOnAxis: (event) => yOf(event) < AXIS_HEIGHT });
  plot.addEventListener("pointermove", (event) => {
    const pointed = !event.buttons && partAt(event) >= 0 && pointedAt(event);
    tip.hidden = !pointed;
    if (!pointed) return;
    tip.textContent = describeInstant(pointed, scene);
    const corner = node.getBoundingClientRect();
    tip.style.left = `${Math.max(Math.min(event.clientX - corner.left + 12, width - tip.offsetWidth), 0)}px`;
    tip.style.top = `${event.clientY - corner.top + 18}px`;
  });
  plot.addEventListener("pointerleave", () => tip.toggleAttribute("hidden", true));
  paint();
  const extent = say("{time} shown, timed from the step's start.", {
    time: FORMATTERS.duration(shown.width),
  });
  const about = [scene.caption, extent, help].filter(Boolean).join(" ");
  node.replaceChildren(
    el("div", { class: "timeline-bar" }, zoomButtons(shown), el("span", { class: "note" }, about)),
    el(
      "div",
      {
        class: "timeline-bar timeline-pick",
        "data-reveal": "collective",
        hidden: payload.data.ops ? null : "",
      },
      pickSummary(scene, view, shown),
    ),
    plot,
    tip,
  );
}
