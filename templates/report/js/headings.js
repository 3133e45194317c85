import { ALL, selectRows } from "./data.js";
import { FORMATTERS } from "./format.js";
import { say } from "./language.js";

function withMost(rows, column) {
  return rows.filter((row) => row[column] != null).sort((a, b) => b[column] - a[column]);
}

function totalOf(rows, column) {
  return rows.reduce((sum, row) => sum + row[column], 0);
}

/** Each page's main figure, for the chosen rank and step. */
const HEADINGS = {
  overall({ data: { tree } }, view, { device }) {
    const rows = selectRows(tree, ["step", "rank"], view);
    const share = rows.find((row) => row.category === "Computing")?.total_share;
    if (share == null) return say("The {device}'s compute time is not known", { device });
    const parts = rows.filter((row) => row.depth === 1 && row.category.startsWith("Computing/"));
    const [largest] = withMost(parts, "total_us");
    const values = { device, share: FORMATTERS.percent(share), part: largest?.label };
    return largest
      ? say(
          "The {device} computes for {share} of the time from its first work in a step to its last; the largest part is {part}",
          values,
        )
      : say(
          "The {device} computes for {share} of the time from its first work in a step to its last",
          values,
        );
  },
  host({ data: { causes } }, view, { device, negligible }) {
    const rows = withMost(selectRows(causes, ["step", "rank"], view), "idle_us");
    if (!rows.length) return say("The {device} has no idle time on record", { device });
    const idle = totalOf(rows, "idle_us");
    if (idle < Number(negligible)) return say("The {device} is almost never idle", { device });
    const values = { device, idle: FORMATTERS.duration(idle), cause: rows[0].label };
    return rows[0].cause === "unknown"
      ? say("The {device} is idle for {idle} per step, and the capture does not show why", values)
      : say("The {device} is idle for {idle} per step; the largest cause is “{cause}”", values);
  },
  breakdown({ data: { ranks } }, view) {
    const rows = withMost(selectRows(ranks, ["step"], view), "computing_us");
    if (!rows.length) return say("No rank's compute time is known");
    const [most, least] = [rows[0], rows.at(-1)];
    const [long, short] = [most, least].map((row) => FORMATTERS.duration(row.computing_us));
    if (long === short) return say("A rank computes for {time} per step", { time: long });
    const values = { short, long, least: least.rank, most: most.rank };
    return say("Compute per step ranges from {short} on rank {least} to {long} on rank {most}", values);
  },
  communication({ data: { roles } }, view, { negligible }) {
    const rows = withMost(roles ? selectRows(roles, ["step"], view) : [], "elapsed_us");
    if (!rows.length) return say("The capture has links, but no communication times");
    if (totalOf(rows, "elapsed_us") < Number(negligible)) return say("Communication takes almost no time");
    const values = { role: rows[0].role_name, time: FORMATTERS.duration(rows[0].elapsed_us) };
    return rows.length > 1
      ? say("Communication is longest in {role} groups: {time} per step on the average rank", values)
      : say("Communication takes {time} per step on the average rank", values);
  },
  iterations: ({ extra }, view) => extra.headings[view.series],
};

function withScope(figure, rank, step) {
  if (rank && step) return say("Rank {rank}, step {step}: {figure}", { rank, step, figure });
  if (rank) return say("Rank {rank}: {figure}", { rank, figure });
  return step ? say("Step {step}: {figure}", { step, figure }) : figure;
}

export function drawHeading(node, payload, view) {
  const page = node.closest(".page");
  const chosen = (key) =>
    view[key] !== ALL && page.querySelector(`select[data-key=${key}]`)?.length > 1 && view[key];
  const figure = HEADINGS[page.id](payload, view, node.dataset);
  node.textContent = withScope(figure, chosen("rank"), chosen("step"));
}
