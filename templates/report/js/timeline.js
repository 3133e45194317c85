/** The timeline's widget: its controls, around the viewer of one step. */

import { el } from "./dom.js";
import { say, sayPlural } from "./language.js";
import { parseFragment } from "./state.js";
import { listenForInput, zoomButtons } from "./timeline-input.js";
import { pickSummary } from "./timeline-panel.js";
import { timelineScene } from "./timeline-scene.js";
import { downloadTrace } from "./timeline-trace.js";
import { Viewer } from "./timeline-viewer.js";
import { spanOfRows } from "./timeline-window.js";

const NARROW_PIXELS = 600;
const ABOVE_THE_PLOT_PIXELS = 200;
let timelineListeners = new AbortController();

/** A link that names a collective and no step means the collective's step. */
function withStepOfCollective(node, { ops }, view) {
  if (!view.collective || parseFragment(location.hash).keys.step) return view;
  const step = ops?.step[ops.collective.indexOf(Number(view.collective))];
  if (step === undefined) return view;
  // The page's later widgets share this view.
  view.step = node.closest(".page").querySelector("[data-key=step]").value = String(step);
  return view;
}

function searchControls(viewer) {
  const field = el("input", {
    type: "search",
    placeholder: say("Find events by name"),
    "aria-label": say("Find events by name"),
    "data-focus": "find",
    value: viewer.search.text,
    oninput: () => viewer.find(field.value),
    onkeydown: (event) => event.key === "Enter" && viewer.findNext(event.shiftKey ? -1 : 1),
  });
  field.setSelectionRange(field.value.length, field.value.length);
  const button = (text, label, direction) =>
    el("button", { "aria-label": label, title: label, onclick: () => viewer.findNext(direction) }, text);
  const buttons = [button("‹", say("Previous match"), -1), button("›", say("Next match"), 1)];
  return el("div", { class: "timeline-search", role: "search" }, field, buttons, viewer.matches);
}

function rangeButton(viewer) {
  const onclick = () => {
    viewer.selectsRanges = !viewer.selectsRanges;
    button.ariaPressed = viewer.selectsRanges;
  };
  const button = el("button", { "aria-pressed": false, onclick }, say("Select a range"));
  return button;
}

/** A canvas keeps the colours that it was drawn in. */
function followTheme(viewer, signal) {
  viewer.recolour();
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => viewer.recolour(), { signal });
  addEventListener("beforeprint", () => viewer.recolour("light"), { signal });
  addEventListener("afterprint", () => viewer.recolour(), { signal });
}

export async function drawTimeline(node, payload, asked) {
  const view = withStepOfCollective(node, payload.data, asked);
  const width = node.clientWidth;
  const screen = { isNarrow: width < NARROW_PIXELS, room: innerHeight - ABOVE_THE_PLOT_PIXELS };
  const scene = await timelineScene(payload, view, screen);
  // What was typed while a rank opened for the search.
  const typed = document.activeElement.matches("[data-focus=find]")
    ? document.activeElement.value
    : undefined;
  const viewer = new Viewer(scene, view, width);
  const title = sayPlural("Timeline of {count} rank.", "Timeline of {count} ranks.", scene.lanes.length);
  const keys = say("Enter selects an event, and R describes all that is in view.");
  viewer.plot.ariaLabel = scene.open.length ? `${title} ${keys}` : title;

  const hasEvents = scene.lanes.some((lane) => lane.held);
  const bar = el(
    "div",
    { class: "timeline-bar timeline-tools" },
    zoomButtons(viewer),
    rangeButton(viewer),
    hasEvents && searchControls(viewer),
    el("span", { class: "note" }, scene.caption, " ", viewer.extent),
    el("button", { onclick: () => downloadTrace(scene) }, say("Download for Perfetto")),
  );
  const picks = el(
    "div",
    {
      class: "timeline-bar timeline-pick",
      "data-reveal": "collective",
      hidden: payload.data.ops ? null : "",
    },
    pickSummary(scene, view, () => viewer.fit(spanOfRows(scene.picked))),
  );
  node.replaceChildren(picks, bar, viewer.plot, viewer.panel, viewer.tip);
  node.style.setProperty("--tools", `${bar.offsetHeight}px`);

  timelineListeners.abort();
  timelineListeners = new AbortController();
  followTheme(viewer, timelineListeners.signal);
  listenForInput(viewer.plot, viewer, timelineListeners.signal);
  if (typed !== undefined && hasEvents && typed !== viewer.search.text) {
    bar.querySelector("input").value = typed;
    viewer.find(typed);
  }
}
