// Text formatting. The locale is fixed to English, the language of the pages.

/** 1234 → "1,234". */
export const formatInteger = (value) => value.toLocaleString("en");

/** (2, "row") → "2 rows". */
export const formatCount = (count, noun) =>
  `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;

/** 0.5 → "50.0%". */
export const formatPercent = (fraction, digits = 1) => `${(100 * fraction).toFixed(digits)}%`;

/** [16, 16] → "16 × 16". */
export const formatShape = (shape) => shape.join(" × ");

/** "image_shape" → "Image shape". */
export const formatIdentifier = (name) =>
  name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

/** The display name of a job or dataset. */
export const formatTitle = (task) => task.name ?? task.filename ?? "Unnamed upload";

/** The random end of a task's id, which tells apart tasks with the same title. */
export const formatShortId = (task) => task.id.slice(-8);

/** A cell of the user's table, without rounding. */
export const formatCell = (value) => String(value ?? "");

/** Apply `format` to a value that a result may lack. */
export const formatOptional = (value, format) => (value == null ? "–" : format(value));

/** { a: 1, b: 2 } → "a=1, b=2". */
export const formatParams = (params) =>
  Object.entries(params)
    .map(([name, value]) => `${name}=${value}`)
    .join(", ");

/** 0.456 → "0.46". */
export const formatScore = (value) => value.toFixed(2);

/** Three significant digits, or exponential notation below 0.001. */
export function formatNumber(value) {
  if (value !== 0 && Math.abs(value) < 1e-3) return value.toExponential(1).replace(".0e", "e");
  return value.toLocaleString("en", { maximumSignificantDigits: 3 });
}

/** 300 → "5 min". */
export function formatDuration(seconds) {
  if (seconds < 1) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return `${(seconds / 3600).toFixed(1)} h`;
}

/** 1500 → "1.5 kB". */
export function formatBytes(byteCount) {
  const exponent = Math.min(4, Math.floor(Math.log10(byteCount || 1) / 3));
  return `${formatNumber(byteCount / 1000 ** exponent)} ${["B", "kB", "MB", "GB", "TB"][exponent]}`;
}

/** An ISO 8601 timestamp as a date and time in the local time zone. */
export const formatTimestamp = (timestamp) =>
  new Date(timestamp).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
