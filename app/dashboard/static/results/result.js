// What the tabs of a succeeded job share.

import { buildUrl, fetchJson } from "../api.js";
import { hasImages } from "../components/read-report.js";
import { el } from "../dom.js";
import { OUTLIER_LABEL, getClusterColor } from "../figures/colors.js";
import { formatCount } from "../format.js";
import { createThumbnail } from "../resources.js";
import { createSampleDialog } from "./sample-dialog.js";

/** Resolve to the result of `job`. `dataset` is null if it was deleted. */
export async function loadResult(job, dataset, signal) {
  const fetchView = (route, query = {}) =>
    fetchJson(buildUrl(`${job.links.self}/${route}`, query), signal);
  const { clusters, warnings } = await fetchView("clusters");
  const outlierCount = clusters.reduce((count, { size }) => count - size, job.summary.n_samples);
  const outliers = { label: OUTLIER_LABEL, name: "Outliers", size: outlierCount };
  const result = {
    job,
    dataset,
    signal,
    clusters,
    warnings,
    outlierCount,
    /** The clusters, then the outliers if there are any. */
    groups: outlierCount ? [...clusters, outliers] : clusters,
    hasImages: hasImages(dataset),
    fetchView,
    buildLink: (query) => buildUrl(`#/jobs/${job.id}`, query),
    ...createClusterNames(clusters),
    /** Create a button with the sample's id or image, which opens its dialog. */
    createSampleButton(index, id, { asImage = result.hasImages } = {}) {
      const attributes = { title: id, onclick: () => result.showSample(index) };
      const content = asImage ? createThumbnail(job, index, id) : String(id);
      return el("button", { class: asImage ? "image-button" : "chip", ...attributes }, content);
    },
  };
  result.showSample = createSampleDialog(result);
  return result;
}

/** Return functions that give the current name of a label, as text or with its color and number. */
export function createClusterNames(clusters) {
  const clusterByLabel = new Map(clusters.map((cluster) => [cluster.label, cluster]));
  const getName = (label) =>
    label === OUTLIER_LABEL ? "Outliers" : clusterByLabel.get(label).name;
  return { getName, createLabel: (label) => createClusterLabel(label, getName(label)) };
}

/** Create a cluster's color swatch, its number and `name`. */
export function createClusterLabel(label, name) {
  const swatch = el("span", { class: "swatch", style: { background: getClusterColor(label) } });
  const showsNumber = label !== OUTLIER_LABEL && name !== `Cluster ${label}`;
  const number = showsNumber && el("span", { class: "cluster-number" }, label);
  return el("span", { class: "cluster" }, swatch, number, el("bdi", {}, name));
}

/** Create the note of a figure that comes from `sampleSize` samples; null if it uses all. */
export function createSamplingNote(sampleSize, subject = "This figure") {
  if (!sampleSize) return null;
  const text = `${subject} is estimated from ${formatCount(sampleSize, "sample")}.`;
  return el("p", { class: "sampling-note" }, text);
}
