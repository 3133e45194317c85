/** The view lives in the URL's fragment: `#page?key=value&…`. */

const KEPT_ACROSS_PAGES = ["rank", "step"];

/** The page that was last drawn, and the keys that it shows. */
export const shown = { page: null, keys: {} };

export function parseFragment(fragment) {
  const [page, query] = fragment.replace(/^#/, "").split(/\?(.*)/s);
  return { page, keys: Object.fromEntries(new URLSearchParams(query)) };
}

function fragmentOf(page, keys) {
  const given = Object.entries(keys).filter(([, value]) => value != null && value !== "");
  return given.length ? `#${page}?${new URLSearchParams(given)}` : `#${page}`;
}

/** A held arrow key would fill the history with every rank that it passes. */
let isArrowDown = false;
addEventListener("keydown", ({ key }) => (isArrowDown = /^Arrow/.test(key)), true);
for (const type of ["keyup", "pointerdown"]) addEventListener(type, () => (isArrowDown = false), true);

function shownPage() {
  return document.querySelector(".page:not([hidden])").id;
}

function fragmentWith(changes) {
  return fragmentOf(shownPage(), { ...parseFragment(location.hash).keys, ...changes });
}

/** Changes keys of the current page. Null removes one. With `replace`, Back skips the view that is left. */
export function setKeys(changes, { replace = isArrowDown } = {}) {
  navigateTo(fragmentWith(changes), replace);
}

/** Writes keys into the URL for a widget that has redrawn itself. */
export function noteKeys(changes) {
  Object.assign(shown.keys, changes);
  history.replaceState(history.state, "", fragmentWith(changes));
}

/** Keeps the scroll position in the history entry, for Back and Forward. */
export function noteScroll() {
  if (document.documentElement.dataset.ready) history.replaceState({ scroll: scrollY }, "");
}

/** Follows a link within the report, taking the chosen rank and step along. A finding's link stands alone. */
export function followLink(fragment, { isNavigation = false } = {}) {
  const { page, keys } = parseFragment(fragment);
  const current = isNavigation || shownPage() !== "verdict" ? parseFragment(location.hash).keys : {};
  const kept = Object.fromEntries(KEPT_ACROSS_PAGES.map((key) => [key, current[key]]));
  navigateTo(fragmentOf(page, { ...kept, ...keys, lang: parseFragment(location.hash).keys.lang }));
}

function navigateTo(fragment, replace = false) {
  if (fragment === location.hash) return;
  noteScroll();
  delete document.documentElement.dataset.ready;
  if (replace) location.replace(fragment);
  else location.hash = fragment;
}

/** Sets the keys from a row; picking the same row again clears them. */
export function pickRow(row, keys) {
  const current = parseFragment(location.hash).keys;
  const again = keys.every((key) => current[key] === String(row[key]));
  setKeys(Object.fromEntries(keys.map((key) => [key, again ? null : row[key]])));
}
