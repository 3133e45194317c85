import { ALL, selectRows } from "./data.js";
import { FORMATTERS } from "./format.js";

function withMost(rows, column) {
  return rows.filter((row) => row[column] != null).sort((a, b) => b[column] - a[column]);
}

/** Each page's main figure, for the chosen rank and step. */
const HEADINGS = {
  overall({ tree }, view, device) {
    const rows = selectRows(tree, ["step", "rank"], view);
    const share = rows.find((row) => row.category === "Computing")?.total_share;
    if (share == null) return `the ${device}'s computing time is not known`;
    const parts = rows.filter((row) => row.depth === 1 && row.category.startsWith("Computing/"));
    const [largest] = withMost(parts, "total_us");
    const part = largest ? `; the largest part is ${largest.label}` : "";
    return `the ${device} computes for ${FORMATTERS.percent(share)} of the time from its first work in a step to its last${part}`;
  },
  host({ causes }, view, device) {
    const rows = withMost(selectRows(causes, ["step", "rank"], view), "idle_us");
    if (!rows.length) return `the ${device} has no idle time on record`;
    const idle = FORMATTERS.duration(rows.reduce((sum, row) => sum + row.idle_us, 0));
    const why =
      rows[0].cause === "unknown"
        ? ", and the capture does not show why"
        : `; the largest cause is “${rows[0].label}”`;
    return `the ${device} is idle for ${idle} a step${why}`;
  },
  breakdown({ ranks }, view) {
    const rows = withMost(selectRows(ranks, ["step"], view), "computing_us");
    if (!rows.length) return "no rank's computing time is known";
    const [most, least] = [rows[0], rows.at(-1)];
    const [long, short] = [most, least].map((row) => FORMATTERS.duration(row.computing_us));
    if (long === short) return `a rank computes for ${long} a step`;
    return `computing takes from ${short} a step on rank ${least.rank} to ${long} on rank ${most.rank}`;
  },
  communication({ roles }, view) {
    const rows = withMost(roles ? selectRows(roles, ["step"], view) : [], "elapsed_us");
    if (!rows.length) return "the capture has links, but no communication times";
    const where = rows.length > 1 ? `is longest in ${rows[0].role} groups:` : "takes";
    return `communication ${where} ${FORMATTERS.duration(rows[0].elapsed_us)} a step on the average member`;
  },
};

export function drawHeading(node, payload, view) {
  const page = node.closest(".page");
  const isChosen = (key) => view[key] !== ALL && page.querySelector(`select[data-key=${key}]`)?.length > 1;
  const scope = [isChosen("rank") && `on rank ${view.rank}`, isChosen("step") && `in step ${view.step}`];
  const figure = HEADINGS[page.id](payload.data, view, node.dataset.device);
  const text = [scope.filter(Boolean).join(" "), figure].filter(Boolean).join(", ");
  node.textContent = text[0].toUpperCase() + text.slice(1);
}
