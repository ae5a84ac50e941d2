// The page from a file to a job. Reading again updates it in place, so the job form keeps its input.

import { fetchFeatures, fetchFieldSchemas, fetchJson, pollTask, startJob } from "../api.js";
import { createSchemaForm } from "../components/form.js";
import { loadJobPicker } from "../components/job-picker.js";
import { loadTaskTable } from "../components/lists.js";
import { loadReader } from "../components/reader.js";
import {
  METADATA_SCHEMAS,
  createDeleteButton,
  createEditButton,
  createTagLinks,
} from "../components/tasks.js";
import {
  createAlert,
  createBadge,
  createCard,
  createHeading,
  el,
  navigate,
  setChildren,
} from "../dom.js";
import { formatBytes, formatTimestamp, formatTitle } from "../format.js";
import { takePendingRequest } from "../uploads.js";

const PRIMARY_FIELDS = ["name", "tags", "reference_job_id", "n_clusters", "outliers", "preset"];

/** Read the source that `startUpload` received, and render its dataset. */
export async function renderUploadPage(context) {
  const request = takePendingRequest();
  if (!request) return navigate("#/", { replace: true });
  const { file, url, options = {}, jobValues = {}, dropError } = request;
  if (dropError) {
    const heading = createHeading("Nothing was sent", null, createHomeLink("Back"));
    return context.setContent("Upload", heading, createAlert(dropError));
  }
  await renderPage(context, { source: { file, url }, options, jobValues });
}

/** Render a dataset's preview, its job form and its jobs. `query` prefills the job form. */
export async function renderDatasetPage(context) {
  const { id, query, signal, setContent } = context;
  let dataset = await fetchJson(`/v1/datasets/${id}`, signal);
  if (dataset.status === "reading") {
    const card = createCard("Reading the file", el("progress", { "aria-label": "Reading" }));
    setContent(formatTitle(dataset), createDatasetHeading(dataset), card);
    dataset = await pollTask(dataset, signal);
  }
  const jobValues = Object.fromEntries(query);
  await renderPage(context, { dataset, options: dataset.options, jobValues });
}

const createHomeLink = (text) => el("a", { class: "button", href: "#/" }, text);

function createDatasetHeading(dataset) {
  const subtitle = [
    createBadge(dataset.status),
    ` Added ${formatTimestamp(dataset.created_at)} `,
    createTagLinks("dataset", dataset),
  ];
  const updateHeading = (updated) =>
    heading.replaceWith(createDatasetHeading(Object.assign(dataset, updated)));
  const heading = createHeading(
    formatTitle(dataset),
    subtitle,
    createEditButton(dataset, updateHeading),
    createDeleteButton("dataset", dataset, { redirect: "#/datasets" }),
  );
  return heading;
}

async function renderPage({ signal, setContent }, { dataset, source, options, jobValues }) {
  const [{ jobFields, readOptions }, { webhooks }, createControl] = await Promise.all([
    fetchFieldSchemas(),
    fetchFeatures(signal),
    loadJobPicker({ emptyText: "None", selectedId: jobValues.reference_job_id, signal }),
  ]);
  const [headingContainer, jobsContainer] = [el("div"), el("div")];
  let tableController = null;

  async function showDataset(current) {
    tableController?.abort();
    tableController = new AbortController();
    const tableSignal = AbortSignal.any([signal, tableController.signal]);
    const table = await loadTaskTable("job", { dataset_id: current.id }, tableSignal);
    if (current !== dataset) history.replaceState(null, "", `#/datasets/${current.id}`);
    setChildren(headingContainer, createDatasetHeading(current));
    setChildren(jobsContainer, !table.isEmpty && createCard("Jobs on this dataset", table.node));
  }

  const { webhook_url, ...schemas } = { ...jobFields, ...METADATA_SCHEMAS };
  schemas.reference_job_id = { createControl };
  if (webhooks) schemas.webhook_url = { placeholder: "" };
  const jobForm = createSchemaForm({
    schemas,
    values: jobValues,
    primaryFields: PRIMARY_FIELDS,
    detailsLabel: "More parameters",
    submitButton: { label: "Find clusters", className: "primary" },
    async onSubmit(values) {
      const current = await reader.ensureRead();
      if (current) await startJob("/v1/jobs", { ...values, dataset_id: current.id });
    },
  });
  const title = dataset ? formatTitle(dataset) : (source.url ?? source.file.name);
  if (dataset) await showDataset(dataset);
  else {
    const size = source.file && formatBytes(source.file.size);
    setChildren(headingContainer, createHeading(title, size, createHomeLink("Choose another")));
  }
  const reader = await loadReader({
    dataset,
    source,
    options,
    schemas: readOptions,
    signal,
    onRead: showDataset,
    onCancel: () => navigate("#/", { replace: true }),
  });
  const jobCard = createCard("Cluster it", jobForm.node);
  setContent(title, headingContainer, reader.node, jobCard, jobsContainer);
}
