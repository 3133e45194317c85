import { selectRows } from "./data.js";
import { FORMATTERS } from "./format.js";
import { say } from "./language.js";
import { setKeys } from "./state.js";

const COPIED_FOR_MS = 2000;

/** The staircase for the actions that the key `plan` lists, as in `plan=1,3`. With no key, all are ticked. */
export function drawPlan(node, payload, view) {
  const subsets = new Map(selectRows(payload.data.subsets).map((row) => [row.ticked, row]));
  const rows = [...node.querySelectorAll("[data-gain]")];
  const today = subsets.get(0).step_time_us;
  const fill = (within, slot, text) => within.querySelector(`[data-slot=${slot}]`)?.replaceChildren(text);
  let before = subsets.get(0);
  let isBound = false;
  for (const [index, row] of rows.entries()) {
    const isTicked = view.plan?.split(",").includes(String(index + 1)) ?? true;
    const isOwnBound = row.dataset.gain === "bound";
    const after = isTicked ? subsets.get(before.ticked + 2 ** index) : before;
    const saving = Math.max(before.step_time_us - after.step_time_us, 0);
    const shown = (sign, time) => (isTicked ? sign + FORMATTERS.duration(time) : "–");
    isBound ||= isTicked && isOwnBound;
    row.querySelector("input").checked = isTicked;
    fill(row, "saving", shown(isOwnBound ? "≤ " : "", saving));
    fill(row, "step", shown(isBound ? "≥ " : "", after.step_time_us));
    fill(row, "unprofiled", shown(isBound ? "≥ " : "", after.unprofiled_step_time_us));
    const [stepBar, savingBar] = row.querySelectorAll(".stair > i");
    stepBar.style.width = `${(100 * after.step_time_us) / today}%`;
    savingBar.style.width = `${(100 * saving) / today}%`;
    before = after;
  }
  fill(node, "last", (isBound ? "≥ " : "") + FORMATTERS.duration(before.step_time_us));
  fill(node, "factor", (isBound ? "≤ " : "") + (today / before.step_time_us).toFixed(2));

  node.onchange = () => {
    const places = rows.flatMap((row, index) => (row.querySelector("input").checked ? [index + 1] : []));
    setKeys({ plan: places.length === rows.length ? null : places.join(",") || "none" });
  };
  for (const button of node.querySelectorAll(".snippet > button")) button.onclick = () => copySnippet(button);
}

async function copySnippet(button) {
  const code = button.parentNode.querySelector("code");
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(code.textContent);
  } catch {
    // A page served over plain HTTP has no clipboard API. If this fails too, the code stays selected.
    getSelection().selectAllChildren(code);
    isCopied = document.execCommand("copy");
  }
  button.textContent = isCopied ? say("Copied") : say("Selected");
  setTimeout(() => button.replaceChildren(say("Copy")), COPIED_FOR_MS);
}
