import { selectRows } from "./data.js";
import { cellName, drawGrid } from "./grid.js";
import { followLink } from "./state.js";

/** The rank grid with the cells that hold a culprit marked. A click opens the cell on the layout page. */
export function drawCulprits(node, payload) {
  const elements = selectRows(payload.data.elements);
  const styleOf = (index) => {
    const { culprit } = elements[index];
    return { classes: culprit == null ? "innocent" : "culprit", tooltip: cellName(elements[index]) };
  };
  const onPick = (index) =>
    followLink(`#layout?metric=saving_us&rank=${elements[index].culprit ?? elements[index].rank}`);
  drawGrid(node, { about: payload.extra, elements, styleOf, onPick, largest: 32 });
}
