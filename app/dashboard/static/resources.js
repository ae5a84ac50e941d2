// Images and downloads. A URL alone cannot send the API key, so they load through blobs.

import { callApi } from "./api.js";
import { createActionButton } from "./components/dialog.js";
import { el } from "./dom.js";
import { formatShortId } from "./format.js";
import { storedKey } from "./http.js";

const MAX_STEM_LENGTH = 50; // Keeps a file name within 255 bytes.
const BLOB_LIFETIME_MILLISECONDS = 60_000; // Long enough for the browser to start reading the blob.

async function fetchBlobUrl(path) {
  const url = URL.createObjectURL(await callApi("GET", path, { responseType: "blob" }));
  setTimeout(() => URL.revokeObjectURL(url), BLOB_LIFETIME_MILLISECONDS);
  return url;
}

const lazyLoader = new IntersectionObserver((entries) => {
  for (const { target: image } of entries.filter((entry) => entry.isIntersecting)) {
    lazyLoader.unobserve(image);
    fetchBlobUrl(image.dataset.path).then((url) => (image.src = url), console.warn);
  }
});

/** Create the image of a job's or dataset's sample, which loads when it scrolls into view. */
export function createThumbnail(task, index, alt = "") {
  const path = `${task.links.self}/samples/${index}/thumbnail`;
  const attributes = { class: "thumbnail", alt };
  if (!storedKey.get()) return el("img", { ...attributes, loading: "lazy", src: path });
  const image = el("img", { ...attributes, "data-path": path });
  lazyLoader.observe(image);
  return image;
}

/**
 * Create a button that saves the API path `path`, under a name that starts with the title and the
 * id of `task` and ends in `suffix`. It always uses a blob: a link would not report a failure.
 */
export function createDownloadButton(text, { task, path, suffix }, attributes) {
  const title = task.name ?? task.filename?.replace(/\.[^.]*$/, "") ?? "";
  const words = title.slice(0, MAX_STEM_LENGTH).match(/[\p{L}\p{M}\p{N}_]+/gu) ?? [];
  const download = [...words, formatShortId(task), suffix].join("-");
  const saveFile = async () => el("a", { href: await fetchBlobUrl(path), download }).click();
  return createActionButton(text, saveFile, attributes);
}
