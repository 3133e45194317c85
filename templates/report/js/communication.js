import { embedChart } from "./chart.js";
import { payloadOf, selectRows } from "./data.js";
import { el } from "./dom.js";
import { FORMATTERS } from "./format.js";
import { say } from "./language.js";

const WHOLE_JOB = "job";
const MATRIX = { cell: 44, side: 620, margin: 70, narrowest: 300 };

function rowsOfStep(payload, name, view) {
  return payload.data[name] ? selectRows(payload.data[name], ["step"], view) : [];
}

/** Settles the role and group that the widgets below show: the one named, else the rank's, else the costliest. */
export function settleGroup(node, payload, view) {
  const groups = rowsOfStep(payload, "groups", view);
  const ofRank = rowsOfStep(payload, "members", view).filter((row) => String(row.rank) === view.rank);
  const own = groups.filter(({ group }) => ofRank.some((row) => row.group === group));
  const asked = view.role;
  const roles = [asked, payload.extra.alias[asked]];
  const roleAmong = (rows) => roles.find((role) => rows.some((row) => row.role === role));
  view.role = roleAmong(own) ?? roleAmong(groups);

  const inRole = (row) => !view.role || row.role === view.role;
  const offered = groups.filter(inRole);
  const chosen = offered.find((row) => row.group === view.group) ?? own.find(inRole) ?? offered[0];
  view.group = chosen?.group;
  node
    .closest(".page")
    .querySelectorAll(".group-name")
    .forEach((name) => {
      name.textContent = chosen?.title ?? say("no group");
    });

  const role = offered[0]?.role_name;
  const lacksRank = view.role && /^\d+$/.test(view.rank) && !own.some(inRole);
  const lack =
    asked && !view.role
      ? say("No {role} group communicates here.", { role: asked })
      : lacksRank && say("This page holds no {role} group of rank {rank}.", { role, rank: view.rank });
  const parts = [
    asked &&
      el(
        "button",
        { type: "button", "data-clear": "role" },
        view.role ? say("Only {role} ✕", { role }) : say("Show all roles"),
      ),
    lack && el("span", { class: "alert" }, ` ${lack}`),
  ];
  node.replaceChildren(...parts.filter(Boolean));
}

/** With its kind and size, as a GPU runs many collectives under one kernel's name. */
export function nameCollective({ name, kind, bytes }) {
  const facts = [kind, bytes != null && FORMATTERS.size(bytes)].filter(Boolean).join(", ");
  return facts ? `${name} (${facts})` : name;
}

/** Settles the collective to line up, and writes its name and its link to the timeline. */
export async function settleCollective(node, payload, view) {
  const offered = selectRows(payload.data.collectives, ["step", "role"], view);
  const chosen = offered.find((row) => String(row.collective) === view.collective) ?? offered[0];
  view.collective = String(chosen?.collective);
  node.parentNode.querySelector("figure").hidden = !chosen;
  const timeline = chosen?.collective >= 0 && document.getElementById("timeline");
  const held = timeline && (await payloadOf(timeline)).data.collectives?.collective;
  const isOnTimeline = Boolean(held) && held.includes(chosen.collective);
  const href = `#timeline?collective=${view.collective}&step=${chosen?.in_step}&lanes=members&show=selection`;
  node.replaceChildren(
    el(
      "span",
      {},
      el("code", {}, chosen ? nameCollective(chosen) : ""),
      " ",
      isOnTimeline && el("a", { href, class: "onward" }, say("See it on the timeline")),
    ),
  );
}

export async function drawMatrix(node, payload, view) {
  const scope = view.links === WHOLE_JOB ? WHOLE_JOB : view.group;
  const rows = rowsOfStep(payload, "cells", view).filter((row) => row.scope === scope);
  const [chart, note] = node.children;
  chart.hidden = !rows.length;
  note.hidden = rows.length > 0;
  if (!rows.length) return;
  const [columns, lines] = ["dst", "src"].map((end) => new Set(rows.map((row) => row[end])).size);
  const room = Math.min(MATRIX.side, node.clientWidth - MATRIX.margin);
  const cell = Math.min(MATRIX.cell, room / Math.max(columns, lines));
  chart.style.maxWidth = `${Math.max(columns * cell + MATRIX.margin, MATRIX.narrowest)}px`;
  await embedChart(chart, { ...payload.charts[`matrix ${view.measure}`], height: lines * cell }, rows);
}
