import { selectRows } from "./data.js";
import { el } from "./dom.js";
import { FORMATTERS } from "./format.js";
import { drawGrid, rampLegend } from "./grid.js";
import { say } from "./language.js";
import { setKeys } from "./state.js";

const CHANGE_CLASSES = ["less-3", "less-2", "less-1", "steady", "more-1", "more-2", "more-3"];

/** The rank grid, coloured by how much one part of the step has changed. */
export function drawChanges(node, payload, view) {
  const { about, largest_us: largest } = payload.extra;
  const elements = selectRows(payload.data.elements);
  const ranksOf = (element) =>
    about.members > 1 ? say("Ranks {ranks}", element) : say("Rank {rank}", element);
  const describe = (element) =>
    say("{ranks}: compute {compute}, exposed communication {communication}, idle {idle}", {
      ranks: ranksOf(element),
      compute: FORMATTERS.change(element.change_computing_us),
      communication: FORMATTERS.change(element.change_exposed_communication_us),
      idle: FORMATTERS.change(element.change_idle_us),
    });
  const styleOf = (index) => {
    const change = elements[index][view.change];
    const classes = change == null ? "missing" : CHANGE_CLASSES[3 + Math.round((3 * change) / largest)];
    return { classes, tooltip: describe(elements[index]) };
  };
  const picked = elements.findIndex(({ rank }) => String(rank) === view.rank);
  const ramp = rampLegend(CHANGE_CLASSES, FORMATTERS.change(-largest), FORMATTERS.change(largest));
  const grid = el("div", { class: "grid" });
  node.replaceChildren(
    el("div", { class: "scale" }, ramp),
    grid,
    picked < 0
      ? el("p", { class: "note" }, say("Click a cell to see its figures."))
      : el("p", {}, describe(elements[picked])),
  );
  const onPick = (index) => setKeys({ rank: elements[index].rank });
  drawGrid(grid, { about, elements, styleOf, picked, onPick, largest: 48 });
}
