import { selectRows } from "./data.js";
import { el, wordsOf } from "./dom.js";
import { FORMATTERS } from "./format.js";
import { say } from "./language.js";
import { setKeys } from "./state.js";

const NARROWEST_PIXELS = 3;
const LABEL_PIXELS = 36;
const PHASE_ORDER = ["data", "forward", "backward", "optimizer", "other"];

function phaseLabel(phase) {
  const labels = [say("data"), say("forward"), say("backward"), say("optimizer"), say("other")];
  return labels[PHASE_ORDER.indexOf(phase)] ?? phase;
}

/** The rows as a tree, each node with the times of all below it. */
function treeOfPaths(rows) {
  const newNode = (name, path, label) => ({ name, path, label, device: 0, idle: 0, children: new Map() });
  const root = newNode("", "", say("Whole step"));
  for (const row of rows) {
    const chain = [root];
    for (const name of row.path.split("/")) {
      const { children, path } = chain.at(-1);
      if (!children.has(name)) {
        const child = path ? newNode(name, `${path}/${name}`, name) : newNode(name, name, phaseLabel(name));
        children.set(name, child);
      }
      chain.push(children.get(name));
    }
    for (const node of chain) {
      node.device += row.device_us;
      node.idle += row.idle_us;
    }
  }
  return root;
}

const timeOfNode = (node) => node.device + node.idle;

function icicleBlock(node, pixels) {
  const { duration } = FORMATTERS;
  const about = say("{name}: {busy} on the device, {idle} idle", {
    name: node.label,
    busy: duration(node.device),
    idle: duration(node.idle),
  });
  const attributes = {
    type: "button",
    style: `--device: ${(100 * node.device) / timeOfNode(node)}%`,
    title: about,
    "aria-label": pixels < LABEL_PIXELS ? about : null,
    "data-focus": `icicle ${node.path}`,
    tabindex: pixels < LABEL_PIXELS ? -1 : null,
    onclick: () => setKeys({ within: node.path }),
  };
  return el("button", attributes, pixels >= LABEL_PIXELS && `${node.label} ${duration(timeOfNode(node))}`);
}

/** A node's block above those of its children, each as wide as its time. */
function icicleBranch(node, pixels) {
  const shareOf = (child) => timeOfNode(child) / timeOfNode(node);
  const placeOf = (child) => (node.path ? -timeOfNode(child) : PHASE_ORDER.indexOf(child.name));
  const children = [...node.children.values()]
    .filter((child) => shareOf(child) * pixels >= NARROWEST_PIXELS)
    .sort((a, b) => placeOf(a) - placeOf(b))
    .map((child) =>
      el("div", { style: `width: ${100 * shareOf(child)}%` }, icicleBranch(child, shareOf(child) * pixels)),
    );
  return [icicleBlock(node, pixels), el("div", { class: "icicle-row" }, children)];
}

export function drawIcicle(node, payload, view) {
  const chain = [treeOfPaths(selectRows(payload.data[node.dataset.rows], wordsOf(node.dataset.where), view))];
  for (const name of view.within?.split("/") ?? []) {
    const child = chain.at(-1).children.get(name);
    if (child) chain.push(child);
  }
  const focus = chain.pop();
  const above = chain.map((each) => icicleBlock(each, node.clientWidth));
  node.replaceChildren(...above, ...(timeOfNode(focus) ? icicleBranch(focus, node.clientWidth) : []));
}
