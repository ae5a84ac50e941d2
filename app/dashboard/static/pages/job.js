import { buildUrl, callApi, fetchJson, ignoreError, isActive, pollTask } from "../api.js";
import { disableIfReadOnly } from "../auth.js";
import { createActionButton } from "../components/dialog.js";
import { createProgressCard } from "../components/progress.js";
import {
  createDeleteButton,
  createEditButton,
  createSourceLink,
  createTagLinks,
  joinDetails,
} from "../components/tasks.js";
import { createWebhookCard } from "../components/webhook.js";
import {
  createAlert,
  createBadge,
  createCard,
  createHeading,
  createNote,
  createWarningList,
  el,
  navigate,
} from "../dom.js";
import { createConvergenceCard } from "../figures/training.js";
import { formatParams, formatShortId, formatTimestamp, formatTitle } from "../format.js";
import { loadCompareTab } from "../results/compare.js";
import { loadDiagnosticsTab } from "../results/diagnostics.js";
import { createDownloadsTab, createExportButton } from "../results/downloads.js";
import { loadOverviewTab } from "../results/overview.js";
import { createPredictTab } from "../results/predict.js";
import { loadResult } from "../results/result.js";
import { loadSamplesTab } from "../results/samples.js";
import { chooseFile, startUpload } from "../uploads.js";

// Each function takes the object of `loadResult` and the page's query.
const TABS = new Map([
  ["clusters", ["Clusters", loadOverviewTab]],
  ["samples", ["Samples", loadSamplesTab]],
  ["compare", ["Compare", loadCompareTab]],
  ["predict", ["Predict", createPredictTab]],
  ["diagnostics", ["Diagnostics", loadDiagnosticsTab]],
  ["downloads", ["Downloads", createDownloadsTab]],
]);

/** Render a job's progress while it is active, then its result or error. */
export async function renderJobPage({ id, query, signal, setContent }) {
  let job = await fetchJson(`/v1/jobs/${id}`, signal);
  const convergence = job.status !== "succeeded" && createConvergenceCard(signal);
  const updateConvergence = async () =>
    convergence.update(await fetchJson(job.links.convergence, signal));
  function renderWithHeading(badge, actions, ...content) {
    const details = joinDetails(
      formatShortId(job),
      job.name && job.filename,
      formatTimestamp(job.created_at),
      createSourceLink(job),
      formatParams(job.params),
    );
    const subtitle = [badge, " ", details, " ", createTagLinks("job", job)];
    setContent(formatTitle(job), createHeading(formatTitle(job), subtitle, actions), content);
  }
  if (isActive(job)) {
    const cancelJob = () => callApi("POST", job.links.cancel);
    const cancelButton = createActionButton("Cancel", cancelJob, disableIfReadOnly());
    const badge = createBadge(job.status);
    const progress = createProgressCard();
    const warnings = createWarningList(job.warnings);
    progress.update(job);
    renderWithHeading(badge, cancelButton, progress.node, warnings, convergence.node);
    job = await pollTask(job, signal, {
      onOutage: progress.showOutage,
      async onChange(current) {
        Object.assign(badge, { className: `badge ${current.status}`, textContent: current.status });
        progress.update(current);
        if (current.status === "running") await updateConvergence();
      },
    });
  }

  const dataset = await fetchJson(job.links.dataset, signal).catch(ignoreError("not_found"));
  const succeeded = job.status === "succeeded";
  const actions = [
    succeeded && dataset && createExportButton(job, "csv", "Download table", { class: "primary" }),
    createRerunControls(job, dataset),
    createEditButton(job, () => navigate()),
    createDeleteButton("job", job, { redirect: "#/jobs" }),
  ];
  const deletionNote =
    !dataset &&
    createNote("The dataset has been deleted, and the samples' values and images with it.");
  if (!succeeded) await updateConvergence();
  const content = succeeded
    ? await loadTab(await loadResult(job, dataset, signal), query)
    : [createFailureNotice(job), createWebhookCard(job, signal), convergence.node];
  renderWithHeading(createBadge(job.status), actions, deletionNote, content);
}

async function loadTab(result, query) {
  const selectedTab = TABS.has(query.get("tab")) ? query.get("tab") : "clusters";
  const links = [...TABS].map(([tab, [text]]) =>
    el(
      "a",
      { href: result.buildLink({ tab }), "aria-current": tab === selectedTab && "page" },
      text,
    ),
  );
  const [, loadContent] = TABS.get(selectedTab);
  const content = await Promise.resolve(loadContent(result, query)).catch(createAlert);
  return [el("nav", { class: "tabs", "aria-label": "Result" }, links), content];
}

function createRerunControls(job, dataset) {
  const isSubset = job.source?.kind === "split" || job.summary?.n_samples < dataset?.n_samples;
  if (isSubset) return null; // A rerun would cluster the whole dataset.
  const { name, tags, webhook_url, reference_job_id, params } = job;
  const values = { ...params, name, tags, webhook_url, reference_job_id };
  async function uploadNewData() {
    const jobValues = { ...values, reference_job_id: job.id };
    startUpload({ file: await chooseFile(), options: dataset?.options, jobValues });
  }
  const title = "Cluster another file with these settings, and keep these numbers and names";
  const href = buildUrl(`#/datasets/${job.dataset_id}`, values);
  return [
    dataset && el("a", { class: "button", href }, "Run again"),
    job.summary &&
      createActionButton("Run on new data", uploadNewData, { title, ...disableIfReadOnly() }),
  ];
}

function createFailureNotice(job) {
  if (job.error) return createAlert(job.error);
  return createCard("Cancelled", createNote("The job was stopped before it had a result."));
}
