// API calls that prompt for a key on a 401 response.

import { promptForKey } from "./auth.js";
import { navigate } from "./dom.js";
import { sendRequest } from "./http.js";

const RETRY_MILLISECONDS = 2000;

/** Like `sendRequest`, but on a 401 response prompt for a key and retry once. */
export async function callApi(method, path, options) {
  try {
    return await sendRequest(method, path, options);
  } catch (error) {
    if (error.status !== 401) throw error;
    await promptForKey();
    return sendRequest(method, path, options);
  }
}

/** GET `path` and resolve to the parsed body. */
export const fetchJson = (path, signal) => callApi("GET", path, { signal });

/** Whether a job, dataset or prediction has not reached a terminal status. */
export const isActive = (task) => ["reading", "queued", "running"].includes(task.status);

/**
 * Poll a task until it finishes, retrying across server outages. An event stream per tab
 * would exhaust the browser's six connections per server.
 */
export async function pollTask(task, signal, { onChange, onOutage } = {}) {
  for (let waitSeconds = 0; isActive(task); waitSeconds = 1) {
    try {
      task = await fetchJson(`${task.links.self}?wait=${waitSeconds}`, signal);
      if (isActive(task)) await onChange?.(task);
    } catch (error) {
      if (!error.isOutage) throw error;
      onOutage?.(error);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    }
  }
  return task;
}

/** Return `path` with the entries of `query` that are not null, undefined or empty. */
export function buildUrl(path, query) {
  const entries = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  return entries.length ? `${path}?${new URLSearchParams(entries)}` : path;
}

/** Return a rejection handler that gives null for an error with `code`, and rethrows others. */
export const ignoreError = (code) => (error) => {
  if (error.code !== code) throw error;
  return null;
};

/** POST `fields` to `path`, which creates a job, and navigate to that job's page. */
export async function startJob(path, fields) {
  const job = await callApi("POST", path, { json: fields });
  navigate(`#/jobs/${job.id}`);
}

let openApiDocument = null;

/** Resolve to the JSON schemas of the `jobFields` and the `readOptions`, keyed by field name. */
export async function fetchFieldSchemas() {
  openApiDocument ??= await fetchJson("/openapi.json");
  const getProperties = (path, mediaType) =>
    openApiDocument.paths[path].post.requestBody.content[mediaType].schema.properties;
  const { dataset_id, ...jobFields } = getProperties("/v1/jobs", "application/json");
  const { file, name, tags, ...readOptions } = getProperties("/v1/datasets", "multipart/form-data");
  return { jobFields, readOptions };
}

/** Resolve to `{ imports, webhooks }`: whether the operator allows each. */
export const fetchFeatures = (signal) => fetchJson("/dashboard/features.json", signal);
