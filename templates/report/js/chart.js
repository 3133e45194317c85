import { ALL, isWithin, selectRows } from "./data.js";
import { wordsOf } from "./dom.js";
import { FORMATTERS } from "./format.js";
import { followLink, pickRow } from "./state.js";

const GUIDE_TEXT = { labelColor: "var(--muted)", titleColor: "var(--muted)", titleFontWeight: 500 };
const CHART_THEME = {
  background: null,
  font: getComputedStyle(document.body).fontFamily,
  customFormatTypes: true,
  view: { stroke: null },
  axis: {
    ...GUIDE_TEXT,
    labelFontSize: 11,
    titleFontSize: 12,
    titlePadding: 8,
    labelPadding: 4,
    gridColor: "var(--rule)",
    domainColor: "var(--rule-strong)",
    tickColor: "var(--rule-strong)",
  },
  legend: { ...GUIDE_TEXT, labelFontSize: 11, titleFontSize: 12 },
  text: { color: "var(--text)", fontSize: 12 },
};

const embedded = new WeakMap();

/** Vega groups rows in plain objects, where a name such as "constructor" is taken: a hidden suffix frees it. */
function chartRow(row, rowIndex) {
  const freed = (value) =>
    typeof value === "string" && value in Object.prototype ? `${value}\u200b` : value;
  return {
    ...Object.fromEntries(Object.entries(row).map(([name, value]) => [name, freed(value)])),
    rowIndex,
  };
}

/** Draws a Vega-Lite spec of `rows` at the width of `node`. `onPick` gets the row of a clicked mark. */
export async function embedChart(node, spec, rows, onPick) {
  // Holding the height keeps the page from jumping while the chart is replaced.
  node.style.minHeight = `${node.offsetHeight}px`;
  embedded.get(node)?.finalize();
  const sized = {
    ...spec,
    width: node.clientWidth,
    padding: 4,
    datasets: { ...spec.datasets, rows: rows.map(chartRow) },
  };
  const result = await vegaEmbed(node, sized, {
    ast: true,
    actions: false,
    renderer: "svg",
    config: CHART_THEME,
    defaultStyle: false,
    // Set after compiling, as Vega-Lite wrongly warns of "fit-x" where the height follows the rows.
    patch: (compiled) => ({ ...compiled, autosize: { type: "fit-x", contains: "padding" } }),
    expressionFunctions: FORMATTERS,
    tooltip: { theme: "report" },
  });
  embedded.set(node, result);
  node.style.minHeight = "";
  // The caption and the table beside it speak for the chart, where Vega would label each mark.
  node.querySelector("svg").ariaHidden = true;
  node.setAttribute("role", "img");
  // biome-ignore lint/performance/useDomNodeTextContent: a caption may hold a form of itself that is hidden
  node.setAttribute("aria-label", node.closest("figure").querySelector("figcaption").innerText);
  result.view.addEventListener("click", (_, item) => {
    const row = rows[item?.datum?.rowIndex];
    if (row) onPick?.(row);
  });
}

/** Sets `dimmed` on every row but the picked ones, if any is picked. */
function dimOthers(rows, keys, view) {
  const chosen = keys.filter((key) => view[key] && view[key] !== ALL);
  const isPicked = (row) => chosen.every((key) => isWithin(row[key], view[key]));
  const anyPicked = rows.some(isPicked);
  return rows.map((row) => ({ ...row, dimmed: anyPicked && !isPicked(row) }));
}

export async function drawChart(node, payload, view) {
  const { chart, rows, where, pick, sort } = node.dataset;
  const keys = wordsOf(pick);
  const selected = dimOthers(selectRows(payload.data[rows], wordsOf(where), view), keys, view);
  if (view[sort]) selected.sort((a, b) => b[view[sort]] - a[view[sort]]);
  await embedChart(node, payload.charts[chart], selected, (row) => {
    if (row.link) followLink(row.link);
    else if (keys.length) pickRow(row, keys);
  });
}
