// The first rows of a dataset, under a menu per column that edits the read options.

import { createNote, createSelect, div, el } from "../dom.js";
import { formatCell, formatCount, formatInteger } from "../format.js";
import { createThumbnail } from "../resources.js";
import { showError } from "./dialog.js";
import { parseEntries, parseList } from "./form.js";
import { createTable, defineColumn } from "./table.js";

const MAX_THUMBNAILS = 16;
const TYPE_TEXTS = {
  numeric: "Number",
  categorical: "Category",
  boolean: "Yes or no",
  datetime: "Date",
  text: "Text",
};
const ROLE_TEXTS = { id: "Sample id", label: "Known class", ignored: "Not used" };
const OPTION_BY_ROLE = { id: "id_column", label: "label_column" };

/** Create evenly spaced thumbnails of an image dataset. */
export function createImagePreview(dataset) {
  const length = Math.min(MAX_THUMBNAILS, dataset.n_samples);
  const indices = Array.from({ length }, (_, i) => Math.floor((i * dataset.n_samples) / length));
  return div(
    "previews",
    indices.map((index) => createThumbnail(dataset, index)),
  );
}

/** Create the table of `preview`. Its menus write to `optionsForm`, then call `onChange`. */
export function createTablePreview(preview, optionsForm, onChange) {
  const menus = preview.columns.map(createMenu);

  function createMenu({ name, type, role }) {
    let choice = role === "feature" ? type : role in ROLE_TEXTS ? role : "ignored";
    function onchange({ target }) {
      try {
        optionsForm.setValues(applyChoice(optionsForm.getValues(), name, choice, target.value));
      } catch (error) {
        showError(error); // The user has typed invalid JSON into an option.
      }
      choice = target.value;
      // Only one column has each of these roles, so the former one becomes unused.
      for (const menu of choice in OPTION_BY_ROLE ? menus : []) {
        if (menu === target || menu.value !== choice) continue;
        menu.value = "ignored";
        menu.dispatchEvent(new Event("change"));
      }
      onChange();
    }
    const choices = Object.entries({ ...TYPE_TEXTS, ...ROLE_TEXTS });
    return createSelect(choices, choice, { "aria-label": `Type of ${name}`, onchange });
  }

  const columns = preview.columns.map(({ name, role }, index) =>
    defineColumn([el("div", {}, name), menus[index]], role !== "feature" && "muted", (row) =>
      div("cell", formatCell(row[index])),
    ),
  );
  const columnCount = preview.columns.length;
  const note = createNote(
    `The first ${formatInteger(preview.rows.length)} of ${formatCount(preview.n_samples, "row")}`,
    columnCount < preview.n_columns &&
      `, in ${columnCount} of ${formatCount(preview.n_columns, "column")}`,
    ". Correct a column's type with the menu under its name.",
  );
  return [note, div("preview", createTable(columns, preview.rows))];
}

/** Return `options` with the column `name` changed from the type or role `previous` to `choice`. */
function applyChoice(options, name, previous, choice) {
  const types = parseEntries(options.column_types).filter(([column]) => column !== name);
  const ignored = parseList(options.ignore_columns).filter((column) => column !== name);
  const roles = {};
  const previousOption = OPTION_BY_ROLE[previous];
  // Without "none", the reader would infer the same role again.
  if (previousOption && (options[previousOption] ?? name) === name) roles[previousOption] = "none";
  if (choice in OPTION_BY_ROLE) roles[OPTION_BY_ROLE[choice]] = name;
  else if (choice === "ignored") ignored.push(name);
  else types.push([name, choice]);
  return { ...options, ...roles, column_types: Object.fromEntries(types), ignore_columns: ignored };
}
