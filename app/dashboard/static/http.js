// The stored API key, and the HTTP transport that sends it.

const KEY_ITEM = "loomsc-credentials";
const SIGN_OUT_ITEM = "loomsc-last-sign-out";

/**
 * This tab's API key. It is valid only until the next sign-out in any tab, which also covers tabs
 * that were closed, discarded or on another site at that time.
 */
export const storedKey = {
  get() {
    const { key, lastSignOut } = JSON.parse(sessionStorage.getItem(KEY_ITEM)) ?? {};
    if (lastSignOut === localStorage.getItem(SIGN_OUT_ITEM)) return key;
    storedKey.clear();
    return null;
  },
  set(key) {
    const lastSignOut = localStorage.getItem(SIGN_OUT_ITEM);
    sessionStorage.setItem(KEY_ITEM, JSON.stringify({ key, lastSignOut }));
  },
  clear: () => sessionStorage.removeItem(KEY_ITEM),
  clearInAllTabs: () => localStorage.setItem(SIGN_OUT_ITEM, Date.now()),
};

/** A failed request. `status` is 0 for a network error; `problem` is the RFC 9457 body, if any. */
export class ApiError extends Error {
  constructor(status, problem) {
    const fallback = status ? `The server answered ${status}.` : "The server cannot be reached.";
    super(problem?.detail ?? fallback);
    Object.assign(this, { status, code: problem?.code, field: problem?.field });
  }

  get isOutage() {
    return this.status === 0 || this.status >= 500;
  }
}

/** Parse JSON. An integer that a number would round, such as a 64-bit id, becomes a string. */
function parseJson(text) {
  const keepDigits = (_, value, { source = "" } = {}) =>
    /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? source : value;
  return JSON.parse(text, /(?<![\d.])\d{16}/.test(text) ? keepDigits : undefined);
}

/** Parse an error body that is text or a blob. A proxy's error page is not JSON, and gives null. */
export async function parseProblem(body) {
  return new Response(body).json().catch(() => null);
}

/**
 * Send `json` or `file` with the stored key; resolve to its JSON or blob, or reject with ApiError.
 * Uses XMLHttpRequest because fetch cannot report upload progress.
 */
export function sendRequest(method, path, options = {}) {
  const { json, file, signal, onProgress, responseType = "text" } = options;
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    const abort = () => request.abort();
    request.open(method, path);
    request.responseType = responseType;
    if (storedKey.get()) request.setRequestHeader("Authorization", `Bearer ${storedKey.get()}`);
    if (json) request.setRequestHeader("Content-Type", "application/json");
    if (onProgress) request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    signal?.addEventListener("abort", abort);
    request.onloadend = async () => {
      signal?.removeEventListener("abort", abort);
      const { status, response } = request;
      if (signal?.aborted) reject(signal.reason);
      else if (status < 200 || status >= 300)
        reject(new ApiError(status, await parseProblem(response)));
      else
        resolve(
          responseType === "text" ? Promise.resolve(response || "null").then(parseJson) : response,
        );
    };
    request.send(json ? JSON.stringify(json) : file);
  });
}
