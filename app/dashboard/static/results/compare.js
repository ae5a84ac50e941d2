// The Compare tab: agreement with another job, the contingency table and the rows that moved.

import { fetchJson } from "../api.js";
import { loadJobPicker } from "../components/job-picker.js";
import { loadPager } from "../components/pager.js";
import { createTable, defineColumn } from "../components/table.js";
import { createAlert, createCard, createNote, createTiles, div, el, navigate } from "../dom.js";
import { ACCENT_COLOR, OUTLIER_LABEL } from "../figures/colors.js";
import { formatCount, formatInteger, formatOptional, formatScore } from "../format.js";
import { createClusterLabel, createClusterNames } from "./result.js";

const PAGE_SIZE = 25;
const ROW_BATCH_SIZE = 20;
const MAX_NAMED_COLUMNS = 8; // More columns show only their numbers, with names as tooltips.
const MAX_SHADE_PERCENT = 35; // Keeps dark text readable.

/** Resolve to the comparison with the job `other` in `query`, or else the reference or source job. */
export async function loadCompareTab(result, query) {
  const { job, signal } = result;
  const selectedId = query.get("other") ?? job.reference_job_id ?? job.source?.job_id;
  const [createPicker, content] = await Promise.all([
    loadJobPicker({ emptyText: "Choose a job", selectedId, excludedId: job.id, signal }),
    selectedId && loadComparison(result, encodeURIComponent(selectedId)).catch(createAlert),
  ]);
  const onchange = ({ target }) =>
    navigate(result.buildLink({ tab: "compare", other: target.value }));
  return [
    createCard("Compare with", createPicker({ "aria-label": "Other job", onchange })),
    content,
  ];
}

async function loadComparison(result, otherId) {
  const fetchComparison = (cursor) =>
    result.fetchView(`compare/${otherId}`, { limit: PAGE_SIZE, cursor });
  const [comparison, { clusters }] = await Promise.all([
    fetchComparison(),
    fetchJson(`/v1/jobs/${otherId}/clusters`, result.signal),
  ]);
  const other = createClusterNames(clusters);
  const { ari, common_count, moved_count, ambiguous_count, matched_by } = comparison;
  const columns = [
    defineColumn("Id", "id", ({ index, id }) =>
      result.createSampleButton(index, id, { asImage: false }),
    ),
    defineColumn("In this job", "name", ({ label }) => result.createLabel(label)),
    defineColumn("In the other job", "name", ({ other_label }) => other.createLabel(other_label)),
  ];
  const movedRows = await loadPager({
    pageSize: PAGE_SIZE,
    async fetchPage(cursor) {
      const { moved, next_cursor } = cursor ? await fetchComparison(cursor) : comparison;
      return { items: moved, next_cursor, total: moved_count };
    },
    renderPage: ({ items }) =>
      items.length ? createTable(columns, items) : createNote("No row moved."),
  });
  const note = createNote(
    matched_by === "id"
      ? "Rows are matched by id."
      : "Rows are matched by their order in the files.",
    ambiguous_count > 0 &&
      ` Left out for a duplicate or missing id: ${formatCount(ambiguous_count, "row")}.`,
  );
  return [
    createTiles([
      [
        "Agreement",
        formatOptional(ari, formatScore),
        "Adjusted Rand index: 1 is identical, 0 is chance",
      ],
      ["In both", formatInteger(common_count)],
      ["Moved", formatInteger(moved_count)],
      ["Only here", formatInteger(comparison.unmatched_count)],
      ["Only there", formatInteger(comparison.other_unmatched_count)],
    ]),
    note,
    common_count > 0 && createContingencyCard(result, other, comparison.contingency),
    common_count > 0 && createCard("Rows that moved", movedRows.node),
  ];
}

function createContingencyCard(result, other, { row_labels, column_labels, counts }) {
  const maxCounts = counts.map((row) => Math.max(...row));
  function createCell(row, column) {
    const count = counts[row][column];
    if (!count) return null;
    const shade = (MAX_SHADE_PERCENT * count) / maxCounts[row];
    const background = `color-mix(in srgb, ${ACCENT_COLOR} ${shade}%, white)`;
    return el("div", { style: { background } }, formatInteger(count));
  }
  const createHeader = (label) =>
    column_labels.length <= MAX_NAMED_COLUMNS || label === OUTLIER_LABEL
      ? other.createLabel(label)
      : el("span", { title: other.getName(label) }, createClusterLabel(label, ""));
  const columns = [
    defineColumn("", "wide", (row) => result.createLabel(row_labels[row])),
    ...column_labels.map((label, column) =>
      defineColumn(createHeader(label), "count", (row) => createCell(row, column)),
    ),
  ];
  const note = createNote("Rows are this job's clusters, and columns are the other job's.");
  const table = createTable(columns, [...row_labels.keys()], ROW_BATCH_SIZE);
  return createCard("Samples in common", note, div("stack contingency", table));
}
