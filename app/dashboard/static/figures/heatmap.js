import { div, el } from "../dom.js";
import { formatNumber } from "../format.js";
import { OUTLIER_LABEL, getClusterColor } from "./colors.js";

// Matches the colormap of the server's affinity.png.
// prettier-ignore
const COLORMAP = [[247, 250, 252], [160, 216, 205], [52, 160, 184], [32, 88, 164], [12, 24, 78]];

const clamp = (value, min, max) => Math.max(min, Math.min(max, value));

/** Draw the affinity `matrix`, with the cluster colors of `labels` along its top and left edges. */
export function createHeatmap({ matrix, labels, color_max: maxValue }, { showLegend = true } = {}) {
  const size = matrix.length;
  const pixels = new ImageData(size, size);
  matrix.flat().forEach((value, index) => pixels.data.set(mapToRgba(value / maxValue), 4 * index));
  const aria = { role: "img", "aria-label": "Heat map of the affinity, sorted by cluster" };
  const canvas = el("canvas", {
    class: "cells",
    width: size,
    height: size,
    ...aria,
    onpointermove,
  });
  canvas.getContext("2d").putImageData(pixels, 0, 0);

  function onpointermove({ offsetX, offsetY }) {
    const toIndex = (offset) =>
      clamp(Math.floor((offset / canvas.clientWidth) * size), 0, size - 1);
    const [row, column] = [toIndex(offsetY), toIndex(offsetX)];
    const description =
      labels[row] === labels[column]
        ? `Within cluster ${labels[row]}`
        : `Between clusters ${labels[row]} and ${labels[column]}`;
    canvas.title = `${description}: ${formatNumber(matrix[row][column])}`;
  }

  const style = { background: `linear-gradient(90deg, ${COLORMAP.map((rgb) => `rgb(${rgb})`)})` };
  const colorbar = el("span", { class: "colorbar", title: "Square-root scale", style });
  const legend = showLegend && div("legend", "0", colorbar, `${formatNumber(maxValue)} or more`);
  const strips = ["horizontal", "vertical"].map((direction) => createLabelStrip(labels, direction));
  return div("heatmap", strips, canvas, legend);
}

function mapToRgba(fraction) {
  const position = Math.sqrt(clamp(fraction, 0, 1)) * (COLORMAP.length - 1);
  const index = Math.min(Math.floor(position), COLORMAP.length - 2);
  const [lower, upper] = COLORMAP.slice(index);
  return [...lower.map((channel, i) => channel + (upper[i] - channel) * (position - index)), 255];
}

function createLabelStrip(labels, direction) {
  const segments = [...Map.groupBy(labels, (label) => label)].map(([label, members]) =>
    el("span", {
      title: label === OUTLIER_LABEL ? "Outliers" : `Cluster ${label}`,
      style: { flexGrow: members.length, background: getClusterColor(label) },
    }),
  );
  return div(`label-strip ${direction}`, segments);
}
