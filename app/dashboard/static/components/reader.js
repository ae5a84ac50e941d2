// The card that reads a source, previews the dataset, and reads it again with other options.

import { buildUrl, callApi, fetchJson, ignoreError } from "../api.js";
import {
  createAlert,
  createCard,
  createNote,
  createWarningList,
  div,
  el,
  setChildren,
} from "../dom.js";
import { formatPercent } from "../format.js";
import { chooseFile, createDataset, releaseUpload } from "../uploads.js";
import { rewordNotice } from "./field-texts.js";
import { createSchemaForm } from "./form.js";
import { createImagePreview, createTablePreview } from "./preview.js";
import { createReadReport, hasImages } from "./read-report.js";

const PREVIEW_ROWS = 6;

// The server keeps only what it read, so other options need the source again.
let lastRead = null;

/**
 * Resolve to the card of `dataset`, or of a `source` that is read at once with `options`. A read
 * that fails or is cancelled keeps the current dataset. `onRead` receives each new dataset, and
 * `onCancel` is called if there is none to keep. `ensureRead()` applies pending changes, and
 * resolves to the dataset, or to null after showing why there is none.
 */
export async function loadReader({ dataset, source, options, schemas, signal, onRead, onCancel }) {
  source ??=
    lastRead?.datasetId === dataset.id ? lastRead.source : dataset.url && { url: dataset.url };
  const [progressContainer, previewContainer, reportContainer] = [
    el("div"),
    div("stack"),
    div("stack"),
  ];
  const undoButton = el("button", { type: "button", onclick: undoChanges }, "Undo changes");
  const pendingNote = createNote();
  const form = createSchemaForm({
    schemas,
    values: options,
    primaryFields: [],
    detailsLabel: "Read it another way",
    submitButton: { label: "Read again" },
    otherButtons: [undoButton, pendingNote],
    onSubmit: (values) => (activeRead ??= readSource(values).finally(() => (activeRead = null))),
  });
  let appliedValues = form.getValues();
  let activeRead = null;
  let preview = null;
  const isReady = () => dataset?.status === "ready";
  const hasChanges = () => JSON.stringify(form.getValues()) !== JSON.stringify(appliedValues);

  function updateActions() {
    undoButton.hidden = !isReady() || !hasChanges();
    undoButton.parentElement.hidden = Boolean(activeRead) || (isReady() && !hasChanges());
    pendingNote.textContent = source ? "" : "You will be asked for the file again.";
  }

  function renderPreview() {
    const table = preview && createTablePreview(preview, form, updateActions);
    setChildren(previewContainer, hasImages(dataset) ? createImagePreview(dataset) : table);
  }

  function undoChanges() {
    form.setValues(appliedValues);
    renderPreview();
    updateActions();
  }

  async function showDataset() {
    if (!isReady()) return setChildren(reportContainer, createAlert(dataset.error));
    const previewPath = buildUrl(dataset.links.preview, { limit: PREVIEW_ROWS });
    preview = hasImages(dataset)
      ? null
      : await fetchJson(previewPath, signal).catch(ignoreError("not_a_table"));
    renderPreview();
    // The report lists the columns that are set aside.
    const warnings = dataset.warnings.filter(({ code }) => code !== "columns_set_aside");
    setChildren(
      reportContainer,
      div("read-report", createReadReport(dataset)),
      createWarningList(warnings.map(rewordNotice)),
    );
  }

  async function readSource(values) {
    source ||= { file: await chooseFile() };
    const controller = new AbortController();
    const progress = createProgress(() => (controller.abort(), dataset || onCancel()));
    const fields = { ...values, name: dataset?.name ?? "", tags: dataset?.tags ?? [] };
    const replacedDataset = dataset?.id === lastRead?.datasetId && dataset;
    setChildren(progressContainer, progress.node);
    form.node.inert = previewContainer.inert = undoButton.parentElement.hidden = true;
    try {
      const readSignal = AbortSignal.any([signal, controller.signal]);
      dataset = await createDataset(source, fields, {
        signal: readSignal,
        onProgress: progress.update,
      });
      [lastRead, appliedValues] = [{ datasetId: dataset.id, source }, values];
      if (replacedDataset) await deleteIfUnused(replacedDataset);
      await showDataset();
      await onRead(dataset);
    } catch (error) {
      if (error.name === "AbortError") releaseUpload(source);
      else if (!isReady()) form.node.querySelector("details").open = true;
      throw error;
    } finally {
      setChildren(progressContainer);
      form.node.inert = previewContainer.inert = false;
      setTimeout(updateActions); // After `activeRead` is cleared.
    }
  }

  async function ensureRead() {
    const needsRead = activeRead || !isReady() || hasChanges();
    return !needsRead || (await form.submit()) ? dataset : null;
  }

  form.node.addEventListener("input", updateActions);
  signal.addEventListener("abort", () => releaseUpload(source));
  updateActions();
  if (dataset) await showDataset();
  else form.submit();
  const content = div("stack", progressContainer, previewContainer, reportContainer, form.node);
  return { node: createCard("How it was read", content), ensureRead };
}

function createProgress(onclick) {
  const bar = el("progress", { "aria-label": "Upload" });
  const label = el("span", { role: "status" }, "Sending…");
  function update(fraction) {
    if (fraction < 1) bar.value = fraction;
    else bar.removeAttribute("value");
    label.textContent = fraction < 1 ? `${formatPercent(fraction, 0)} sent` : "Reading the file…";
  }
  const cancelButton = el("button", { class: "small", onclick }, "Cancel");
  return { node: div("stack", div("space-between", label, cancelButton), bar), update };
}

async function deleteIfUnused(dataset) {
  try {
    const { items: jobs } = await fetchJson(dataset.links.jobs);
    if (jobs.length === 0) await callApi("DELETE", dataset.links.self);
  } catch (error) {
    console.warn(`Failed to delete the replaced dataset ${dataset.id}.`, error);
  }
}
