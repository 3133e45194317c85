import { download, el } from "./dom.js";
import { say } from "./language.js";

function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  // A leading apostrophe keeps a spreadsheet from running the text as a formula.
  const inert = /^\s*[=+\-@]|^[\t\r]/.test(value) ? `'${value}` : value;
  return `"${inert.replaceAll('"', '""')}"`;
}

export function csvButton(title, names, getRows) {
  const save = () => {
    const lines = [names, ...getRows().map((row) => names.map((name) => row[name]))];
    const text = lines.map((line) => `${line.map(csvCell).join(",")}\r\n`).join("");
    download(`${title.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-")}.csv`, `\ufeff${text}`, "text/csv");
  };
  return el(
    "button",
    { type: "button", onclick: save, "aria-label": say("Download {title} as CSV", { title }) },
    "CSV",
  );
}
