// Turning a source, `{ file }` or `{ url }`, into a dataset. index.html loads tus as a global.

import { buildUrl, callApi, pollTask } from "./api.js";
import { navigate } from "./dom.js";
import { ApiError, parseProblem, storedKey } from "./http.js";

const MIN_RESUMABLE_BYTES = 8 * 2 ** 20; // Sending a smaller file again costs little.
const CHUNK_BYTES = 32 * 2 ** 20; // Bounds the loss if a proxy buffers requests.
const RETRY_DELAYS_MILLISECONDS = [0, 1000, 3000, 5000, 10_000, 20_000, 30_000];

let pendingRequest = null;

/** Open the upload page with `{ file or url, options?, jobValues? }` or `{ dropError }`. */
export function startUpload(request) {
  pendingRequest = request;
  navigate("#/upload");
}

/** Return the request of `startUpload` once, so that the Back button does not repeat it. */
export function takePendingRequest() {
  const request = pendingRequest;
  pendingRequest = null;
  return request;
}

/** Upload the file in a DataTransfer; a directory or multiple files show an error. */
export function uploadDroppedFile({ files, items }) {
  const isSingleFile = files.length === 1 && !items[0]?.webkitGetAsEntry()?.isDirectory;
  const message = "Drop one file. Put a folder, or several images, into a zip first.";
  startUpload(isSingleFile ? { file: files[0] } : { dropError: new Error(message) });
}

/** Open the file picker. Resolves to the file, or rejects with an AbortError. */
export function chooseFile() {
  return new Promise((resolve, reject) => {
    const input = Object.assign(document.createElement("input"), { type: "file" });
    input.onchange = () => resolve(input.files[0]);
    input.oncancel = () => reject(new DOMException("No file was chosen.", "AbortError"));
    input.click();
  });
}

/**
 * Resolve to the ready dataset that `source` gives with the request `fields`. If reading fails or
 * `signal` aborts, the dataset is deleted. `onProgress` receives the fraction sent.
 */
export function createDataset(source, fields, { signal, onProgress }) {
  return new Promise((resolve, reject) => {
    // The caller does not wait for the deletion, which may first need a response.
    signal.addEventListener("abort", () => reject(signal.reason));
    readOrDeleteDataset(source, fields, { signal, onProgress }).then(resolve, reject);
  });
}

async function readOrDeleteDataset(source, fields, { signal, onProgress }) {
  let dataset = await submitSource(source, fields, { signal, onProgress });
  try {
    onProgress(1);
    dataset = await pollTask(dataset, signal);
    signal.throwIfAborted();
    if (dataset.error) throw Object.assign(new Error(), dataset.error);
    return dataset;
  } catch (error) {
    await callApi("DELETE", dataset.links.self).catch(console.warn);
    throw error;
  }
}

// The request that creates the dataset is never aborted: only its response has the id to delete.
async function submitSource(source, fields, { signal, onProgress }) {
  const { file, url } = source;
  if (file && file.size < MIN_RESUMABLE_BYTES) {
    const path = buildUrl("/v1/datasets", { ...fields, filename: file.name, wait: 0 });
    return callApi("POST", path, { file, onProgress });
  }
  const location = url ? { url } : { upload_id: await sendResumably(source, signal, onProgress) };
  return callApi("POST", "/v1/datasets?wait=0", { json: { ...fields, ...location } });
}

/** Send the bytes of `source.file` that the server lacks, and resolve to the upload's id. */
async function sendResumably(source, signal, onProgress) {
  const { promise, resolve, reject } = Promise.withResolvers();
  const upload = new window.tus.Upload(source.file, {
    endpoint: new URL("/v1/uploads", location).href,
    metadata: { filename: source.file.name },
    headers: storedKey.get() ? { Authorization: `Bearer ${storedKey.get()}` } : {},
    chunkSize: CHUNK_BYTES,
    retryDelays: RETRY_DELAYS_MILLISECONDS,
    // The default gives up while the browser is offline. 409 reports another offset.
    onShouldRetry({ originalResponse }) {
      const status = originalResponse?.getStatus() ?? 0;
      return [0, 408, 409, 423, 502, 503, 504].includes(status);
    },
    onProgress: (sentBytes, totalBytes) => onProgress(sentBytes / totalBytes),
    onSuccess: () => resolve(upload.url.split("/").at(-1)),
    async onError({ originalResponse: response }) {
      reject(new ApiError(response?.getStatus() ?? 0, await parseProblem(response?.getBody())));
    },
  });
  const [previousUpload] = await upload.findPreviousUploads();
  signal.throwIfAborted();
  if (previousUpload) upload.resumeFromPreviousUpload(previousUpload);
  source.upload = upload;
  signal.addEventListener("abort", () => (upload.abort(), reject(signal.reason)));
  upload.start();
  return promise;
}

/**
 * Delete the resumable upload of `source`, which was kept so that a second read sends nothing.
 * tus retries the 409 that the server returns until a cancelled dataset is deleted.
 */
export function releaseUpload(source) {
  source?.upload?.abort(true).catch(console.warn);
  delete source?.upload;
}
