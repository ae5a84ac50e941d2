// Charts drawn by Chart.js, which index.html loads as a global.

import { div, el } from "../dom.js";
import { formatNumber } from "../format.js";
import { ACCENT_COLOR, MUTED_COLOR } from "./colors.js";

const { Chart } = window;
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
Object.assign(Chart.defaults, {
  color: "#5b6779",
  borderColor: "#e9edf2",
  locale: "en",
  animation: false,
  maintainAspectRatio: false,
});
Chart.defaults.plugins.legend.display = false;

const NEAREST_ALONG_X = { mode: "nearest", axis: "x", intersect: false };

const defineAxis = (text, options) => ({ title: { display: true, text }, ...options });

/** Create a scatter chart that is destroyed when `signal` aborts. */
export function createScatterChart(description, datasets, options, signal) {
  const canvas = el("canvas", { role: "img", "aria-label": description });
  const node = div("chart", canvas);
  const chart = new Chart(canvas, { type: "scatter", data: { datasets }, options });
  signal.addEventListener("abort", () => chart.destroy());
  return { node, chart };
}

/** Plot `eigenvalues`, highlighting the first `nClusters`. */
export function createSpectrumChart(eigenvalues, nClusters, signal) {
  const series = {
    data: eigenvalues.map((y, index) => ({ x: index + 1, y })),
    showLine: true,
    borderColor: MUTED_COLOR,
    borderWidth: 1,
    pointBackgroundColor: ({ dataIndex }) => (dataIndex < nClusters ? ACCENT_COLOR : MUTED_COLOR),
    pointBorderWidth: 0,
    pointRadius: eigenvalues.length > 60 ? 2.5 : 4.5,
  };
  const formatTooltip = ({ raw }) => `Eigenvalue ${raw.x}: ${raw.y.toFixed(5)}`;
  const ticks = { precision: 0, includeBounds: false };
  const options = {
    interaction: NEAREST_ALONG_X,
    plugins: { tooltip: { callbacks: { label: formatTooltip } } },
    scales: {
      x: defineAxis("Number", { min: 0, max: eigenvalues.length + 1, ticks }),
      y: defineAxis("Eigenvalue", { ticks: { maxTicksLimit: 7 } }),
    },
    clip: false,
  };
  return createScatterChart("The leading eigenvalues", [series], options, signal).node;
}

function roundLimitsToDecades(scale) {
  scale.min = 10 ** Math.floor(Math.log10(scale.min));
  scale.max = 10 ** Math.ceil(Math.log10(scale.max));
}

function setDecadeTicks(scale) {
  const [min, max] = [scale.min, scale.max].map((limit) => Math.round(Math.log10(limit)));
  scale.ticks = Array.from({ length: max - min + 1 }, (_, i) => ({ value: 10 ** (min + i) }));
}

/** Create a logarithmic line chart over epochs. `setSeries` takes Chart.js datasets. */
export function createCurveChart(description, signal) {
  const formatTooltip = ({ dataset, raw }) =>
    `${dataset.label}, epoch ${raw.x}: ${formatNumber(raw.y)}`;
  const options = {
    interaction: NEAREST_ALONG_X,
    plugins: {
      legend: { display: true, position: "bottom", labels: { boxWidth: 14, boxHeight: 1 } },
      tooltip: { callbacks: { label: formatTooltip } },
    },
    scales: {
      x: defineAxis("Epoch", { min: 0, ticks: { precision: 0, maxTicksLimit: 6, maxRotation: 0 } }),
      y: {
        type: "logarithmic",
        ticks: { callback: formatNumber },
        afterDataLimits: roundLimitsToDecades,
        afterBuildTicks: setDecadeTicks,
      },
    },
  };
  const { node, chart } = createScatterChart(description, [], options, signal);
  function setSeries(series) {
    chart.data.datasets = series.map((curve) => ({
      ...curve,
      showLine: true,
      borderWidth: 2,
      pointRadius: curve.data.length > 1 ? 0 : 3,
    }));
    chart.update();
  }
  return { node, setSeries };
}
