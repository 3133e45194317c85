/** Draws a track's events. The work grows with the pixels, and not with the events. */

import { el } from "./dom.js";
import { labelOf } from "./tiles.js";
import { placeAt } from "./timeline-layout.js";

const THIN_PIXELS = 2;
const NAMED_PIXELS = 22;
const FAINTEST = 0.5;
const DIMMED = 0.22;
const SHADES = 4;
const LETTER_WIDTH = 6;

/** The theme's colours as numbers, which a canvas needs. */
export class Palette {
  #known = new Map();
  #forms = new Map();

  constructor(probe, names) {
    Object.assign(this, { probe, names, font: `11px ${getComputedStyle(probe).fontFamily}` });
  }

  rgb(colour) {
    if (!this.#known.has(colour)) {
      this.probe.style.color = colour;
      this.#known.set(
        colour,
        getComputedStyle(this.probe)
          .color.match(/[\d.]+/g)
          .slice(0, 3)
          .map(Number),
      );
    }
    return this.#known.get(colour);
  }

  /** For each of a tile's forms: its colour, as numbers and as text, and that of its label. */
  of(tile) {
    if (!this.#forms.has(tile)) {
      const styles = tile.forms.map((form) => this.#style(form));
      this.#forms.set(tile, styles);
    }
    return this.#forms.get(tile);
  }

  #style(form) {
    // Operators are of one hue, and a shade that depends on the name tells neighbours apart.
    const shade = form.kind === "op" && !form.category ? nameHash(form.name) % SHADES : 0;
    const surface = this.rgb("var(--surface)");
    const rgb = this.rgb(this.#colour(form)).map((value, at) =>
      Math.round(value + (surface[at] - value) * 0.16 * shade),
    );
    const isLight =
      0.2126 * rgb[0] ** 2.2 + 0.7152 * rgb[1] ** 2.2 + 0.0722 * rgb[2] ** 2.2 > 0.18 * 255 ** 2.2;
    return { rgb, fill: `rgb(${rgb})`, ink: isLight ? "#000" : "#fff" };
  }

  #colour({ kind, category }) {
    const { families, causes, host_events } = this.names;
    const entry = (table, key, otherwise) => table[Object.hasOwn(table, key) ? key : otherwise][1];
    if (kind === "kernel") return category ? entry(families, category, "other") : "var(--computing)";
    if (kind === "communication") return "var(--communication)";
    if (kind === "copy") return "var(--cause-copy)";
    return Object.hasOwn(causes, category) ? `var(--cause-${category})` : entry(host_events, kind, "frame");
  }
}

function nameHash(name) {
  return [...name.slice(-24)].reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 9973, 0);
}

export function trackCanvas(track, scale, label) {
  const place = `left: ${scale.left}px; top: ${track.top}px; width: ${scale.columns}px; height: ${track.height}px`;
  const [width, height] = [scale.columns, track.height].map((size) => Math.round(size * devicePixelRatio));
  return el("canvas", { width, height, style: place, role: "img", "aria-label": label });
}

/** Calls `wide` for each event of the row that is in view, and `thin` once for each pixel that holds narrower ones. */
function eachMark(tile, row, { shown, columns }, wide, thin) {
  const { events, busy } = row;
  const perPixel = shown.width / columns;
  let place = placeAt(tile, row, shown.from);
  while (place < events.length && tile.start[events[place]] <= shown.to) {
    const event = events[place];
    const left = Math.max((tile.start[event] - shown.from) / perPixel, 0);
    const right = Math.min((tile.end[event] - shown.from) / perPixel, columns);
    if (right - left >= THIN_PIXELS) {
      wide(event, left, right - left);
      place++;
      continue;
    }
    const [first, last] = [Math.min(Math.floor(left), columns - 1), Math.min(Math.floor(right), columns - 1)];
    const next = placeAt(tile, row, shown.from + (last + 1) * perPixel, place + 1);
    const share = (busy[next] - busy[place]) / perPixel / (last - first + 1);
    for (let column = first; column <= last; column++) thin(event, column, share);
    place = next;
  }
}

function drawBox(context, { fill, ink }, label, [x, y, width, height]) {
  context.fillStyle = fill;
  context.fillRect(x, y, width > 3 ? width - 1 : width, height);
  if (width < NAMED_PIXELS) return;
  const room = Math.floor((width - 6) / LETTER_WIDTH);
  const text = label.length > room ? shortened(label.replace(/^\w+::/, ""), room) : label;
  context.fillStyle = ink;
  context.fillText(text, x + 3, y + height / 2 + 0.5, width - 6);
}

function shortened(text, room) {
  return text.length > room ? `${text.slice(0, room - 1)}…` : text;
}

/** Thin events are gathered in an image with a line for each row, which is then stretched. */
const strips = new OffscreenCanvas(1, 1);

function drawRows(context, tile, rows, rowHeight, scale, styles) {
  const image = new ImageData(scale.columns, rows.length);
  const { data } = image;
  rows.forEach((row, depth) => {
    const wide = (event, x, width) => {
      const form = tile.form[event];
      drawBox(context, styles[form], labelOf(tile.forms[form]), [x, depth * rowHeight, width, rowHeight - 1]);
    };
    const thin = (event, column, share) => {
      const [at, { rgb }] = [4 * (depth * scale.columns + column), styles[tile.form[event]]];
      for (let part = 0; part < 3; part++) data[at + part] = rgb[part];
      data[at + 3] = Math.max(data[at + 3] + 255 * share, 255 * FAINTEST);
    };
    eachMark(tile, row, scale, wide, thin);
  });
  Object.assign(strips, { width: image.width, height: image.height });
  strips.getContext("2d").putImageData(image, 0, 0);
  for (let depth = 0; depth < rows.length; depth++) {
    context.drawImage(strips, 0, depth, image.width, 1, 0, depth * rowHeight, image.width, rowHeight - 1);
  }
}

/** A match is drawn at full strength and underlined, however thin it is. */
function drawMatches(context, tile, rows, rowHeight, scale, palette) {
  const [styles, alert] = [palette.of(tile), `rgb(${palette.rgb("var(--alert)")})`];
  rows.forEach((row, depth) => {
    const mark = (event, x, width, isThin) => {
      const [form, y] = [tile.form[event], depth * rowHeight];
      if (!isThin) drawBox(context, styles[form], labelOf(tile.forms[form]), [x, y, width, rowHeight - 1]);
      context.fillStyle = alert;
      if (isThin) context.fillRect(x, y, width, rowHeight - 1);
      else context.fillRect(x, y + rowHeight - 3, width, 2);
    };
    eachMark(tile, row, scale, mark, (event, column) => mark(event, column, 1.5, true));
  });
}

/** `matches` holds the rows with the events that a search found alone, if there is a search. */
export function paintTrack(canvas, tile, { rows, rowHeight }, matches, scale, palette) {
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { font: palette.font, textBaseline: "middle", imageSmoothingEnabled: false });
  drawRows(context, tile, rows, rowHeight, scale, palette.of(tile));
  if (!matches) return;
  context.fillStyle = `rgb(${palette.rgb("var(--surface)").join(" ")} / ${1 - DIMMED})`;
  context.fillRect(0, 0, scale.columns, rows.length * rowHeight);
  drawMatches(context, tile, matches, rowHeight, scale, palette);
}
