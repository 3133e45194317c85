const SVG_TAGS = new Set(["svg", "g", "rect", "path", "text", "title", "circle", "line", "clipPath"]);

/** An element. Children that are text stay text, so no name from a capture is ever parsed as markup. */
export function el(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child != null && child !== false) node.append(child);
  return node;
}

export function wordsOf(text) {
  return (text ?? "").split(" ").filter(Boolean);
}

/** Gives the focus back to the control that was replaced while it had it. */
export function refocus(within, name) {
  [...within.querySelectorAll("[data-focus]")]
    .find((each) => each.dataset.focus === name)
    ?.focus({ preventScroll: true });
}

/** `text` may be a list of pieces. */
export function download(name, text, type) {
  const url = URL.createObjectURL(new Blob([text].flat(), { type }));
  el("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 1000);
}
