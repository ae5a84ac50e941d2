import { buildUrl, fetchJson, ignoreError } from "../api.js";
import { createSelect, div, el, setChildren } from "../dom.js";
import { formatCount, formatShortId, formatTimestamp, formatTitle } from "../format.js";
import { showError } from "./dialog.js";

const MAX_CHOICES = 50;

const describeJob = (job) =>
  [
    formatTitle(job),
    formatCount(job.summary.n_clusters, "cluster"),
    formatTimestamp(job.created_at),
    formatShortId(job),
  ].join(" · ");

/**
 * Resolve to a function that creates a menu of succeeded jobs from the select's attributes. The
 * menu lists `selectedId` and the newest jobs, and has a search box if there are more.
 */
export async function loadJobPicker({ emptyText, selectedId, excludedId, signal }) {
  const fetchJobs = (search) =>
    fetchJson(buildUrl("/v1/jobs", { status: "succeeded", limit: MAX_CHOICES, search }), signal);
  const selectedPath = `/v1/jobs/${encodeURIComponent(selectedId)}`;
  const [firstPage, selectedJob] = await Promise.all([
    fetchJobs(),
    selectedId && fetchJson(selectedPath, signal).catch(ignoreError("not_found")),
  ]);
  function createMenu(jobs, attributes) {
    const listedJobs = [selectedJob, ...jobs].filter(
      (job) => job?.summary && job.id !== excludedId,
    );
    const choices = new Map(listedJobs.map((job) => [job.id, describeJob(job)]));
    return createSelect([["", emptyText], ...choices], selectedId, attributes);
  }
  return (attributes) => {
    const menu = createMenu(firstPage.items, attributes);
    const onchange = ({ target }) =>
      fetchJobs(target.value).then(
        ({ items }) => setChildren(menu, [...createMenu(items).options]),
        showError,
      );
    // The unknown `form` detaches the box, so that Enter does not submit the enclosing form.
    const searchAttributes = { type: "search", form: "none", "aria-label": "Search older jobs" };
    const searchBox = el("input", {
      ...searchAttributes,
      placeholder: "Search older jobs",
      onchange,
    });
    return div("picker", menu, firstPage.next_cursor && searchBox);
  };
}
