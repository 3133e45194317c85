import { parseFragment } from "./state.js";

/** The report is written once for each language. Those that are not on show wait in a template. */
const PHRASES = JSON.parse(document.getElementById("phrases").textContent);

const BUILT_LANGUAGE = document.documentElement.lang;

export function shownLanguage() {
  return document.documentElement.lang;
}

function wantedLanguage() {
  const asked = [parseFragment(location.hash).keys.lang, ...navigator.languages];
  return asked.map((each) => each?.toLowerCase().split("-")[0]).find((each) => Object.hasOwn(PHRASES, each));
}

/** Puts the language of the link, or else of the browser, on show. Says whether that changed the page. */
export function showWantedLanguage() {
  const wanted = wantedLanguage() ?? BUILT_LANGUAGE;
  if (wanted === shownLanguage()) return false;
  const report = document.getElementById("report");
  const templateOf = (language) => document.querySelector(`template[lang=${language}]`);
  templateOf(shownLanguage()).content.replaceChildren(...report.childNodes);
  report.replaceChildren(templateOf(wanted).content);
  document.documentElement.lang = wanted;
  return true;
}

/** A whole sentence or label, as in `say("Rank {rank}", { rank })`. The template must be a plain literal. */
export function say(template, values = {}) {
  return filled(PHRASES[shownLanguage()][template] ?? template, values);
}

/** The form that fits the count, which the templates may show as `{count}`. */
export function sayPlural(one, many, count, values = {}) {
  return say(count === 1 ? one : many, { count: count.toLocaleString("en"), ...values });
}

function filled(template, values) {
  return template.replace(/\{(\w+)\}/g, (_, name) => values[name]);
}
