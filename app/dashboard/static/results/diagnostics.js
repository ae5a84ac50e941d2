// The Diagnostics tab: how the fit went, and what it compared.

import { createTable, defineColumn } from "../components/table.js";
import { createBar, createCard, createNote, createPropertyList, div, el } from "../dom.js";
import { createSpectrumChart } from "../figures/charts.js";
import { createHeatmap } from "../figures/heatmap.js";
import { createConvergenceCard } from "../figures/training.js";
import {
  formatCount,
  formatDuration,
  formatIdentifier,
  formatInteger,
  formatNumber,
  formatOptional,
  formatPercent,
  formatScore,
} from "../format.js";
import { createSamplingNote } from "./result.js";

const BATCH_SIZE = 12;

/** Resolve to the content of the Diagnostics tab. */
export async function loadDiagnosticsTab(result) {
  const { job, signal } = result;
  const [diagnostics, affinity] = await Promise.all(
    ["diagnostics", "affinity"].map((route) => result.fetchView(route)),
  );
  const { sampled } = diagnostics;
  const changeNote = createSamplingNote(sampled.affinity_change, "The change");
  const convergence = createConvergenceCard(signal, changeNote);
  convergence.update(diagnostics);
  const affinityCard = createCard(
    "Affinity",
    createNote("Samples sorted by cluster. Clear clusters are dark blocks on the diagonal."),
    createHeatmap(affinity),
    createSamplingNote(affinity.sample_size),
  );
  const spectrumCard = createCard(
    "Spectrum",
    createNote("One blue eigenvalue per cluster. Clear clusters leave a drop before the grey."),
    createSpectrumChart(diagnostics.eigenvalues, job.summary.n_clusters, signal),
    createSamplingNote(sampled.eigenvalues_past_k, "The grey part"),
    createSamplingNote(sampled.eigenvalues),
  );
  return [
    div("figures", affinityCard, spectrumCard, createWeightsCard(diagnostics)),
    createStatisticsCard(result, sampled),
    createCandidatesCard(diagnostics),
    convergence.node,
    div("figures", createParamsCard(job), createChecksCard(diagnostics)),
  ];
}

function createWeightsCard({ feature_weights }) {
  if (!feature_weights) return null;
  const rows = Object.entries(feature_weights).sort(([, a], [, b]) => b - a);
  const columns = [
    defineColumn("Column", "name", ([name]) => name),
    defineColumn("Weight", "number", ([, weight]) => [
      createBar(weight / (rows[0][1] || 1)),
      formatScore(weight),
    ]),
  ];
  const note = createNote("How much each column counted. A weight of 0 had no effect.");
  return createCard("Column weights", note, createTable(columns, rows, BATCH_SIZE));
}

function createCandidatesCard({ candidates_tried: candidates }) {
  if (!candidates?.length) return null;
  const columns = [
    defineColumn("Method", "", (candidate) => candidate.route),
    defineColumn("Variant", "name", (candidate) => candidate.variant),
    defineColumn("Clusters", "number", (candidate) => candidate.n_clusters),
    defineColumn("Score", "number", (candidate) => formatNumber(candidate.score)),
    defineColumn("Agreement", "number", (candidate) =>
      formatOptional(candidate.agreement, formatScore),
    ),
  ];
  const note = createNote("The first was selected. Agreement is the mean ARI with the others.");
  return createCard("Candidates tried", note, createTable(columns, candidates, BATCH_SIZE));
}

function createStatisticsCard(result, sampled) {
  const columns = [
    defineColumn("Cluster", "wide", ({ label }) => result.createLabel(label)),
    defineColumn("Size", "number", ({ size }) => formatInteger(size)),
    defineColumn("Dimension", "number", (cluster) => cluster.subspace_dimension),
    defineColumn("Connectivity", "number", (cluster) => cluster.connectivity.toFixed(3)),
    defineColumn("Conductance", "number", (cluster) => cluster.conductance.toFixed(3)),
  ];
  return createCard(
    "Cluster statistics",
    createNote(
      "Dimension is how many directions a cluster spans. Connectivity near 0 means that it falls ",
      "into pieces. Conductance is the share of its affinity that leaves it: lower is better.",
    ),
    createTable(columns, result.clusters, BATCH_SIZE),
    createSamplingNote(sampled.connectivity, "Connectivity"),
    createSamplingNote(sampled.conductance, "Conductance"),
  );
}

function createParamsCard({ resolved, params }) {
  const entries = Object.entries({ preset: params.preset, ...resolved }).map(([name, value]) => [
    name,
    value != null && [String(value), name in params && el("small", {}, " given")],
  ]);
  return createCard("Parameters as used", createPropertyList(entries));
}

function createSubsection(title, values, formatValue) {
  const entries = Object.entries(values).map(([name, value]) => [
    formatIdentifier(name),
    formatValue(value),
  ]);
  return entries.length > 0 && [el("h3", {}, title), createPropertyList(entries)];
}

function createChecksCard({ eigengap, self_affinity_share, degrees, residuals, timings, sampled }) {
  return createCard(
    "Checks",
    createPropertyList([
      ["Eigengap", formatNumber(eigengap)],
      ["Self-affinity", self_affinity_share != null && formatPercent(self_affinity_share)],
      ["Smallest degree", formatNumber(degrees.min)],
      ["Median degree", formatNumber(degrees.median)],
      ["Largest degree", formatNumber(degrees.max)],
      ["Samples without ties", formatInteger(degrees.zero_count)],
      ["Factor orthogonality", formatNumber(residuals.orthogonality)],
      ["Eigenpair residual", formatNumber(residuals.eigenpair)],
      ["Eigenvector orthogonality", formatNumber(residuals.eigenvector_orthogonality)],
    ]),
    createSubsection("Time per stage", timings, formatDuration),
    createSubsection("Figures taken from a sample", sampled, (size) => formatCount(size, "sample")),
  );
}
