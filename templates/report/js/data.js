import { shownLanguage } from "./language.js";

/** The key of rows that are a mean over ranks or steps. */
export const ALL = "all";

const payloads = new WeakMap();

/** A page's data, unpacked when the page is first opened. */
export function payloadOf(page) {
  const script = document.querySelector(`script[data-page="${page.id}"]`);
  if (!payloads.has(page)) payloads.set(page, unpack(script));
  return payloads.get(page);
}

/** The bytes that a script element holds as gzip in base64. */
export function inflated(script) {
  const binary = atob(script.textContent);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

async function unpack(script) {
  const payload = inShownLanguage(await inflated(script).json());
  for (const table of Object.values(payload.data)) {
    for (const [name, { labels, codes, gaps }] of Object.entries(table)) {
      if (codes) table[name] = codes.map((code) => labels[code] ?? null);
      if (gaps) table[name] = startsOf(gaps, table.length_us);
    }
  }
  return payload;
}

function startsOf(gaps, lengths) {
  let end = 0;
  return gaps.map((gap, index) => {
    const start = Math.round((end + gap) * 1000) / 1000;
    end = start + lengths[index];
    return start;
  });
}

/** Replaces each message within the value by its text. */
function inShownLanguage(value) {
  if (value.$message) return value.$message[shownLanguage()];
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    if (value[key] && typeof value[key] === "object") value[key] = inShownLanguage(value[key]);
  }
  return value;
}

/** Whether a row's value is the wanted one, or lies below it in a tree. */
export function isWithin(value, wanted) {
  const text = String(value);
  return text === wanted || (text.startsWith(wanted) && text[wanted.length] === "/");
}

/** The rows of a table, held by column, that match the view on the given keys. */
export function selectRows(table, keys = [], view = {}) {
  const names = Object.keys(table);
  let indices = (table[names[0]] ?? []).map((_, index) => index);
  for (const key of keys) {
    const wanted = valueFor(table, key, view);
    if (wanted != null) indices = indices.filter((index) => isWithin(table[key][index], wanted));
  }
  return indices.map((index) => Object.fromEntries(names.map((name) => [name, table[name][index]])));
}

/** The view's value of a key, or the mean where the table has no rows of its own for that value. */
export function valueFor(table, key, view) {
  const hasMean = table[key].includes(ALL);
  return hasMean && !table[key].some((value) => String(value) === view[key]) ? ALL : view[key];
}
