const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const PLAIN_NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 2, useGrouping: false });
const COUNT = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

function scaled(base, names) {
  return (value) => {
    if (value === 0) return "0";
    const power = Math.max(
      0,
      names.findLastIndex((_, index) => Math.abs(value) >= 0.9995 * base ** index),
    );
    return `${THREE_DIGITS.format(value / base ** power)}\u00a0${names[power]}`;
  };
}

function orMissing(format) {
  return (value) => (value == null || !Number.isFinite(Number(value)) ? "–" : format(Number(value)));
}

const inTimeUnits = scaled(1000, ["µs", "ms", "s"]);

export const FORMATTERS = {
  change: orMissing((value) => (value > 0 ? "+" : "") + inTimeUnits(value)),
  duration: orMissing(inTimeUnits),
  count: orMissing((value) => (value < 1 ? THREE_DIGITS : COUNT).format(value)),
  instant: (value) => (value ? `${value.slice(0, 19)} UTC` : "–"),
  size: orMissing(scaled(1024, ["B", "KiB", "MiB", "GiB", "TiB"])),
  percent: orMissing((value) => `${PLAIN_NUMBER.format((value * 100).toFixed(1))}%`),
  rate: orMissing((value) => `${THREE_DIGITS.format(value)}\u00a0GB/s`),
  plain: (value) => (typeof value === "number" ? PLAIN_NUMBER.format(value) : String(value ?? "–")),
};

const FORMAT_BY_ENDING = {
  change_us: "change",
  _us: "duration",
  bytes: "size",
  _share: "percent",
  _gb_per_s: "rate",
  count: "count",
  _at: "instant",
};

/** A value as text. Its column's name ends in its unit. */
export function formatValue(column, value) {
  const ending = Object.keys(FORMAT_BY_ENDING).find((each) => column.endsWith(each));
  return FORMATTERS[FORMAT_BY_ENDING[ending] ?? "plain"](value);
}
