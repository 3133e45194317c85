import { ALL } from "./data.js";
import { el, wordsOf } from "./dom.js";
import { say } from "./language.js";

function conditionHolds(condition, view) {
  const [key, values] = condition.split("=");
  return values === undefined ? Boolean(view[key]) : wordsOf(values).includes(view[key]);
}

/** The same figure at another fold level of the rank grid: `computing_us` is `Max_computing_us` when folded. */
function atThisFold(metric, offered) {
  const unfolded = (name) => name?.replace(/^(Max|Min|Range|SumOfMax)_/, "");
  return offered.find((option) => unfolded(option.value) === unfolded(metric));
}

/** Sets a page's controls from the fragment's keys, and returns the view: those keys with defaults filled in. */
export function applyControls(page, keys) {
  const view = { ...keys };
  const refused = [];
  for (const control of page.querySelectorAll("[data-key]")) {
    const { key, first } = control.dataset;
    if (!control.options) {
      control.value = keys[key] ?? "";
      continue;
    }
    for (const option of control.querySelectorAll("[data-when]")) {
      option.hidden = option.disabled = !conditionHolds(option.dataset.when, view);
    }
    const offered = [...control.options].filter((option) => !option.hidden);
    const find = (value) => offered.find((option) => option.value === value);
    const chosen = find(keys[key]) ?? atThisFold(keys[key], offered) ?? find(first) ?? offered[0];
    if (!chosen) continue;
    chosen.selected = true;
    view[key] = chosen.value;
    if ([undefined, ALL, chosen.value].includes(keys[key])) continue;
    const values = { wanted: keys[key], shown: chosen.text };
    if (key === "rank") refused.push(say("This page does not hold rank {wanted}. Showing: {shown}.", values));
    if (key === "step") refused.push(say("This page does not hold step {wanted}. Showing: {shown}.", values));
  }
  page.querySelector(".refused")?.remove();
  if (refused.length) {
    page.querySelector(".controls").append(el("span", { class: "refused alert" }, refused.join(" ")));
  }
  for (const node of page.querySelectorAll("[data-when]:not(option)")) {
    node.hidden = !conditionHolds(node.dataset.when, view);
  }
  return view;
}
