// The Downloads tab.

import { createCard, createNote, createPropertyList, div, el } from "../dom.js";
import { formatIdentifier } from "../format.js";
import { createDownloadButton } from "../resources.js";

const FORMAT_NAMES = { csv: "CSV", parquet: "Parquet", json: "JSON", npy: "NumPy" };

function createRouteButton(job, text, route, suffix, attributes) {
  return createDownloadButton(
    text,
    { task: job, path: `${job.links.self}/${route}`, suffix },
    attributes,
  );
}

/** Create a button that downloads the source table with the result's columns, in `format`. */
export const createExportButton = (job, format, text, attributes) =>
  createRouteButton(job, text, `export?format=${format}`, `export.${format}`, attributes);

/** Create a card per kind of download. */
export function createDownloadsTab({ job, dataset }) {
  const createSection = (title, text, ...buttons) =>
    createCard(title, createNote(text), div("actions", buttons));
  const exportButtons = ["csv", "parquet"].map((format) =>
    createExportButton(job, format, FORMAT_NAMES[format], { disabled: !dataset }),
  );
  const labelButtons = Object.entries(FORMAT_NAMES).map(([format, text]) =>
    createRouteButton(job, text, `labels?format=${format}`, `labels.${format}`),
  );
  const viewButtons = ["clusters", "diagnostics", "embedding"].map((name) =>
    createRouteButton(job, formatIdentifier(name), name, `${name}.json`),
  );
  const ids = [
    ["Job", el("code", {}, job.id)],
    ["Dataset", el("code", {}, job.dataset_id)],
  ];
  return div(
    "figures",
    createSection(
      "Table",
      "Your table, with each row's cluster, its name and scores added.",
      exportButtons,
    ),
    createSection(
      "Report",
      "One HTML file to send to a colleague. It needs no server.",
      createRouteButton(job, "HTML", "report", "report.html"),
    ),
    createSection("Labels", "Each sample's id, label and confidence.", labelButtons),
    createSection(
      "Model",
      "LoomSC.load opens it in Python.",
      createRouteButton(job, "Safetensors", "model", "model.safetensors"),
    ),
    createSection(
      "Figures",
      "The data behind these pages as JSON, and the heat map as PNG.",
      viewButtons,
      createRouteButton(job, "Heat map", "affinity.png", "affinity.png"),
    ),
    createCard("Ids for the API", createPropertyList(ids)),
  );
}
