import { selectRows } from "./data.js";
import { el } from "./dom.js";
import { FORMATTERS } from "./format.js";
import { drawGrid } from "./grid.js";
import { setKeys } from "./state.js";

const CHANGE_CLASSES = ["less-3", "less-2", "less-1", "steady", "more-1", "more-2", "more-3"];

function signedDuration(time) {
  return (time > 0 ? "+" : "") + FORMATTERS.duration(time);
}

/** The rank grid, coloured by how much one part of the step has changed. */
export function drawChanges(node, payload, view) {
  const { about, metrics, largest_us: largest } = payload.extra;
  const elements = selectRows(payload.data.elements);
  const describe = (element) =>
    `${about.members > 1 ? `Ranks ${element.ranks}` : `Rank ${element.rank}`}: ${Object.entries(metrics)
      .map(([metric, label]) => `${label.toLowerCase()} ${signedDuration(element[metric])}`)
      .join(", ")}`;
  const styleOf = (index) => {
    const change = elements[index][view.change];
    const classes = change == null ? "missing" : CHANGE_CLASSES[3 + Math.round((3 * change) / largest)];
    return { classes, tooltip: describe(elements[index]) };
  };
  const picked = elements.findIndex(({ rank }) => String(rank) === view.rank);
  const ramp = CHANGE_CLASSES.map((name) => el("i", { class: name, style: "background: var(--fill)" }));
  const grid = el("div", { class: "grid" });
  node.replaceChildren(
    grid,
    el(
      "p",
      { class: "change-legend note" },
      signedDuration(-largest),
      el("span", { class: "ramp" }, ramp),
      signedDuration(largest),
    ),
    el("p", {}, picked < 0 ? "Pick a cell for its figures." : describe(elements[picked])),
  );
  const onPick = (index) => setKeys({ rank: elements[index].rank });
  drawGrid(grid, { about, elements, styleOf, picked, onPick, largest: 48 });
}
