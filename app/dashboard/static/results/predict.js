// The Predict tab: labels for a new file, and its drift from the training data.

import { buildUrl, callApi, fetchJson, pollTask } from "../api.js";
import { disableIfReadOnly } from "../auth.js";
import { createActionButton } from "../components/dialog.js";
import { loadPager } from "../components/pager.js";
import { createTable, defineColumn } from "../components/table.js";
import {
  createAlert,
  createBadge,
  createCard,
  createNote,
  createTiles,
  createWarningList,
  div,
  el,
  setChildren,
} from "../dom.js";
import { formatInteger, formatOptional, formatPercent, formatScore } from "../format.js";
import { createDownloadButton } from "../resources.js";
import { chooseFile } from "../uploads.js";

const PAGE_SIZE = 25;
const DRIFT_BATCH_SIZE = 12;
const REASON_TEXTS = {
  cluster_shares: "The clusters have other shares than in the training data.",
  outlier_share: "More rows are outliers than in the training data.",
};

/** Create the Predict tab. Its prediction is deleted when it is replaced or the tab is left. */
export function createPredictTab(result) {
  const { job, signal } = result;
  const output = div("page");
  let prediction = null;

  function deletePrediction() {
    if (prediction) callApi("DELETE", prediction.links.self).catch(console.warn);
    prediction = null;
  }

  async function predictFile(file) {
    const bar = el("progress", { "aria-label": "Prediction" });
    const onProgress = (fraction) =>
      fraction < 1 ? (bar.value = fraction) : bar.removeAttribute("value");
    deletePrediction();
    setChildren(output, createCard(file.name, bar));
    // With wait=0 the prediction is stored, so that its labels can be read in pages.
    const path = buildUrl(job.links.predict, { filename: file.name, wait: 0 });
    prediction = await callApi("POST", path, { file, signal, onProgress });
    prediction = await pollTask(prediction, signal);
    if (prediction.error) throw prediction.error;
    return loadPrediction(result, { ...prediction, filename: file.name });
  }

  const chooseAndPredict = async () =>
    setChildren(output, await predictFile(await chooseFile()).catch(createAlert));
  signal.addEventListener("abort", deletePrediction);
  const attributes = { class: "primary", ...disableIfReadOnly() };
  const card = createCard(
    "Label new data",
    createNote(
      "Each row of a file like this job's goes into one of these clusters. The clusters do not change.",
    ),
    div("actions", createActionButton("Choose a file", chooseAndPredict, attributes)),
  );
  return [card, output];
}

async function loadPrediction(result, prediction) {
  const { links, n_samples: total } = prediction;
  const fetchRows = (offset) =>
    fetchJson(buildUrl(links.labels, { offset, limit: PAGE_SIZE }), result.signal);
  const firstRows = await fetchRows(0);
  const pager = await loadPager({
    pageSize: PAGE_SIZE,
    async fetchPage(offset) {
      const rows = offset ? await fetchRows(offset) : firstRows;
      const nextOffset = Number(offset) + PAGE_SIZE;
      return {
        rows,
        items: [...rows.ids.keys()],
        total,
        next_cursor: nextOffset < total && nextOffset,
      };
    },
    renderPage({ rows, items }) {
      const columns = [
        defineColumn("Id", "id", (row) => rows.ids[row]),
        defineColumn("Cluster", "name", (row) => result.createLabel(rows.labels[row])),
        defineColumn("Confidence", "number", (row) => formatPercent(rows.confidence[row], 0)),
        defineColumn("Outlier score", "number", (row) =>
          formatOptional(rows.outlier_scores?.[row], formatScore),
        ),
      ];
      return createTable(columns, items);
    },
  });
  const download = {
    task: prediction,
    path: `${links.labels}?format=csv&details=true`,
    suffix: "predictions.csv",
  };
  const actions = div("actions", createDownloadButton("Download predictions", download));
  return [
    createWarningList(prediction.warnings),
    firstRows.drift && createDriftCard(result, firstRows.drift),
    createCard("Predictions", createNote(prediction.filename), actions, pager.node),
  ];
}

function createDriftCard(result, drift) {
  const columns = [
    defineColumn("Cluster", "name", ({ label }) => result.createLabel(label)),
    defineColumn("Training", "number", (row) => formatPercent(row.training_share)),
    defineColumn("This file", "number", (row) => formatPercent(row.share)),
    defineColumn("", "", (row) => row.is_drifted && createBadge("shifted")),
  ];
  const rows = drift.clusters.toSorted((a, b) => b.is_drifted - a.is_drifted);
  const verdict = drift.is_drifted
    ? createWarningList(drift.reasons.map((reason) => ({ message: REASON_TEXTS[reason] })))
    : createNote("This file resembles the training data.");
  const tiles = createTiles([
    ["Rows", formatInteger(drift.row_count)],
    ["Outliers", formatOptional(drift.outlier_share, formatPercent)],
    ["Outliers in training", formatOptional(drift.training_outlier_share, formatPercent)],
  ]);
  return createCard("Drift", verdict, tiles, createTable(columns, rows, DRIFT_BATCH_SIZE));
}
