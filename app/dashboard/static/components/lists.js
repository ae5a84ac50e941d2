// Tables of jobs and datasets. `kind` is "job" or "dataset".

import { buildUrl, fetchJson } from "../api.js";
import { createBadge, createNote, div, el } from "../dom.js";
import {
  formatBytes,
  formatInteger,
  formatParams,
  formatPercent,
  formatShape,
  formatShortId,
  formatTimestamp,
  formatTitle,
} from "../format.js";
import { loadPager } from "./pager.js";
import { createTable, defineColumn } from "./table.js";
import { createDeleteButton, createSourceLink, createTagLinks, joinDetails } from "./tasks.js";

const REFRESH_MILLISECONDS = 2000;
const PAGE_SIZE = 25;

const defineNumericColumn = (title, render) => defineColumn(title, "number desktop-only", render);
const COLUMNS_BY_KIND = {
  job: [
    defineNumericColumn("Samples", ({ summary }) => summary && formatInteger(summary.n_samples)),
    defineColumn("Clusters", "number", ({ summary }) => summary?.n_clusters),
  ],
  dataset: [
    defineNumericColumn("Samples", ({ n_samples }) => n_samples && formatInteger(n_samples)),
    defineNumericColumn("Shape", ({ sample_shape }) => sample_shape && formatShape(sample_shape)),
    defineNumericColumn("Size", ({ n_bytes }) => formatBytes(n_bytes)),
  ],
};

function createNameCell(kind, task) {
  const details = joinDetails(
    formatShortId(task),
    formatTimestamp(task.created_at),
    task.name && task.filename,
    createSourceLink(task),
    task.params && formatParams(task.params),
  );
  const link = el("a", { href: `#/${kind}s/${task.id}` }, formatTitle(task));
  return [div("title", link, createTagLinks(kind, task)), el("small", {}, details)];
}

const createStatusCell = ({ status, progress, queue_position }) => [
  createBadge(status),
  status === "running" && ` ${formatPercent(progress, 0)}`,
  queue_position && ` no. ${queue_position}`,
];

/** Resolve to a pager of the tasks that match `query`, which stays current until `signal` aborts. */
export async function loadTaskTable(kind, query, signal, emptyText = "None.") {
  const { limit = PAGE_SIZE } = query;
  const columns = [
    defineColumn("Name", "name", (task) => createNameCell(kind, task)),
    defineColumn("Status", "nowrap", createStatusCell),
    ...COLUMNS_BY_KIND[kind],
    defineColumn("", "number desktop-only", (task) =>
      createDeleteButton(kind, task, { className: "small" }),
    ),
  ];
  const pager = await loadPager({
    pageSize: limit,
    fetchPage: (cursor) => fetchJson(buildUrl(`/v1/${kind}s`, { ...query, limit, cursor }), signal),
    renderPage: ({ items }) => (items.length ? createTable(columns, items) : createNote(emptyText)),
  });
  // The whole page is refreshed, because tasks enter and leave a filter as their status changes.
  async function refreshPage() {
    if (signal.aborted) return;
    if (!document.hidden && !document.querySelector("dialog")) await pager.refresh();
    setTimeout(refreshPage, REFRESH_MILLISECONDS);
  }
  setTimeout(refreshPage, REFRESH_MILLISECONDS);
  return pager;
}
