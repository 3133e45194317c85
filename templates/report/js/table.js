import { ALL, selectRows, valueFor } from "./data.js";
import { download, el, wordsOf } from "./dom.js";
import { formatValue } from "./format.js";
import { followLink, pickRow } from "./state.js";

const FIRST_ROWS = 12;
const MORE_ROWS = 100;
const LONGEST_NAME = 110;
const tableStates = new WeakMap();

function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  // A leading apostrophe keeps a spreadsheet from running the text as a formula.
  const inert = /^[\s]*[=+\-@]|^[\t\r]/.test(value) ? `'${value}` : value;
  return `"${inert.replaceAll('"', '""')}"`;
}

export function csvButton(title, names, getRows) {
  const save = () => {
    const lines = [names, ...getRows().map((row) => names.map((name) => row[name]))];
    const text = lines.map((line) => `${line.map(csvCell).join(",")}\r\n`).join("");
    download(`${title.toLowerCase().replace(/\W+/g, "-")}.csv`, `\ufeff${text}`, "text/csv");
  };
  return el("button", { type: "button", onclick: save, "aria-label": `Download ${title} as CSV` }, "CSV");
}

/** The columns that the template asks for and that some row has a value in. */
export function columnsOf(node, table) {
  return JSON.parse(node.dataset.columns)
    .map(([name, heading, meaning]) => {
      const sample = table[name]?.find((value) => value != null);
      return { name, heading, meaning, sample, kind: typeof sample === "number" ? "number" : "text" };
    })
    .filter((column) => column.sample !== undefined);
}

export function scrollable(title, table) {
  return el("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": title }, table);
}

function compareValues(a, b) {
  return typeof a === "number" ? a - b : String(a).localeCompare(String(b), "en", { numeric: true });
}

function arranged(rows, columns, { filter, sortBy, descending }) {
  const wanted = filter.toLowerCase();
  const holds = (row) =>
    columns.some(({ name }) => formatValue(name, row[name]).toLowerCase().includes(wanted));
  const kept = wanted ? rows.filter(holds) : [...rows];
  if (!sortBy) return kept;
  const known = kept.filter((row) => row[sortBy] != null);
  known.sort((a, b) => compareValues(a[sortBy], b[sortBy]) * (descending ? -1 : 1));
  return [...known, ...kept.filter((row) => row[sortBy] == null)];
}

function headerCell({ name, heading, meaning, kind }, state, redraw) {
  const sorted = state.sortBy === name;
  const onclick = () => {
    Object.assign(state, { sortBy: name, descending: sorted ? !state.descending : kind === "number" });
    redraw();
  };
  const order = state.descending ? "descending" : "ascending";
  const button = el("button", { type: "button", onclick, title: meaning, "data-focus": name }, heading);
  return el("th", { class: kind, scope: "col", "aria-sort": sorted ? order : null }, button);
}

function bodyRow(row, columns, keys, view) {
  const cells = columns.map(({ name, kind }) => {
    const text = formatValue(name, row[name]);
    if (name === "name" && text.length > LONGEST_NAME) {
      return el("td", { class: "long", title: text }, `${text.slice(0, LONGEST_NAME)}…`);
    }
    return el("td", { class: text.length > 24 ? "long" : kind }, text);
  });
  if (!keys.length && !row.link) return el("tr", {}, cells);
  const picked = keys.length && keys.every((key) => String(row[key]) === view[key]);
  const focus = keys.map((key) => row[key]).join();
  cells[0].replaceChildren(el("button", { type: "button", "data-focus": focus }, cells[0].textContent));
  const onclick = () => (row.link ? followLink(row.link) : pickRow(row, keys));
  return el("tr", { class: picked ? "pickable current" : "pickable", onclick }, cells);
}

export function drawTable(node, payload, view) {
  const { title, empty, where, pick } = node.dataset;
  const table = payload.data[node.dataset.rows];
  const rows = selectRows(table, wordsOf(where), view);
  const columns = columnsOf(node, table);
  if (!tableStates.has(node)) tableStates.set(node, { filter: "", limit: FIRST_ROWS });
  const state = tableStates.get(node);
  const body = el("div");
  const replaced = wordsOf(where).filter(
    (key) => ![undefined, ALL].includes(view[key]) && valueFor(table, key, view) === ALL,
  );

  const redraw = () => {
    const focused = document.activeElement.dataset?.focus;
    const all = arranged(rows, columns, state);
    const more = () => {
      state.limit += MORE_ROWS;
      redraw();
    };
    const head = el(
      "thead",
      {},
      el(
        "tr",
        {},
        columns.map((column) => headerCell(column, state, redraw)),
      ),
    );
    const lines = all.slice(0, state.limit).map((row) => bodyRow(row, columns, wordsOf(pick), view));
    const hidden = all.length - lines.length;
    const content = el(
      "div",
      {},
      replaced.map((key) =>
        el("p", { class: "note" }, `No rows for ${key} ${view[key]} here; showing the mean.`),
      ),
      all.length
        ? scrollable(title, el("table", {}, head, el("tbody", {}, lines)))
        : el("p", { class: "note" }, state.filter ? "No row matches." : empty),
      hidden > 0 &&
        el(
          "button",
          { type: "button", class: "more", onclick: more, "data-focus": "more" },
          `Show more (${hidden} left)`,
        ),
    );
    body.replaceChildren(content);
    [...body.querySelectorAll("[data-focus]")].find((each) => each.dataset.focus === focused)?.focus();
  };
  const oninput = (event) => {
    state.filter = event.target.value;
    redraw();
  };
  const filter = el("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": `Filter ${title}`,
    value: state.filter,
    oninput,
  });
  const names = columns.map((column) => column.name);
  const csv = csvButton(title, names, () => arranged(rows, columns, state));
  node.replaceChildren(el("div", { class: "table-head" }, el("h3", {}, title), filter, csv), body);
  redraw();
}

export function drawSentences(node, payload, view) {
  const rows = selectRows(payload.data[node.dataset.rows], wordsOf(node.dataset.where), view);
  node.replaceChildren(
    ...rows.map(({ text, link }) => el("li", {}, link ? el("a", { href: link }, text) : text)),
  );
}
