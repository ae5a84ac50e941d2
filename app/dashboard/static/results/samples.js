// The Samples tab: one page of samples, as a table or as a gallery.

import { loadPager } from "../components/pager.js";
import { createTable, defineColumn } from "../components/table.js";
import { createAlert, createNote, createSelect, div, el, navigate } from "../dom.js";
import { OUTLIER_LABEL } from "../figures/colors.js";
import {
  formatCell,
  formatCount,
  formatInteger,
  formatOptional,
  formatPercent,
  formatScore,
} from "../format.js";

const TABLE_PAGE_SIZE = 25;
const GALLERY_PAGE_SIZE = 48;
const SORT_CHOICES = [
  ["", "File order"],
  ["-confidence", "Most confident first"],
  ["confidence", "Least confident first"],
  ["-outlier_score", "Most unusual first"],
  ["outlier_score", "Least unusual first"],
];

/** Resolve to the samples that match `cluster` and `id` in `query`, in the order of its `sort`. */
export async function loadSamplesTab(result, query) {
  const [cluster, id, sort] = ["cluster", "id", "sort"].map((name) => query.get(name));
  const limit = result.hasImages ? GALLERY_PAGE_SIZE : TABLE_PAGE_SIZE;
  const renderItems = result.hasImages ? createGallery : createSampleTable;
  const emptyText = id ? `No sample has the id “${id}”.` : "No sample matches.";
  const content = await loadPager({
    pageSize: limit,
    fetchPage: (cursor) => result.fetchView("samples", { cluster, id, sort, limit, cursor }),
    renderPage: (page) => (page.total ? renderItems(result, page) : createNote(emptyText)),
  }).then((pager) => pager.node, createAlert);

  // An id is searched in all clusters, so the two filters replace each other.
  const applyFilters = (filters) =>
    navigate(result.buildLink({ tab: "samples", sort, ...filters }));
  const idInput = el("input", {
    type: "search",
    value: id,
    placeholder: "Sample id",
    "aria-label": "Sample id",
  });
  const clusterChoices = result.groups.map(({ label, name, size }) => [
    label,
    `${label === OUTLIER_LABEL ? "" : `${label} · `}${name} (${formatInteger(size)})`,
  ]);
  const filters = el(
    "form",
    {
      class: "toolbar",
      onsubmit: (event) => (event.preventDefault(), applyFilters({ id: idInput.value.trim() })),
    },
    createSelect([["", "All clusters"], ...clusterChoices], cluster, {
      "aria-label": "Cluster",
      onchange: ({ target }) => applyFilters({ cluster: target.value }),
    }),
    createSelect(SORT_CHOICES, sort, {
      "aria-label": "Order",
      onchange: ({ target }) => applyFilters({ cluster, id, sort: target.value }),
    }),
    idInput,
    el("button", {}, "Find"),
  );
  return el("section", { class: "card", "aria-label": "Samples" }, filters, content);
}

function createGallery(result, { items }) {
  const createFigure = ({ index, id, label }) =>
    el(
      "figure",
      {},
      result.createSampleButton(index, id),
      el("figcaption", {}, div("", id), result.createLabel(label)),
    );
  return div("gallery", items.map(createFigure));
}

function createSampleTable(result, { items, columns: names, n_columns }) {
  const valueNames = names.filter((name) => name !== result.dataset?.reading.id_column);
  const columns = [
    defineColumn("Id", "id", ({ index, id }) => result.createSampleButton(index, id)),
    defineColumn("Cluster", "wide", ({ label }) => result.createLabel(label)),
    defineColumn("Confidence", "number", ({ confidence }) => formatPercent(confidence, 0)),
    defineColumn("Outlier score", "number", (item) =>
      formatOptional(item.outlier_score, formatScore),
    ),
    ...valueNames.map((name) =>
      defineColumn(name, "", ({ values }) => div("cell", formatCell(values?.[name]))),
    ),
  ];
  const note = `${names.length} of ${formatCount(n_columns, "column")} are shown. Click an id for more.`;
  return [createTable(columns, items), names.length < n_columns && createNote(note)];
}
