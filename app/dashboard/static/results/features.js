// A cluster's top features, each drawn against the whole dataset.

import { div, el } from "../dom.js";

const formatValue = (value) => value.toLocaleString("en", { maximumSignificantDigits: 6 });
const formatOffset = (fraction) => `${100 * fraction}%`;

function createTrack(left, right, color, median) {
  const style = { left: formatOffset(left), width: formatOffset(right - left), background: color };
  const marker = median !== undefined && el("i", { style: { left: formatOffset(median) } });
  return div("track", el("span", { style }), marker);
}

function createQuartileTracks({ kind, cluster, overall }, color) {
  const toNumbers = ({ lower, median, upper }) =>
    [lower, median, upper].map(kind === "datetime" ? Date.parse : Number);
  const ranges = [cluster, overall].map(toNumbers);
  const [min, max] = [Math.min(...ranges.flat()), Math.max(...ranges.flat())];
  return ranges.map((range, index) => {
    const [lower, median, upper] = range.map((value) => (value - min) / (max - min || 1));
    return createTrack(lower, upper, index === 0 ? color : "", median);
  });
}

function describeFeature({ kind, feature, cluster, overall, description }) {
  // A numeric description also lists the quartiles, which the tracks show.
  if (kind !== "numeric" || cluster.median === overall.median) return description;
  const medians = ` median ${formatValue(cluster.median)}, against ${formatValue(overall.median)} overall`;
  return [el("bdi", {}, feature), ":", medians];
}

/** Create a row with a feature's text, and its quartiles or share in the cluster and overall. */
export function createFeatureRow(feature, color) {
  const tracks = feature.overall
    ? createQuartileTracks(feature, color)
    : [createTrack(0, feature.cluster_share, color), createTrack(0, feature.overall_share, "")];
  const measure = feature.overall ? "Middle half and median" : "Share";
  const title = `${measure}: this cluster above, all samples below`;
  return el(
    "li",
    {},
    el("span", { title: feature.description }, describeFeature(feature)),
    el("div", { title }, tracks),
  );
}
