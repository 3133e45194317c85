import { csvButton } from "./csv.js";
import { isWithin, selectRows } from "./data.js";
import { el, wordsOf } from "./dom.js";
import { formatValue } from "./format.js";
import { pickRow } from "./state.js";
import { columnsOf, scrollable } from "./table.js";

const openedCategories = new Map();

/** A table of categories, sorted depth first, whose rows open and close. */
export function drawTree(node, payload, view) {
  const { title, where } = node.dataset;
  const table = payload.data[node.dataset.rows];
  const rows = selectRows(table, wordsOf(where), view);
  const columns = columnsOf(node, table);
  const leadsToPicked = (row) => view.category !== undefined && isWithin(view.category, row.category);
  const isOpen = (row) => openedCategories.get(row.category) ?? (row.depth === 0 || leadsToPicked(row));

  const toggleOf = (row) => {
    const onclick = (event) => {
      event.stopPropagation();
      openedCategories.set(row.category, !isOpen(row));
      drawTree(node, payload, view);
      [...node.querySelectorAll(".toggle")].find((each) => each.value === row.category)?.focus();
    };
    return el("button", {
      type: "button",
      class: "toggle",
      value: row.category,
      onclick,
      "aria-expanded": isOpen(row),
      "aria-label": row.trail,
    });
  };
  const lineOf = (row, hasChildren) => {
    const name = el("button", { type: "button", "data-focus": row.category }, row.label);
    const first = el(
      "td",
      { style: `padding-left: ${row.depth * 18}px` },
      hasChildren ? toggleOf(row) : el("span", { class: "toggle" }),
      name,
    );
    const rest = columns
      .slice(1)
      .map(({ name }) => el("td", { class: "number" }, formatValue(name, row[name])));
    const classes = `pickable depth-${row.depth}${row.category === view.category ? " current" : ""}`;
    return el("tr", { class: classes, onclick: () => pickRow(row, ["category"]) }, first, rest);
  };

  const crumb = node.closest(".page").querySelector("[data-trail]");
  if (crumb) crumb.textContent = table.trail[table.category.indexOf(view.category)] ?? view.category ?? "";

  const lines = [];
  let closed = null;
  rows.forEach((row, index) => {
    if (closed && isWithin(row.category, closed)) return;
    closed = isOpen(row) ? null : row.category;
    lines.push(lineOf(row, rows[index + 1]?.depth > row.depth));
  });
  const head = el(
    "tr",
    {},
    columns.map(({ heading, kind }) => el("th", { class: kind, scope: "col" }, heading)),
  );
  const names = ["category", ...columns.slice(1).map((column) => column.name)];
  node.replaceChildren(
    el(
      "div",
      { class: "table-head" },
      el("h3", {}, title),
      csvButton(title, names, () => rows),
    ),
    scrollable(title, el("table", { class: "tree" }, el("thead", {}, head), el("tbody", {}, lines))),
  );
}
