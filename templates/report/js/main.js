import { drawChart } from "./chart.js";
import { drawMatrix, settleCollective, settleGroup } from "./communication.js";
import { drawChanges } from "./compare.js";
import { applyControls } from "./controls.js";
import { drawCulprits } from "./culprits.js";
import { ALL, payloadOf, valueFor } from "./data.js";
import { refocus } from "./dom.js";
import { drawExpertMap, drawPlacement } from "./experts.js";
import { drawHeading } from "./headings.js";
import { drawIcicle } from "./icicle.js";
import { showWantedLanguage } from "./language.js";
import { drawLayout } from "./layout.js";
import { drawPlan } from "./plan.js";
import { followLink, noteScroll, parseFragment, setKeys, shown } from "./state.js";
import { drawSentences, drawTable, tableKeys } from "./table.js";
import { drawTimeline } from "./timeline.js";
import { drawTree } from "./tree.js";

const WIDGETS = {
  heading: drawHeading,
  chart: drawChart,
  table: drawTable,
  sentences: drawSentences,
  tree: drawTree,
  icicle: drawIcicle,
  layout: drawLayout,
  plan: drawPlan,
  culprits: drawCulprits,
  changes: drawChanges,
  group: settleGroup,
  collective: settleCollective,
  matrix: drawMatrix,
  timeline: drawTimeline,
  expertMap: drawExpertMap,
  placement: drawPlacement,
};

const IN_A_PORTAL = /\/runs\/[^/]+-[\da-f]{12}\/report\/[^/]*$/;
const reportTitle = document.title;
let drawing = Promise.resolve();

function openPage(page, pages) {
  for (const each of pages) each.hidden = each !== page;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${page.id}` ? "page" : null;
  }
  document.title = page === pages[0] ? reportTitle : `${page.ariaLabel} · ${reportTitle}`;
  if (shown.page && shown.page !== page) scrollTo(0, 0);
}

/** Writes the view's values into captions, as far as the caption's chart holds them. */
function fillCaptions(page, payload, view) {
  const chartedValue = (node, key) => {
    const table = payload.data[node.closest("figure")?.querySelector("[data-rows]")?.dataset.rows];
    return (table?.[key] ? valueFor(table, key, view) : view[key]) ?? ALL;
  };
  for (const node of page.querySelectorAll("[data-shows]")) {
    const { shows } = node.dataset;
    const value = chartedValue(node, shows);
    node.textContent = value === ALL ? "" : (payload.extra?.labels?.[shows]?.[value] ?? value);
  }
  for (const node of page.querySelectorAll("[data-chosen], [data-mean]")) {
    const { chosen, mean } = node.dataset;
    node.hidden = (chartedValue(node, chosen ?? mean) === ALL) === Boolean(chosen);
  }
}

/** Scrolls to what the link's `show` names, or to what a key that has just been set is about, such as a table's sort. */
function reveal(page, keys) {
  const isNew = (key) => keys[key] && (page !== shown.page || keys[key] !== shown.keys[key]);
  for (const node of page.querySelectorAll("[data-show], [data-reveal]")) {
    const isWanted = isNew(node.dataset.reveal) || (isNew("show") && node.dataset.show === keys.show);
    if (isWanted && !node.closest("[hidden]")) node.scrollIntoView({ block: "nearest" });
  }
  const tables = [...page.querySelectorAll("[data-widget=table]")].filter(
    (node) => !node.closest("[hidden]"),
  );
  tables.find((node) => Object.values(tableKeys(node)).some(isNew))?.scrollIntoView({ block: "nearest" });
}

/** `scroll` is where the reader left this view, if they have been here before. */
async function draw(scroll) {
  const fragment = location.hash;
  if (showWantedLanguage() && shown.page)
    document.querySelector("[data-language]").focus({ preventScroll: true });
  // A portal keeps each report in runs/ID/report/, below the run's own page.
  document.querySelector(".to-portal").hidden = !IN_A_PORTAL.test(location.pathname);
  const { page: id, keys } = parseFragment(fragment);
  const pages = [...document.querySelectorAll(".page")];
  const page = pages.find((each) => each.id === id) ?? pages[0];
  const focused = document.activeElement?.dataset.focus;
  openPage(page, pages);
  const view = applyControls(page, keys);
  const payload = await payloadOf(page);
  fillCaptions(page, payload, view);
  for (const node of page.querySelectorAll("[data-widget]")) {
    if (!node.closest("[hidden]")) await WIDGETS[node.dataset.widget](node, payload, view);
  }
  if (focused && document.activeElement === document.body) refocus(page, focused);
  if (scroll === undefined) reveal(page, keys);
  else scrollTo(0, scroll);
  Object.assign(shown, { page, keys });
  if (location.hash === fragment) document.documentElement.dataset.ready = page.id;
}

function redrawPage(scroll) {
  delete document.documentElement.dataset.ready;
  drawing = drawing.then(() => draw(scroll)).catch(reportError);
}

document.addEventListener("change", ({ target }) => {
  if (target.dataset.key) setKeys({ [target.dataset.key]: target.value });
});
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    if ("jump" in link.dataset) document.querySelector(link.hash).focus();
    else followLink(link.hash, { isNavigation: Boolean(link.closest("nav")) });
  }
  if (event.target.dataset.language) setKeys({ lang: event.target.dataset.language });
  const clear = event.target.closest("[data-clear]");
  if (clear) setKeys({ [clear.dataset.clear]: null });
});

let drawnWidth = innerWidth;
let resizing;
addEventListener("resize", () => {
  if (innerWidth === drawnWidth) return;
  drawnWidth = innerWidth;
  clearTimeout(resizing);
  resizing = setTimeout(redrawPage, 100);
});
let scrolling;
addEventListener("scroll", () => {
  clearTimeout(scrolling);
  scrolling = setTimeout(noteScroll, 100);
});
history.scrollRestoration = "manual";
addEventListener("hashchange", () => redrawPage(history.state?.scroll));
redrawPage(history.state?.scroll);
