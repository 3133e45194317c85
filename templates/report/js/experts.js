import { download, el } from "./dom.js";
import { say, sayPlural } from "./language.js";

const EXPERT_MAP = { left: 44, bottom: 38, missing: 36, height: 420 };
const EXPERT_AXES = {
  slot: () => say("Rank, and its slots"),
  rank: () => say("Rank"),
  expert: () => say("Logical expert"),
};
const EXPERT_AMOUNTS = {
  copies: (count) => sayPlural("{count} replica", "{count} replicas", count),
  tokens: (count) => sayPlural("{count} token", "{count} tokens", count),
  µs: (time) => `${time.toLocaleString("en")} µs`,
};

export function drawPlacement(node, payload, view) {
  const engines = { [`${view.load}.json`]: "MindIE, vLLM-Ascend", [`${view.load}.sglang.json`]: "SGLang" };
  const buttons = Object.keys(engines)
    .filter((name) => payload.extra.files[name])
    .map((name) => {
      const onclick = () => download(name, payload.extra.files[name], "application/json");
      return el(
        "button",
        { type: "button", onclick },
        say("Download {file} ({engines})", { file: name, engines: engines[name] }),
      );
    });
  node.replaceChildren(...buttons.flatMap((button) => [button, " "]));
}

/** A cell's value against its layer's mean, or the value itself in a map without means. */
function expertHeat(map, layer, value) {
  return map.means ? value / (map.means[layer] || 1) : value;
}

function describeExpertCell(map, by, layer, column) {
  const value = map.values[layer]?.[column];
  if (value === undefined) return "";
  const unfolded = column * map.fold + (map.offsets?.[layer][column] ?? 0);
  const member = map.members[Math.floor(unfolded / map.width)];
  const expert = by === "expert" ? member : map.experts?.[layer][column];
  const place = [
    say("Layer {layer}", { layer }),
    by !== "expert" && say("rank {rank}", { rank: member }),
    by === "slot" && say("slot {slot}", { slot: unfolded % map.width }),
    expert != null && say("expert {expert}", { expert }),
  ]
    .filter(Boolean)
    .join(" · ");
  if (value === null) return say("{place}: dense, or not recorded", { place });
  const amount = EXPERT_AMOUNTS[map.unit](value);
  if (!map.means) return say("{place}: {amount}", { place, amount });
  const ratio = expertHeat(map, layer, value).toFixed(2);
  return say("{place}: {amount}, {ratio}× the mean", { place, amount, ratio });
}

/** One path for each level of heat, the hottest last and at least a pixel wide, so that it stays in sight. */
function expertCells(map, cellWidth, cellHeight) {
  const paths = Array(map.steps.length + 1).fill("");
  const width = Math.max(1, cellWidth).toFixed(2);
  let hottest = { heat: -1 };
  map.values.forEach((row, layer) => {
    row.forEach((value, column) => {
      if (value === null) return;
      const heat = expertHeat(map, layer, value);
      if (heat > hottest.heat) hottest = { heat, layer, column };
      const corner = `${(column * cellWidth).toFixed(2)} ${layer * cellHeight}`;
      paths[map.steps.filter((step) => heat >= step).length] +=
        `M${corner}h${width}v${cellHeight}h-${width}z`;
    });
  });
  return { hottest, paths: paths.map((d, level) => el("path", { d, fill: `var(--heat-${level})` })) };
}

function expertAxes(map, by, width, cellHeight) {
  const height = map.values.length * cellHeight;
  const label = (x, y, anchor, text, transform) =>
    el("text", { x, y, "text-anchor": anchor, transform }, text);
  const every = (size, room) => 2 ** Math.max(0, Math.ceil(Math.log2(room / size)));
  const memberWidth = (width / map.values[0].length / map.fold) * map.width;
  const layers = map.values.map(
    (_, layer) => !(layer % every(cellHeight, 18)) && label(-6, (layer + 0.5) * cellHeight + 4, "end", layer),
  );
  const members = map.members.map(
    (member, index) =>
      !(index % every(memberWidth, 36)) && label((index + 0.5) * memberWidth, height + 15, "middle", member),
  );
  const titles = [
    label(width / 2, height + 33, "middle", EXPERT_AXES[by]()),
    label(-height / 2, -32, "middle", say("Layer"), "rotate(-90)"),
  ];
  if (map.missing) {
    const across = width + EXPERT_MAP.missing / 2 + 6;
    titles.push(label(-height / 2, across, "middle", say("Missing ranks"), "rotate(-90)"));
  }
  return [...layers, ...members, ...titles];
}

function expertKey(map) {
  const entry = (fill, text) =>
    el("span", {}, el("i", { class: "swatch", style: `background: ${fill}` }), text);
  const levels = map.means
    ? [`< ${map.steps[0]}×`, ...map.steps.map((step) => `≥ ${step}×`)]
    : [
        EXPERT_AMOUNTS.copies(1),
        ...map.steps.map((step) => `${step === map.steps.at(-1) ? "≥ " : ""}${step}`),
      ];
  return el(
    "p",
    { class: "note expert-key" },
    levels.map((text, level) => entry(`var(--heat-${level})`, text)),
    entry("var(--absent)", say("dense, or not recorded")),
    map.missing && el("span", {}, say("Missing: {ranks}.", { ranks: map.missing })),
    map.fold > 1 && el("span", {}, say("Each column shows the hottest of {count}.", { count: map.fold })),
  );
}

export function drawExpertMap(node, payload, view) {
  const map = payload.extra.maps[view.load][view.by];
  if (!map) return node.replaceChildren();
  const { left, bottom } = EXPERT_MAP;
  const width = node.clientWidth - left - (map.missing ? EXPERT_MAP.missing : 8);
  const cellWidth = width / map.values[0].length;
  const cellHeight = Math.min(20, Math.max(4, Math.round(EXPERT_MAP.height / map.values.length)));
  const height = cellHeight * map.values.length;
  const { hottest, paths } = expertCells(map, cellWidth, cellHeight);
  const summary = say("Hottest: {cell}", {
    cell: describeExpertCell(map, view.by, hottest.layer, hottest.column),
  });
  const readout = el("p", { class: "expert-readout" }, summary);
  const point = ({ clientX, clientY }) => {
    const box = plot.getBoundingClientRect();
    const layer = Math.floor((clientY - box.top) / cellHeight);
    const column = Math.floor((clientX - box.left - left) / cellWidth);
    readout.textContent = describeExpertCell(map, view.by, layer, column) || summary;
  };
  const plot = el(
    "svg",
    {
      width: node.clientWidth,
      height: height + bottom,
      role: "img",
      "aria-label": summary,
      style: `background-position: ${left}px 0; background-size: calc(100% - ${left + (map.missing ? 0 : 8)}px) ${height}px`,
      onpointermove: point,
      onpointerdown: point,
      onpointerleave: () => readout.replaceChildren(summary),
    },
    el("g", { transform: `translate(${left})` }, paths, expertAxes(map, view.by, width, cellHeight)),
  );
  node.replaceChildren(plot, readout, expertKey(map));
}
