import { csvButton } from "./csv.js";
import { ALL, selectRows, valueFor } from "./data.js";
import { el, refocus, wordsOf } from "./dom.js";
import { formatValue } from "./format.js";
import { say } from "./language.js";
import { noteKeys, pickRow } from "./state.js";

const FIRST_ROWS = 12;
const MORE_ROWS = 100;
const LONGEST_UNCLIPPED = 28;
const PROSE_COLUMNS = ["message", "reason", "cause", "fix"];
const tableStates = new WeakMap();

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

/** Text as a reader would type it: figures are written with spaces that do not break. */
function asTyped(text) {
  return text.replace(/\s+/g, " ").trim().toLowerCase();
}

/** The keys that hold a table's sort and filter, such as `ranks.sort=-computing_us`. */
export function tableKeys(node) {
  const { rows } = node.dataset;
  const siblings = [...node.closest(".page").querySelectorAll(`[data-widget=table][data-rows="${rows}"]`)];
  const name = siblings.indexOf(node) > 0 ? `${rows}${siblings.indexOf(node) + 1}` : rows;
  return { sort: `${name}.sort`, filter: `${name}.filter` };
}

function arranged(rows, columns, { filter, sortBy, descending }) {
  const wanted = asTyped(filter);
  const holds = (row) => columns.some(({ name }) => asTyped(formatValue(name, row[name])).includes(wanted));
  const kept = wanted ? rows.filter(holds) : [...rows];
  if (!sortBy) return kept;
  const known = kept.filter((row) => row[sortBy] != null);
  known.sort((a, b) => compareValues(a[sortBy], b[sortBy]) * (descending ? -1 : 1));
  return [...known, ...kept.filter((row) => row[sortBy] == null)];
}

function headerCell({ name, heading, meaning, kind }, state, redraw) {
  const sorted = state.sortBy === name;
  const onclick = () => redraw({ sortBy: name, descending: sorted ? !state.descending : kind === "number" });
  const order = state.descending ? "descending" : "ascending";
  const button = el("button", { type: "button", onclick, title: meaning, "data-focus": name }, heading);
  return el("th", { class: kind, scope: "col", "aria-sort": sorted ? order : null }, button);
}

function cellText(name, value) {
  const text = formatValue(name, value);
  if (PROSE_COLUMNS.includes(name)) return el("div", { class: "prose" }, text);
  return text.length > LONGEST_UNCLIPPED ? el("span", { class: "long", title: text }, text) : text;
}

function isChosen(row, keys, view) {
  return keys.length > 0 && keys.every((key) => String(row[key]) === view[key]);
}

function bodyRow(row, columns, { title, pick }, view) {
  const keys = wordsOf(pick);
  const cells = columns.map(({ name, kind }) => el("td", { class: kind }, cellText(name, row[name])));
  if (row.link) cells[0].append(el("a", { href: row.link }, cells[0].firstChild));
  if (!keys.length) return el("tr", {}, cells);
  const picked = isChosen(row, keys, view);
  const focus = [title, ...keys.map((key) => row[key])].join();
  cells[0].append(
    el("button", { type: "button", "data-focus": focus, "aria-pressed": picked }, cells[0].firstChild),
  );
  return el(
    "tr",
    { class: picked ? "pickable current" : "pickable", onclick: () => pickRow(row, keys) },
    cells,
  );
}

/** The rows that the reader has asked to see, and the button for more. */
function tableBody(node, rows, columns, view, redraw) {
  const state = tableStates.get(node);
  if (!rows.length)
    return [el("p", { class: "note" }, state.filter ? say("No row matches.") : node.dataset.empty)];
  const head = el(
    "tr",
    {},
    columns.map((column) => headerCell(column, state, redraw)),
  );
  const chosen = rows.findIndex((row) => isChosen(row, wordsOf(node.dataset.pick), view));
  const lines = rows
    .filter((_, index) => index < state.limit || index === chosen)
    .map((row) => bodyRow(row, columns, node.dataset, view));
  const table = el(
    "table",
    { class: state.wraps ? null : "clipped" },
    el("thead", {}, head),
    el("tbody", {}, lines),
  );
  const left = rows.length - lines.length;
  const onclick = () => redraw({ limit: state.limit + MORE_ROWS });
  const more = el(
    "button",
    { type: "button", class: "more", onclick, "data-focus": "more" },
    say("Show more ({left} left)", { left: formatValue("count", left) }),
  );
  return [scrollable(node.dataset.title, table), ...(left ? [more] : [])];
}

function notesOnMeans(table, keys, view) {
  return keys
    .filter((key) => ![undefined, ALL].includes(view[key]) && valueFor(table, key, view) === ALL)
    .map((key) =>
      key === "rank"
        ? say("No rows for rank {rank} here; showing the mean.", view)
        : say("No rows for step {step} here; showing the mean.", view),
    )
    .map((note) => el("p", { class: "note" }, note));
}

export function drawTable(node, payload, view) {
  const { title, where } = node.dataset;
  const table = payload.data[node.dataset.rows];
  const rows = selectRows(table, wordsOf(where), view);
  const columns = columnsOf(node, table);
  if (!tableStates.has(node)) tableStates.set(node, { limit: FIRST_ROWS, wraps: false });
  const keys = tableKeys(node);
  const state = Object.assign(tableStates.get(node), {
    filter: view[keys.filter] ?? "",
    sortBy: view[keys.sort]?.replace(/^-/, ""),
    descending: view[keys.sort]?.startsWith("-"),
  });

  const body = el("div");
  const redraw = (changes) => {
    Object.assign(state, changes);
    const sort = state.sortBy && (state.descending ? "-" : "") + state.sortBy;
    if (changes) noteKeys({ [keys.sort]: sort, [keys.filter]: state.filter });
    const focused = document.activeElement.dataset?.focus;
    const hadFocus = body.contains(document.activeElement);
    body.replaceChildren(...tableBody(node, arranged(rows, columns, state), columns, view, redraw));
    if (hadFocus) refocus(body, focused);
    const isClipped = [...body.querySelectorAll(".long")].some(
      (text) => text.scrollHeight > text.clientHeight,
    );
    wrap.hidden = !state.wraps && !isClipped;
    wrap.ariaPressed = state.wraps;
  };
  const wrap = el(
    "button",
    { type: "button", onclick: () => redraw({ wraps: !state.wraps }) },
    say("Full text"),
  );
  const filter = el("input", {
    type: "search",
    placeholder: say("Filter"),
    "aria-label": say("Filter {title}", { title }),
    value: state.filter,
    oninput: () => redraw({ filter: filter.value }),
  });
  const csv = csvButton(
    title,
    columns.map((column) => column.name),
    () => arranged(rows, columns, state),
  );
  const head = el(
    "div",
    { class: "table-head" },
    el("h3", {}, title),
    rows.length > 0 && el("div", {}, wrap, filter, csv),
  );
  node.replaceChildren(head, ...notesOnMeans(table, wordsOf(where), view), body);
  redraw();
}

export function drawSentences(node, payload, view) {
  const rows = selectRows(payload.data[node.dataset.rows], wordsOf(node.dataset.where), view);
  node.replaceChildren(
    ...rows.map(({ text, link }) => el("li", {}, link ? el("a", { href: link }, text) : text)),
  );
}
