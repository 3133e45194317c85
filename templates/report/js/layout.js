import { embedChart } from "./chart.js";
import { selectRows } from "./data.js";
import { el } from "./dom.js";
import { formatValue } from "./format.js";
import { cellName, drawGrid, rampLegend } from "./grid.js";
import { say } from "./language.js";
import { setKeys } from "./state.js";

/** The other types are unions of these, and are drawn only when chosen. */
const BASIC_TYPES = ["tp", "cp", "dp", "pp", "exp"];
const MOST_MEMBER_BARS = 256;
/** The colours span at least this fraction of the lowest value, so that noise does not look like a fault. */
const SMALLEST_RANGE = 0.1;
const HEAT_CLASSES = Array.from({ length: 7 }, (_, level) => `heat-${level}`);

function heatClass(value, low, high) {
  const level = high > low ? Math.floor(((value - low) / (high - low)) * HEAT_CLASSES.length) : 0;
  return HEAT_CLASSES[level] ?? HEAT_CLASSES.at(-1);
}

function groupsOf(elements, about, picked) {
  if (picked === undefined) return [];
  return Object.entries(about.types)
    .filter(([type]) => elements[picked][`group_${type}`] >= 0)
    .map(([type, meaning]) => {
      const column = `group_${type}`;
      const members = elements.flatMap((element, index) =>
        element[column] === elements[picked][column] ? index : [],
      );
      return { type, meaning, members, onPick: () => setKeys({ group: type }) };
    });
}

function describeCell(element, values, about, metric) {
  if (!metric) return cellName(element);
  const value = values?.[metric.column];
  const figure = {
    label: metric.label,
    value: value == null ? say("no data") : formatValue(metric.column, value),
    present: values?.present,
    members: about.members,
  };
  const line =
    figure.present < figure.members
      ? say("{label}: {value} ({present} of {members} ranks have data)", figure)
      : say("{label}: {value}", figure);
  return `${cellName(element)}\n${line}`;
}

function groupButtons(groups, chosen, elements, about) {
  return groups.map(({ type, meaning, members }) => {
    const names = members.slice(0, 8).map((index) => elements[index][about.members > 1 ? "name" : "rank"]);
    const listed = names.join(", ") + (members.length > 8 ? `, … (${members.length})` : "");
    const attributes = {
      type: "button",
      class: `group type-${type}`,
      "aria-pressed": type === chosen?.type,
      "data-focus": type,
      onclick: () => setKeys({ group: type === chosen?.type ? null : type }),
    };
    return el("button", attributes, el("b", {}, type), el("span", {}, listed), el("small", {}, meaning));
  });
}

function drawScale(node, metric, low, high) {
  const ends = metric && [low, high].map((value) => formatValue(metric.column, value));
  const ramp = metric ? [el("b", {}, metric.label), ...rampLegend(HEAT_CLASSES, ...ends)] : [];
  const keys = Object.entries({
    named: say("named in a finding"),
    missing: say("missing"),
    partial: say("partial"),
  })
    .filter(([name]) => node.querySelector(`.cell.${name}`))
    .map(([name, text]) => el("span", { class: `key ${name}` }, text));
  node.querySelector(".scale").replaceChildren(...ramp, ...keys);
}

function pickedLine(heading, groups, view) {
  if (!heading) {
    const hint = /^-?\d/.test(view.rank)
      ? say("There is no rank {rank}.", { rank: view.rank })
      : say("Click a cell to see its process groups.");
    return el("p", { class: "note" }, hint);
  }
  const hint =
    groups.length > 0 &&
    el("span", { class: "note" }, " ", say("Click a group to see its ranks side by side."));
  return el("p", {}, el("b", {}, heading.replace("\n", " · ")), hint);
}

function communicationLink(group, view) {
  if (!group || !document.getElementById("communication")) return [];
  const href = `#communication?${new URLSearchParams({ role: group.type, rank: view.rank, members: 1 })}`;
  return [
    el("a", { href, class: "onward" }, say("See this {type} group's communication", { type: group.type })),
  ];
}

async function drawMembers(node, payload, group, cells) {
  const { elements, values, about, metric } = cells;
  let rows = (group?.members ?? [])
    .filter((index) => values.has(index))
    .map((index) => ({
      ...elements[index],
      ...values.get(index),
      name: cellName(elements[index]),
      member: elements[index][about.members > 1 ? "name" : "rank"],
      group_us: values.get(index)[`in_${group.type}_us`],
    }));
  node.hidden = !rows.length;
  if (!rows.length) return;
  node.querySelector(".cut")?.remove();
  if (rows.length > MOST_MEMBER_BARS) {
    rows.sort((a, b) => b[metric.column] - a[metric.column]);
    rows = [...rows.slice(0, MOST_MEMBER_BARS / 2), ...rows.slice(-MOST_MEMBER_BARS / 2)];
    node.append(
      el(
        "p",
        { class: "note cut" },
        say("Showing the {count} members that are highest and lowest in “{label}”.", {
          count: MOST_MEMBER_BARS,
          label: metric.label,
        }),
      ),
    );
  }
  const onPick = (row) => setKeys({ rank: row.rank });
  const waits = node.querySelector(".member-waits");
  waits.parentNode.hidden = rows.every((row) => row.group_us == null);
  await embedChart(
    node.querySelector(".member-bars"),
    payload.charts["computing_us" in rows[0] ? "ranks" : "folded"],
    rows,
    onPick,
  );
  if (!waits.parentNode.hidden) await embedChart(waits, payload.charts.waits, rows, onPick);
}

export async function drawLayout(node, payload, view) {
  const about = payload.extra[view.view];
  const elements = selectRows(payload.data[`elements ${view.view}`]);
  const table = payload.data[`values ${view.view}`];
  const values = new Map((table ? selectRows(table, ["step"], view) : []).map((row) => [row.element, row]));
  const label = node.closest(".page").querySelector('[data-key="metric"]')?.selectedOptions[0]?.text;
  const metric = label && { column: view.metric, label };
  const known = [...values.values()].map((row) => row[view.metric]).filter((value) => value != null);
  const low = Math.min(...known);
  const high = Math.max(...known, low * (1 + SMALLEST_RANGE));

  const picked = /^\d+$/.test(view.rank) ? about.elementOf[view.rank] : undefined;
  const groups = groupsOf(elements, about, picked);
  const chosen = groups.find((group) => group.type === view.group);
  const connections = chosen ? [chosen] : groups.filter((group) => BASIC_TYPES.includes(group.type));
  const connected = new Set(connections.flatMap((group) => group.members));

  const styleOf = (index) => {
    const row = values.get(index);
    const fill = !metric
      ? "heat-1"
      : row?.[view.metric] == null
        ? "missing"
        : heatClass(row[view.metric], low, high);
    const marks = [
      row?.present < about.members && "partial",
      connected.size && !connected.has(index) && "apart",
    ];
    return {
      classes: [fill, ...marks].filter(Boolean).join(" "),
      tooltip: describeCell(elements[index], row, about, metric),
    };
  };
  const onPick = (index) => setKeys({ rank: index === picked ? null : elements[index].rank });
  drawGrid(node.querySelector(".grid"), { about, elements, styleOf, picked, connections, onPick });

  drawScale(node, known.length > 0 && metric, low, high);
  const heading = picked !== undefined && describeCell(elements[picked], values.get(picked), about, metric);
  node
    .querySelector(".picked")
    .replaceChildren(
      pickedLine(heading, groups, view),
      el("div", { class: "groups" }, groupButtons(groups, chosen, elements, about)),
      ...communicationLink(chosen, view),
    );
  await drawMembers(node.querySelector(".members"), payload, chosen, { elements, values, about, metric });
}
