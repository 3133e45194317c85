/** The timeline's labels and tooltips. */

import { FORMATTERS } from "./format.js";
import { say } from "./language.js";
import { formOf, labelOf } from "./tiles.js";
import { endOf } from "./timeline-layout.js";

const LONGEST_TIP = 300;
const LONGEST_TRACK_NAME = 12;

export function laneLabel({ rank, stage }, isNarrow) {
  if (isNarrow) return stage == null ? `${rank}` : `${rank} · pp${stage}`;
  return stage == null ? say("Rank {rank}", { rank }) : say("Rank {rank} · stage {stage}", { rank, stage });
}

export function trackLabel({ kind, name: full }, isNarrow) {
  const most = isNarrow ? 3 : LONGEST_TRACK_NAME;
  const name = full.length > most ? `…${full.slice(1 - most)}` : full;
  const labels = {
    thread: say("Thread {name}", { name }),
    stream: say("Stream {name}", { name }),
    copies: say("Copies"),
    group: say("Group {name}", { name }),
  };
  return labels[kind].trim();
}

export function passLabel(pass) {
  const chunk = pass.chunk ? `.${pass.chunk}` : "";
  return pass.name ?? `${pass.direction[0].toUpperCase()}${pass.microbatch}${chunk}`;
}

function describeEvent(tile, event) {
  const form = formOf(tile, event);
  const name = form.name.length > LONGEST_TIP ? `${form.name.slice(0, LONGEST_TIP)}…` : form.name;
  const heading = `${labelOf(form).slice(0, LONGEST_TIP)} · ${FORMATTERS.duration(tile.end[event] - tile.start[event])}`;
  return labelOf(form) === form.name ? heading : `${heading}\n${name}`;
}

/** The rows at an instant, the shortest first; failing any, those within reach of it. */
export function rowsAt(rows, time, reach) {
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

export function describeInstant({ lane, track, event, time, ops }, { origin, names }) {
  const { duration } = FORMATTERS;
  const heading = (name) => say("{lane} at {time}", { lane: name, time: duration(time - origin) });
  if (track) return event === undefined ? heading(track.label) : describeEvent(lane.tile, event);
  const [span] = rowsAt(lane.spans, time, 0);
  const busy = span?.[rowsAt(ops, time, 0).length ? "beside" : "alone"];
  const facts = [
    ...rowsAt(lane.passes, time, 0).map(describePass),
    busy && describeCompute(span, busy),
    ...ops.slice(0, 3).map(describeOp),
    rowsAt(lane.rest, time, 0).length && say("Short communication operators"),
  ].filter(Boolean);
  const isIdle = lane.extent?.has_kernels && rowsAt([lane.extent], time, 0).length;
  const cause = names.causes[rowsAt(lane.causes, time, 0)[0]?.cause];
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
