import { createPropertyList } from "../dom.js";
import { formatCount, formatInteger, formatShape } from "../format.js";

const SYMBOL_NAMES = { ",": "comma", ";": "semicolon", "\t": "tab", " ": "spaces", ".": "point" };
const MAX_NAMES = 8;

/** Whether the samples of `dataset`, which may be null, are images. */
export const hasImages = (dataset) => dataset?.sample_shape?.length > 1;

function formatContents(dataset) {
  const { n_samples, sample_shape } = dataset;
  return hasImages(dataset)
    ? `${formatCount(n_samples, "image")} of ${formatShape(sample_shape)}`
    : `${formatCount(n_samples, "sample")} of ${formatCount(sample_shape[0], "feature")}`;
}

/** List the format, columns and options that the reader detected in the source file. */
export function createReadReport(dataset) {
  const { reading } = dataset;
  const classes =
    reading.n_classes && `${formatInteger(reading.n_classes)} classes, for scoring only`;
  const excludedColumns = reading.set_aside.map(
    ({ name, reason }) => `${name} (${reason.replace("_", " ")})`,
  );
  const formats = [
    reading.format,
    reading.compression,
    reading.encoding,
    reading.sparse && "sparse",
  ];
  return createPropertyList([
    ["Format", formats.filter(Boolean).join(", ")],
    ["Samples", formatContents(dataset)],
    ["Array or sheet", reading.key],
    ["Layout", reading.transposed && "samples along the last axis"],
    ["Image order", reading.image_order],
    ["Separator", SYMBOL_NAMES[reading.separator] ?? reading.separator],
    ["Decimal mark", SYMBOL_NAMES[reading.decimal]],
    ["Header row", reading.header !== null && (reading.header ? "yes" : "no")],
    ["Rows skipped", reading.skipped_rows || null],
    ["Features", formatNames(reading.columns, reading.n_columns)],
    ["Ids", reading.id_column],
    ["Known labels", [reading.label_column, classes].filter(Boolean).join(": ") || "none"],
    ["Set aside", formatNames(excludedColumns, reading.n_set_aside)],
    ["Missing values", reading.n_missing > 0 && formatInteger(reading.n_missing)],
    ["Gaps filled", reading.n_filled > 0 && formatInteger(reading.n_filled)],
  ]);
}

function formatNames(names, totalCount) {
  const suffix = totalCount > MAX_NAMES ? ` and ${formatInteger(totalCount - MAX_NAMES)} more` : "";
  return names.length > 0 && names.slice(0, MAX_NAMES).join(", ") + suffix;
}
