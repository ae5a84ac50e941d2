import { createTable, defineColumn } from "../components/table.js";
import { createBadge, createCard, createNote, el } from "../dom.js";
import { formatOptional, formatPercent } from "../format.js";
import { createClusterLabel } from "./result.js";

const STATUSES = ["new", "gone", "shifted", "matched"];
const BATCH_SIZE = 8;

function describeChange({ status, overlap, split_from, merged_into }) {
  if (split_from != null) return `Mostly from cluster ${split_from}`;
  if (merged_into != null) return `Mostly now in cluster ${merged_into}`;
  return ["shifted", "matched"].includes(status) && `${formatPercent(overlap, 0)} overlap`;
}

/** Create the card of the clusters that changed since the job's reference; null without one. */
export function createReferenceCard(result) {
  const { reference } = result.job;
  if (!reference) return null;
  const columns = [
    defineColumn("Cluster", "wide", ({ label, status, name }) =>
      status === "gone" ? createClusterLabel(label, name) : result.createLabel(label),
    ),
    defineColumn("Change", "", ({ status }) => createBadge(status)),
    defineColumn("Before", "number desktop-only", (row) =>
      formatOptional(row.reference_share, formatPercent),
    ),
    defineColumn("Now", "number", ({ share }) => formatPercent(share)),
    defineColumn("", "muted desktop-only", describeChange),
  ];
  const rows = STATUSES.flatMap((status) =>
    reference.clusters.filter((row) => row.status === status),
  );
  const note = createNote(
    STATUSES.map((status) => `${reference[status].length} ${status}`).join(", "),
    " against ",
    el("a", { href: `#/jobs/${reference.job_id}` }, "the earlier job"),
    ". ",
    el(
      "a",
      { href: result.buildLink({ tab: "compare", other: reference.job_id }) },
      "See the rows that moved",
    ),
  );
  return createCard("Changes", note, createTable(columns, rows, BATCH_SIZE));
}
