/** The view lives in the URL's fragment: `#page?key=value&…`. */

const KEPT_ACROSS_PAGES = ["rank", "step"];

export function parseFragment(fragment) {
  const [page, query] = fragment.replace(/^#/, "").split(/\?(.*)/s);
  return { page, keys: Object.fromEntries(new URLSearchParams(query)) };
}

function fragmentOf(page, keys) {
  const given = Object.entries(keys).filter(([, value]) => value != null && value !== "");
  return given.length ? `#${page}?${new URLSearchParams(given)}` : `#${page}`;
}

/** Changes keys of the current page. Null removes one. */
export function setKeys(changes) {
  const page = document.querySelector(".page:not([hidden])").id;
  navigateTo(fragmentOf(page, { ...parseFragment(location.hash).keys, ...changes }));
}

/** Follows a link within the report, taking the chosen rank and step along. */
export function followLink(fragment) {
  const { page, keys } = parseFragment(fragment);
  const current = parseFragment(location.hash).keys;
  const kept = Object.fromEntries(KEPT_ACROSS_PAGES.map((key) => [key, current[key]]));
  navigateTo(fragmentOf(page, { ...kept, ...keys }));
}

function navigateTo(fragment) {
  if (fragment === location.hash) return;
  delete document.documentElement.dataset.ready;
  location.hash = fragment;
}

/** Sets the keys from a row; picking the same row again clears them. */
export function pickRow(row, keys) {
  const current = parseFragment(location.hash).keys;
  const again = keys.every((key) => current[key] === String(row[key]));
  setKeys(Object.fromEntries(keys.map((key) => [key, again ? null : row[key]])));
}
