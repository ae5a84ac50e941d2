// The 2-D map of the samples. index.html loads Chart.js's zoom plugin, which registers itself.

import { div, el } from "../dom.js";
import { createScatterChart } from "./charts.js";
import { getClusterColor } from "./colors.js";

const DIMMED_COLOR = "#d9dfe8";
const ZOOM_FACTOR = 1.5;

/**
 * Plot `embedding`, with a Chart.js dataset per label. `onSelect` receives a clicked sample's
 * index. `highlight(label)` dims the other clusters, and `highlight(null)` restores them.
 */
export function createMap(embedding, { getName, onSelect, signal }) {
  const { indices, ids, x, y, labels } = embedding;
  const points = indices.map((index, i) => ({ x: x[i], y: y[i], id: ids[i], index }));
  const datasets = [...Map.groupBy(points, (_, i) => labels[i])].map(([clusterLabel, data]) => ({
    clusterLabel,
    data,
    backgroundColor: getClusterColor(clusterLabel),
    borderColor: "#ffffff99",
    borderWidth: 0.5,
    pointRadius: points.length > 500 ? 3 : 4.5,
    pointHoverRadius: 7,
    pointHitRadius: 6,
  }));
  const getPoint = ({ datasetIndex, index }) => datasets[datasetIndex].data[index];
  const updateZoomState = () => node.classList.toggle("zoomed", chart.getZoomLevel() > 1);
  const hiddenAxis = { display: false, grace: "4%" };
  const originalLimits = { min: "original", max: "original" };
  const options = {
    layout: { padding: { top: 24 } }, // For the zoom buttons.
    interaction: { mode: "nearest", intersect: true },
    onClick: (_, [element]) => element && onSelect(getPoint(element).index),
    onHover: (_, [element], { canvas }) => (canvas.style.cursor = element ? "pointer" : ""),
    plugins: {
      tooltip: {
        filter: (_, rank) => rank === 0, // Duplicate samples share a position.
        callbacks: {
          title: ([item]) => String(item?.raw.id),
          label: ({ dataset }) => getName(dataset.clusterLabel),
        },
      },
      zoom: {
        limits: { x: originalLimits, y: originalLimits },
        pan: { enabled: true },
        // Without a modifier, the wheel could not scroll the page past the map.
        zoom: {
          wheel: { enabled: true, modifierKey: "ctrl" },
          pinch: { enabled: true },
          onZoom: updateZoomState,
        },
      },
    },
    scales: { x: hiddenAxis, y: hiddenAxis },
  };
  const description = "The samples in two dimensions, colored by cluster";
  const { node, chart } = createScatterChart(description, datasets, options, signal);
  function createButton(text, title, changeZoom) {
    const onclick = () => (changeZoom(), updateZoomState());
    return el("button", { class: "small", title, "aria-label": title, onclick }, text);
  }
  node.classList.add("map");
  node.append(
    div(
      "map-controls",
      createButton("+", "Zoom in", () => chart.zoom(ZOOM_FACTOR)),
      createButton("−", "Zoom out", () => chart.zoom(1 / ZOOM_FACTOR)),
      createButton("Reset", "Reset zoom", () => chart.resetZoom()),
    ),
  );

  function highlight(label) {
    if (signal.aborted) return;
    for (const dataset of datasets) {
      const isDimmed = label !== null && dataset.clusterLabel !== label;
      dataset.backgroundColor = isDimmed ? DIMMED_COLOR : getClusterColor(dataset.clusterLabel);
      dataset.order = Number(isDimmed); // A lower order is drawn on top.
    }
    chart.update();
  }
  return { node, highlight };
}
