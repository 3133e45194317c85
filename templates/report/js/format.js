const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const PLAIN_NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 2, useGrouping: false });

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

export const FORMATTERS = {
  duration: orMissing(scaled(1000, ["µs", "ms", "s"])),
  size: orMissing(scaled(1024, ["B", "KiB", "MiB", "GiB", "TiB"])),
  percent: orMissing((value) => `${PLAIN_NUMBER.format((value * 100).toFixed(1))}%`),
  rate: orMissing((value) => `${THREE_DIGITS.format(value)}\u00a0GB/s`),
};

const FORMAT_BY_ENDING = { _us: "duration", bytes: "size", _share: "percent", _gb_per_s: "rate" };

/** A value as text. Its column's name ends in its unit. */
export function formatValue(column, value) {
  const ending = Object.keys(FORMAT_BY_ENDING).find((each) => column.endsWith(each));
  if (ending) return FORMATTERS[FORMAT_BY_ENDING[ending]](value);
  return typeof value === "number" ? PLAIN_NUMBER.format(value) : String(value ?? "–");
}
