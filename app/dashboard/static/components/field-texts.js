// The dashboard's words for the API's fields. A field without an entry uses its schema's texts.

import { formatIdentifier } from "../format.js";

const defineField = (label, help, choices) => ({ label, help, choices });
const YES_NO = { true: "Yes", false: "No" };

// prettier-ignore
export const FIELD_TEXTS = {
  name: defineField("Name", "Shown in lists, and used in file names."),
  tags: defineField("Tags", "Separate them with commas."),
  url: defineField("Location", "A file or directory, as in s3://bucket/customers.csv or file:///data/images."),
  reference_job_id: defineField("Match an earlier job", "Clusters that it also has keep its numbers and names."),
  webhook_url: defineField("Notify this URL", "It receives a signed request when the job ends."),
  n_clusters: defineField("Number of clusters", "Leave it empty to let the data decide."),
  preset: defineField("Effort", "Training a network takes minutes without a GPU.", {
    auto: "Standard", deep: "Also train a network", paper: "Train as in the paper",
  }),
  outliers: defineField("Unusual samples", "Those that fit no cluster well.", {
    assign: "Put in the nearest cluster", separate: "Set apart as outliers",
  }),
  min_cluster_size: defineField("Smallest cluster"),
  seed: defineField("Random seed"),
  encoder: defineField("Features"),
  route: defineField("Method"),
  n_devices: defineField("Number of devices"),
  max_seconds: defineField("Training time limit"),
  id_column: defineField("Column of sample ids", "A name, a position from 0, or none."),
  label_column: defineField("Column of known classes", "It only scores the result. A name, a position from 0, or none."),
  columns: defineField("Use only these columns", "Names or positions from 0, as in a,b or 2-9."),
  ignore_columns: defineField("Ignore these columns", "Names or positions from 0, as in a,b or 2-9."),
  column_types: defineField("Column types", "As in zip:categorical,notes:text."),
  missing: defineField("Missing values", "What an empty cell does.", {
    auto: "Keep as missing", error: "Reject the file", mean: "Fill with the column's mean",
  }),
  transpose: defineField("Samples are in columns", "As in a table with genes in rows.", YES_NO),
  header: defineField("First row has column names", "", YES_NO),
  decimal: defineField("Decimal mark", "", { ".": "Point (1.5)", ",": "Comma (1,5)" }),
  date_order: defineField("Date order", "For a date such as 01/02/2024.", {
    dmy: "Day first", mdy: "Month first",
  }),
  encoding: defineField("Text encoding", "Such as shift_jis, gbk or cp1251."),
  key: defineField("Array or sheet"),
  image_shape: defineField("Image shape"),
  image_order: defineField("Pixel order", "How the images were flattened.", {
    row: "Row by row", column: "Column by column (MATLAB)", planar: "One channel after another",
  }),
};

/** Return the label of the API field `name`. */
export const getFieldLabel = (name) => FIELD_TEXTS[name]?.label ?? formatIdentifier(name);

/**
 * Replace the field names in a server message by their labels. A name in quotes is the user's own
 * text, and one without an underscore, such as "missing", may be an ordinary word.
 */
export function rewordNotice({ message, code }) {
  const reword = (name) => (Object.hasOwn(FIELD_TEXTS, name) ? `“${getFieldLabel(name)}”` : name);
  return { code, message: message.replace(/(?<![\w'"])[a-z]+(_[a-z]+)+(?![\w'"])/g, reword) };
}
