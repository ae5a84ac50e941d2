import { buildUrl } from "../api.js";
import { loadTaskTable } from "../components/lists.js";
import { createHeading, createSelect, div, el, navigate } from "../dom.js";
import { formatIdentifier } from "../format.js";

const STATUSES = {
  job: ["queued", "running", "succeeded", "failed", "cancelled"],
  dataset: ["reading", "ready", "failed"],
};

/** Render the tasks of `kind`, "job" or "dataset", that match the filters in `query`. */
export async function renderListPage(kind, { query, signal, setContent }) {
  const [search, tag, status] = ["search", "tag", "status"].map((name) => query.get(name));
  const emptyText =
    search || tag || status ? "None matches." : "None yet. Drop a file on this page to begin.";
  const table = await loadTaskTable(kind, { search, tag, status }, signal, emptyText);
  function onsubmit(event) {
    event.preventDefault();
    navigate(buildUrl(`#/${kind}s`, Object.fromEntries(new FormData(filters))));
  }
  const createInput = (name, value, text) =>
    el("input", { type: "search", name, value, placeholder: text, "aria-label": text });
  const statusChoices = [["", "Any status"], ...STATUSES[kind].map((name) => [name, name])];
  const filters = el(
    "form",
    { class: "toolbar", onsubmit },
    createInput("search", search, "Name or file"),
    createInput("tag", tag, "Tag"),
    createSelect(statusChoices, status, {
      name: "status",
      "aria-label": "Status",
      onchange: onsubmit,
    }),
    el("button", {}, "Filter"),
  );
  const title = formatIdentifier(`${kind}s`);
  setContent(title, createHeading(title), div("card", filters, table.node));
}
