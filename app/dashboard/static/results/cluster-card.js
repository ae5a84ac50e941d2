import { callApi, startJob } from "../api.js";
import { disableIfReadOnly } from "../auth.js";
import { openFormDialog } from "../components/form.js";
import { joinDetails } from "../components/tasks.js";
import { createNote, div, el } from "../dom.js";
import { OUTLIER_LABEL, getClusterColor } from "../figures/colors.js";
import { formatCount, formatPercent } from "../format.js";
import { createFeatureRow } from "./features.js";
import { createSamplingNote } from "./result.js";

const MAX_OPEN_FEATURES = 3;
const MAX_TYPICAL_IDS = 4;

/** Create the card that says what `cluster` is. `onRename` is called after its name has changed. */
export function createClusterCard(result, cluster, onRename) {
  const { label, size, stability } = cluster;
  const isOutliers = label === OUTLIER_LABEL;
  const sort = isOutliers ? "-outlier_score" : "-confidence";
  const href = result.buildLink({ tab: "samples", cluster: label, sort });
  const createButton = (text, onclick, disabled) =>
    el("button", { class: "small", onclick, disabled, ...disableIfReadOnly() }, text);
  const actions = [
    el("a", { class: "button small", href }, "Members"),
    !isOutliers && createButton("Rename", () => openRenameDialog(result, cluster, onRename)),
    !isOutliers && createButton("Split", () => openSplitDialog(result, cluster), !result.dataset),
  ];
  const stabilityTitle = "How far the other candidate clusterings agree on its members";
  const details = joinDetails(
    formatCount(size, result.hasImages ? "image" : "sample"),
    formatPercent(size / result.job.summary.n_samples),
    stability != null &&
      el("span", { title: stabilityTitle }, `stability ${formatPercent(stability, 0)}`),
  );
  const title = el("div", {}, el("h3", {}, result.createLabel(label)), createNote(details));
  return el(
    "article",
    { class: "card cluster-card", style: { borderLeftColor: getClusterColor(label) } },
    div("heading", title, div("actions", actions)),
    isOutliers
      ? createNote("These samples fit no cluster well.")
      : [createRule(cluster.rule), createFeatures(cluster), createExemplars(result, cluster)],
  );
}

function createRule(rule) {
  if (!rule) return null;
  const createScore = (name, value, title) =>
    el("span", { title }, `${name} ${formatPercent(value, 0)}`);
  const scores = joinDetails(
    createScore("precision", rule.precision, "The share of matching rows that are in this cluster"),
    createScore("recall", rule.recall, "The share of this cluster's rows that match"),
    rule.sample_size && `from ${formatCount(rule.sample_size, "sample")}`,
  );
  return div("rule", el("code", {}, rule.text), el("small", {}, scores));
}

function createFeatures({ label, top_features, sample_size }) {
  const rows = top_features.map((feature) => createFeatureRow(feature, getClusterColor(label)));
  const otherRows = rows.splice(MAX_OPEN_FEATURES);
  const createList = (items) => el("ul", { class: "features" }, items);
  const summary = el("summary", {}, formatCount(otherRows.length, "more feature"));
  return [
    rows.length > 0 && createList(rows),
    otherRows.length > 0 && el("details", {}, summary, createList(otherRows)),
    createSamplingNote(sample_size, "This profile"),
  ];
}

function createExemplars(result, { exemplars, exemplar_ids }) {
  const buttons = exemplars
    .slice(0, result.hasImages ? undefined : MAX_TYPICAL_IDS)
    .map((index, rank) => result.createSampleButton(index, exemplar_ids[rank]));
  if (result.hasImages) return div("exemplars", buttons);
  return div("chips", el("small", {}, "Typical"), buttons);
}

function openRenameDialog({ job }, cluster, onRename) {
  const help = "Exports and reports use it. Leave it empty for the generated name.";
  openFormDialog(`Rename cluster ${cluster.label}`, {
    schemas: { name: { placeholder: cluster.generated_name, help } },
    values: { name: cluster.name === cluster.generated_name ? "" : cluster.name },
    submitLabel: "Save",
    async onSubmit({ name = null }) {
      const path = `${job.links.clusters}/${cluster.label}`;
      Object.assign(cluster, await callApi("PATCH", path, { json: { name } }));
      onRename();
    },
  });
}

function openSplitDialog({ job }, { label, name, size }) {
  openFormDialog(`Split cluster ${label}`, {
    note: createNote(
      `A new job clusters its ${formatCount(size, "sample")}. This job stays as it is.`,
    ),
    schemas: { n_clusters: {}, name: { placeholder: "" } },
    values: { name },
    submitLabel: "Split",
    onSubmit: (values) => startJob(`${job.links.clusters}/${label}/split`, values),
  });
}
