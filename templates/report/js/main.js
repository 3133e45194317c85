import { drawChart } from "./chart.js";
import { drawMatrix, settleCollective, settleGroup } from "./communication.js";
import { drawChanges } from "./compare.js";
import { applyControls } from "./controls.js";
import { drawCulprits } from "./culprits.js";
import { ALL, payloadOf, valueFor } from "./data.js";
import { refocus } from "./dom.js";
import { drawExpertMap, drawPlacement } from "./experts.js";
import { drawIcicle } from "./icicle.js";
import { drawLayout } from "./layout.js";
import { followLink, parseFragment, setKeys } from "./state.js";
import { drawSentences, drawTable } from "./table.js";
import { drawTimeline } from "./timeline.js";
import { drawTree } from "./tree.js";

const WIDGETS = {
  chart: drawChart,
  table: drawTable,
  sentences: drawSentences,
  tree: drawTree,
  icicle: drawIcicle,
  layout: drawLayout,
  culprits: drawCulprits,
  changes: drawChanges,
  group: settleGroup,
  collective: settleCollective,
  matrix: drawMatrix,
  timeline: drawTimeline,
  expertMap: drawExpertMap,
  placement: drawPlacement,
};

const pages = [...document.querySelectorAll(".page")];
const reportTitle = document.title;
let shown = { page: null, view: {} };
let drawing = Promise.resolve();

function openPage(page) {
  for (const each of pages) each.hidden = each !== page;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${page.id}` ? "page" : null;
  }
  document.title = page === pages[0] ? reportTitle : `${page.ariaLabel} · ${reportTitle}`;
  if (shown.page && shown.page !== page) scrollTo(0, 0);
}

/** Writes the view's values into captions, as far as the caption's chart holds them. */
function fillCaptions(page, payload, view) {
  for (const node of page.querySelectorAll("[data-shows]")) {
    const { shows, prefix = "", otherwise = "" } = node.dataset;
    const table = payload.data[node.closest("figure")?.querySelector("[data-rows]")?.dataset.rows];
    const value = table?.[shows] ? valueFor(table, shows, view) : view[shows];
    node.textContent = [undefined, ALL].includes(value) ? otherwise : prefix + value;
  }
}

async function draw() {
  const fragment = location.hash;
  const { page: id, keys } = parseFragment(fragment);
  const page = pages.find((each) => each.id === id) ?? pages[0];
  const focused = document.activeElement?.dataset.focus;
  openPage(page);
  const view = applyControls(page, keys);
  const payload = await payloadOf(page);
  fillCaptions(page, payload, view);
  for (const node of page.querySelectorAll("[data-widget]")) {
    if (!node.closest("[hidden]")) await WIDGETS[node.dataset.widget](node, payload, view);
  }
  if (focused && document.activeElement === document.body) refocus(page, focused);
  for (const node of page.querySelectorAll("[data-reveal]")) {
    const value = view[node.dataset.reveal];
    if (value && value !== shown.view[node.dataset.reveal]) node.scrollIntoView({ block: "nearest" });
  }
  shown = { page, view };
  if (location.hash === fragment) document.documentElement.dataset.ready = page.id;
}

function redrawPage() {
  delete document.documentElement.dataset.ready;
  drawing = drawing.then(draw).catch(reportError);
}

document.addEventListener("change", ({ target }) => {
  if (target.dataset.key) setKeys({ [target.dataset.key]: target.value });
});
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    followLink(link.hash);
  }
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
addEventListener("hashchange", redrawPage);
redrawPage();
