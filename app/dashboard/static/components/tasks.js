// Controls and captions of one task. A task is a job or a dataset; `kind` is "job" or "dataset".

import { buildUrl, callApi } from "../api.js";
import { disableIfReadOnly } from "../auth.js";
import { createNote, div, el, navigate } from "../dom.js";
import { formatShortId, formatTitle } from "../format.js";
import { createActionButton, createCloseButton, openDialog } from "./dialog.js";
import { openFormDialog } from "./form.js";

const DELETE_WARNINGS = {
  job: "Any work on it stops, and its results are deleted. Its dataset stays.",
  dataset: "Finished jobs keep their clusters, but lose their samples' values and images.",
};

export const METADATA_SCHEMAS = { name: { placeholder: "" }, tags: { placeholder: "" } };

/** Create a button that deletes `task` after confirmation, then opens `redirect` or re-renders. */
export function createDeleteButton(kind, task, { redirect, className = "" }) {
  function onclick() {
    const deleteTask = async () => {
      dialog.close();
      await callApi("DELETE", task.links.self);
      navigate(redirect);
    };
    const confirmButton = createActionButton(`Delete ${kind}`, deleteTask, {
      class: "primary danger",
    });
    const dialog = openDialog(
      `Delete this ${kind}?`,
      el("p", {}, `${formatTitle(task)} (${formatShortId(task)})`),
      createNote(DELETE_WARNINGS[kind]),
      div("actions", createCloseButton("Keep"), confirmButton),
    );
    dialog.classList.add("narrow");
  }
  return el("button", { class: `danger ${className}`, onclick, ...disableIfReadOnly() }, "Delete");
}

/** Create a button that edits the name and tags of `task`, then calls `onSave(updatedTask)`. */
export function createEditButton(task, onSave) {
  const onSubmit = async ({ name = null, tags = [] }) =>
    onSave(await callApi("PATCH", task.links.self, { json: { name, tags } }));
  const config = { schemas: METADATA_SCHEMAS, values: task, submitLabel: "Save", onSubmit };
  const onclick = () => openFormDialog("Name and tags", config);
  return el("button", { onclick, ...disableIfReadOnly() }, "Edit");
}

/** Create a link per tag of `task`, to the list of the tasks that have it. */
export const createTagLinks = (kind, task) =>
  task.tags.map((tag) => el("a", { class: "tag", href: buildUrl(`#/${kind}s`, { tag }) }, tag));

/** Create a link to the job that a recut or a split was made from; null for another task. */
export function createSourceLink({ source }) {
  if (!source) return null;
  const text = source.kind === "split" ? `Split of cluster ${source.label}` : "Another level";
  const shortId = formatShortId({ id: source.job_id });
  return el("a", { href: `#/jobs/${source.job_id}` }, `${text} of ${shortId}`);
}

/** Return the truthy `parts`, with a separator between them. */
export const joinDetails = (...parts) =>
  parts.filter(Boolean).flatMap((part, index) => (index ? [" · ", part] : [part]));
