import { createCard, div, el } from "../dom.js";
import { createCurveChart } from "./charts.js";
import { ACCENT_COLOR, MUTED_COLOR } from "./colors.js";
import { createHeatmap } from "./heatmap.js";

const CURVE_TITLES = {
  reconstruction_loss: "Reconstruction loss",
  factor_loss: "Factor loss",
  affinity_change: "Relative change of the affinity",
};
const PHASE_STYLES = {
  pretrain: { label: "Pretraining", borderColor: MUTED_COLOR },
  joint: { label: "Joint training", borderColor: ACCENT_COLOR },
};

/** Create the card of loss curves and affinity snapshots, hidden until `update` receives epochs. */
export function createConvergenceCard(signal, footnote) {
  const curves = Object.entries(CURVE_TITLES).map(([field, title]) => {
    const { node, setSeries } = createCurveChart(title, signal);
    return { field, setSeries, figure: el("figure", {}, el("figcaption", {}, title), node) };
  });
  const figures = curves.map((curve) => curve.figure);
  const snapshotGrid = div("snapshots");
  const node = createCard("Convergence", div("curves", figures), footnote, snapshotGrid);
  node.hidden = true;

  function update({ convergence, snapshots }) {
    node.hidden = convergence.length === 0;
    for (const { field, setSeries, figure } of curves) {
      const positiveEpochs = convergence.filter((epoch) => epoch[field] > 0);
      figure.hidden = positiveEpochs.length === 0;
      setSeries(
        [...Map.groupBy(positiveEpochs, (epoch) => epoch.phase)].map(([phase, epochs]) => ({
          ...PHASE_STYLES[phase],
          data: epochs.map((epoch) => ({ x: epoch.epoch, y: epoch[field] })),
        })),
      );
    }
    if (snapshots.length !== snapshotGrid.childElementCount) {
      snapshotGrid.replaceChildren(...snapshots.map(createSnapshotFigure));
    }
  }
  return { node, update };
}

function createSnapshotFigure({ epoch, heatmap }) {
  const sampleNote = heatmap.sample_size && el("small", {}, ` from ${heatmap.sample_size} samples`);
  const caption = el("figcaption", {}, `Affinity at epoch ${epoch}`, sampleNote);
  return el("figure", {}, caption, createHeatmap(heatmap, { showLegend: false }));
}
