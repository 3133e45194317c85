import { el } from "./dom.js";
import { say } from "./language.js";

/** The rank grid: a block per data-parallel replica, wrapped to the width at hand. */

const BAND_HEIGHT = 17;
const LABEL_WIDTH = 7;
/** Fullest first. A grid uses the first that fits all its cells. */
const CELL_LABELS = [
  ({ rank, ranks }) => ranks ?? `${rank}`,
  ({ rank, ranks }) => (ranks ? `${rank}…` : `${rank}`),
];

function gridGeometry(about, count, available, largest) {
  const columns = count / about.stages;
  const left = about.stages > 1 ? 40 : 0;
  const gap = about.block > 1 || about.stages > 1 ? 12 : 4;
  const roomy = count <= 16 ? 72 : count <= 128 ? 66 : count <= 512 ? 34 : count <= 2048 ? 22 : 11;
  const smallest = Math.min(roomy, count <= 512 ? 30 : 11);
  const width = Math.max(
    smallest,
    Math.min(roomy, count > 16 ? largest : roomy, Math.floor((available - left) / about.block)),
  );
  const height = Math.min(44, Math.round(width * 0.75));
  const blockWidth = about.block * width + gap;
  const fitting = Math.max(1, Math.floor((available - left + gap) / blockWidth));
  const lines = Math.ceil(columns / about.block / fitting);
  const perLine = Math.ceil(columns / about.block / lines);
  const labelled = (band) => width >= 30 || band.axis === "DP" || (band.axis !== "TP" && blockWidth >= 40);
  const bands = about.bands.filter(labelled);
  const top = bands.length * BAND_HEIGHT + 2;
  const lineHeight = top + about.stages * height + gap + 4;
  return {
    bands,
    blockWidth,
    width,
    height,
    lines,
    lineHeight,
    top,
    totalWidth: left + perLine * blockWidth,
    lineOf: (x) => Math.floor(x / about.block / perLine),
    leftOf: (x) => left + (Math.floor(x / about.block) % perLine) * blockWidth + (x % about.block) * width,
  };
}

function bandLabels(about, geometry) {
  const labels = [];
  geometry.bands.forEach(({ axis, values }, level) => {
    // Where the replicas' labels would touch, only every few are written.
    const widest = `${axis}${values.at(-1)}`.length * (LABEL_WIDTH + 1);
    const stride = axis === "DP" ? Math.ceil(widest / geometry.blockWidth) : 1;
    for (let first = 0, last = 0; first < values.length; first = last = last + 1) {
      while (values[last + 1] === values[first] && (last + 1) % about.block !== 0) last++;
      if (values[first] % stride) continue;
      const x = geometry.leftOf(first) + 1;
      const y = geometry.lineOf(first) * geometry.lineHeight + (level + 1) * BAND_HEIGHT;
      const span = (last - first + 1) * geometry.width - 2;
      const full = `${axis}${values[first]}`;
      const text = axis === "DP" || full.length * LABEL_WIDTH <= span + 6 ? full : values[first];
      labels.push(el("text", { x: x + span / 2, y: y - 4, class: `band level-${level}` }, text));
      if (last > first) labels.push(el("line", { x1: x, x2: x + span, y1: y - 1, y2: y - 1, class: "span" }));
    }
  });
  const every = Math.ceil(13 / geometry.height);
  for (let line = 0; about.stages > 1 && line < geometry.lines; line++) {
    for (let stage = 0; stage < about.stages; stage += every) {
      const y = line * geometry.lineHeight + geometry.top + (stage + 0.5) * geometry.height;
      labels.push(el("text", { x: 34, y, class: "stage" }, `PP${stage}`));
    }
  }
  return labels;
}

/** A curve through the members of a group. Each type bends by its own amount, so that none hides another. */
function connectionPath(centres, bend) {
  const curves = centres.slice(1).map(([x, y], index) => {
    const [fromX, fromY] = centres[index];
    const length = Math.hypot(x - fromX, y - fromY);
    const lift = Math.min(Math.abs(bend) * (10 + length * 0.12), 70) * Math.sign(bend);
    const control = [
      (x + fromX) / 2 + ((y - fromY) / length) * lift,
      (y + fromY) / 2 - ((x - fromX) / length) * lift,
    ];
    return `Q${control} ${x},${y}`;
  });
  return `M${centres[0]}${curves.join("")}`;
}

/** The ranks of a cell, and its place in the layout if that is known. */
export function cellName({ name, ranks, rank }) {
  if (ranks) return say("{name}: ranks {ranks}", { name, ranks });
  // "all" names the one element of a job with no parallelism.
  return name && name !== "all" ? say("Rank {rank} ({name})", { rank, name }) : say("Rank {rank}", { rank });
}

function withGap(cell, gap) {
  if (gap === "missing") return say("{cell} (missing)", { cell });
  return gap === "partial" ? say("{cell} (partial)", { cell }) : cell;
}

/** A grid's colours, given as its cells' classes, from the lowest value to the highest. */
export function rampLegend(classes, low, high) {
  const swatches = classes.map((name) => el("i", { class: name }));
  return [el("span", {}, low), el("span", { class: "ramp" }, swatches), el("span", {}, high)];
}

/**
 * `styleOf(index)` gives a cell's classes and tooltip. A connection is `{type, members, onPick}`.
 * Arrow keys move the picked cell.
 */
export function drawGrid(
  node,
  { about, elements, styleOf, picked, connections = [], onPick, largest = Infinity },
) {
  const geometry = gridGeometry(about, elements.length, node.clientWidth - 4, largest);
  const { width, height } = geometry;
  const corner = ({ x, y }) => [
    geometry.leftOf(x),
    geometry.lineOf(x) * geometry.lineHeight + geometry.top + y * height,
  ];
  const anchor = (index) =>
    corner(elements[index]).map((edge, axis) => edge + (axis ? height * 0.8 : width / 2));

  const labelOf = CELL_LABELS.find((label) =>
    elements.every((element) => label(element).length * LABEL_WIDTH <= width),
  );
  const cells = elements.map((element, index) => {
    const [x, y] = corner(element);
    const { classes, tooltip } = styleOf(index);
    const box = el("rect", {
      x: x + 1,
      y: y + 1,
      width: width - 2,
      height: height - 2,
      rx: Math.min(4, width / 6),
    });
    const text = labelOf && el("text", { x: x + width / 2, y: y + height * 0.46 }, labelOf(element));
    const attributes = {
      class: ["cell", classes, element.gap, element.culprit != null && "named", index === picked && "current"]
        .filter(Boolean)
        .join(" "),
      "data-index": index,
      "data-rank": element.rank,
    };
    return el("g", attributes, el("title", {}, withGap(tooltip, element.gap)), box, text);
  });
  const drawn = connections.map(({ type, members, onPick: onclick }, order) => {
    const centres = members.map(anchor);
    const d = connectionPath(centres, (1 + Math.floor(order / 2) * 0.8) * (order % 2 ? 1 : -1));
    const dots = centres.map(([cx, cy]) => el("circle", { cx, cy, r: Math.min(3.5, width / 5) }));
    const attributes = { class: `connection type-${type}`, "data-type": type, onclick };
    return el(
      "g",
      attributes,
      el("title", {}, say("{type} group", { type })),
      el("path", { d, class: "halo", "clip-path": "url(#clear-of-labels)" }),
      el("path", { d, "clip-path": "url(#clear-of-labels)" }),
      dots,
    );
  });

  const labelBoxes = (labelOf && connections.length ? elements : []).map((element) => {
    const [x, y] = corner(element);
    const wide = labelOf(element).length * LABEL_WIDTH + 6;
    return `M${x + (width - wide) / 2},${y + height * 0.46 - 7}h${wide}v14h${-wide}z`;
  });
  const outside = el("path", { d: `M-99,-99H1e6V1e6H-99z${labelBoxes.join("")}`, "clip-rule": "evenodd" });
  if (drawn.length) drawn.push(el("clipPath", { id: "clear-of-labels" }, outside));

  const onclick = (event) => {
    const cell = event.target.closest(".cell");
    if (cell) onPick(Number(cell.dataset.index));
  };
  const onkeydown = (event) => {
    const move = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!move) return;
    event.preventDefault();
    const from = elements[picked];
    const next = from
      ? elements.findIndex(({ x, y }) => x === from.x + move[0] && y === from.y + move[1])
      : 0;
    if (next >= 0) onPick(next);
  };
  const size = { width: geometry.totalWidth, height: geometry.lines * geometry.lineHeight + 8 };
  const access = {
    tabindex: 0,
    role: "application",
    "aria-label": say("Rank grid. Arrow keys pick a cell."),
    "data-focus": "grid",
  };
  node.replaceChildren(
    el("svg", { ...size, ...access, onclick, onkeydown }, bandLabels(about, geometry), cells, drawn),
  );
  const current = (node.querySelector(".current") ?? node.querySelector(".named"))?.getBBox();
  if (current && (current.y < node.scrollTop || current.y + height > node.scrollTop + node.clientHeight)) {
    node.scrollTop = current.y - node.clientHeight / 2;
  }
}
