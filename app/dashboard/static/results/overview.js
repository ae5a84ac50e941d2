// The Clusters tab: the summary, the levels, and the map beside the clusters' cards.

import { ignoreError, startJob } from "../api.js";
import { disableIfReadOnly } from "../auth.js";
import { createActionButton } from "../components/dialog.js";
import { rewordNotice } from "../components/field-texts.js";
import { openFormDialog } from "../components/form.js";
import { renderInBatches } from "../components/table.js";
import { createWebhookCard } from "../components/webhook.js";
import {
  createCard,
  createNote,
  createTiles,
  createWarningList,
  div,
  el,
  setChildren,
} from "../dom.js";
import { createMap } from "../figures/map.js";
import {
  formatCount,
  formatDuration,
  formatInteger,
  formatPercent,
  formatScore,
} from "../format.js";
import { createClusterCard } from "./cluster-card.js";
import { createReferenceCard } from "./reference.js";
import { createSamplingNote } from "./result.js";

const SCORE_LABELS = { acc: "Accuracy", nmi: "NMI", ari: "ARI" };
const CARD_BATCH_SIZE = 12;

/** Resolve to the content of the Clusters tab. */
export async function loadOverviewTab(result) {
  const { job, signal } = result;
  const [embedding, hierarchy] = await Promise.all([
    result.fetchView("embedding"),
    result.fetchView("hierarchy").catch(ignoreError("rerun_required")),
  ]);
  return [
    createSummaryTiles(result),
    createWarningList(selectWarnings(result)),
    createReferenceCard(result),
    createLevelButtons(job, hierarchy),
    createExplorer(result, embedding),
    createWebhookCard(job, signal),
  ];
}

function selectWarnings({ job, dataset, warnings }) {
  const { n_set_aside, id_column } = dataset?.reading ?? {};
  // That the id column is no feature needs no attention.
  const hiddenCode = n_set_aside === 1 && id_column && "columns_set_aside";
  return [...job.warnings, ...warnings].filter(({ code }) => code !== hiddenCode).map(rewordNotice);
}

function createSummaryTiles({ job, outlierCount }) {
  const { summary, started_at, finished_at } = job;
  const unusualCount = outlierCount || summary.n_outliers;
  return createTiles([
    ["Clusters", formatInteger(summary.n_clusters)],
    ["Samples", formatInteger(summary.n_samples)],
    ["Outliers", unusualCount != null && formatInteger(unusualCount), "Outlier score above 1"],
    ...Object.entries(summary.scores ?? {}).map(([name, value]) => [
      SCORE_LABELS[name],
      formatPercent(value),
      "Agreement with the file's own labels",
    ]),
    ["Time", formatDuration((new Date(finished_at) - new Date(started_at)) / 1000)],
  ]);
}

function createLevelButtons(job, hierarchy) {
  if (!hierarchy) return createNote("Other numbers of clusters need a rerun of this job.");
  const attributes = { class: "small", ...disableIfReadOnly() };
  const recut = (values) =>
    startJob(`${job.links.self}/recut?wait=1`, { name: job.name, tags: job.tags, ...values });
  const buttons = hierarchy.levels
    .filter((level) => level.n_clusters !== job.summary.n_clusters)
    .map(({ n_clusters, score }) =>
      createActionButton(
        [formatCount(n_clusters, "cluster"), el("small", {}, `score ${formatScore(score)}`)],
        () => recut({ n_clusters }),
        attributes,
      ),
    );
  const help = `From 1 to ${formatInteger(hierarchy.leaf_sizes.length)}.`;
  const onclick = () =>
    openFormDialog("Another level", {
      note: createNote("A new job cuts the stored hierarchy, without fitting again."),
      schemas: { n_clusters: { placeholder: "", help } },
      submitLabel: "Show",
      onSubmit: recut,
    });
  const otherButton = el("button", { ...attributes, onclick }, "Another number");
  return div("actions levels", createNote("Other levels:"), buttons, otherButton);
}

function createExplorer(result, embedding) {
  const { groups, getName, showSample, signal } = result;
  const map = createMap(embedding, { getName, onSelect: showSample, signal });
  const legend = el("div", { class: "map-legend", role: "group", "aria-label": "Legend" });
  const cardContainer = el("section", { class: "stack", "aria-label": "Clusters" });
  let selectedLabel = null;

  function highlightOnHover(node, label) {
    node.onpointerenter = ({ pointerType }) => pointerType === "mouse" && map.highlight(label);
    node.onpointerleave = () => map.highlight(selectedLabel);
    return node;
  }

  function selectCluster(label) {
    selectedLabel = label === selectedLabel ? null : label;
    groups.forEach((group, i) => (legend.children[i].ariaPressed = group.label === selectedLabel));
    map.highlight(selectedLabel);
    renderCards();
  }

  function createLegendEntry({ label, size }) {
    const attributes = {
      "aria-pressed": String(label === selectedLabel),
      onclick: () => selectCluster(label),
    };
    const count = el("small", {}, formatInteger(size));
    return highlightOnHover(el("button", attributes, result.createLabel(label), count), label);
  }

  function createGroupCard(group) {
    const card = createClusterCard(result, group, () => {
      card.replaceWith(createGroupCard(group));
      setChildren(legend, groups.map(createLegendEntry));
    });
    return highlightOnHover(card, group.label);
  }

  function renderCards() {
    const cards = div("stack");
    const visibleGroups = groups.filter(({ label }) => [null, label].includes(selectedLabel));
    const moreButton = renderInBatches(cards, visibleGroups, CARD_BATCH_SIZE, createGroupCard);
    const clearAttributes = { class: "load-more", onclick: () => selectCluster(null) };
    const clearButton =
      selectedLabel !== null && el("button", clearAttributes, "Show all clusters");
    setChildren(cardContainer, cards, moreButton, clearButton);
  }

  setChildren(legend, groups.map(createLegendEntry));
  renderCards();
  const note = createNote("Similar samples lie close. Click a point, or a cluster in the legend.");
  const samplingNote = createSamplingNote(embedding.sample_size, "The map");
  return div("explorer", createCard("Map", note, map.node, legend, samplingNote), cardContainer);
}
