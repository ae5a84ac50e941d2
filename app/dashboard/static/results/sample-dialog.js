// One sample's dialog. Each sample shown is a history entry, so Back returns to the previous one.

import { createCloseButton, openDialog } from "../components/dialog.js";
import { createTable, defineColumn } from "../components/table.js";
import {
  createAlert,
  createBar,
  createNote,
  createPropertyList,
  createWarningList,
  div,
  el,
  setChildren,
} from "../dom.js";
import { OUTLIER_LABEL } from "../figures/colors.js";
import { formatCell, formatNumber, formatPercent, formatScore } from "../format.js";
import { createThumbnail } from "../resources.js";

const VALUE_BATCH_SIZE = 20;
const VALUE_COLUMNS = [
  defineColumn("Column", "name muted", ([name]) => name),
  defineColumn("Value", "name", ([, value]) => formatCell(value)),
];

/** Keep a dialog in step with `history.state`, and return the function that shows a sample index. */
export function createSampleDialog(result) {
  const { signal } = result;
  const pageHash = location.hash;
  const content = div("stack");
  let dialog = null;

  async function renderState() {
    const index = history.state?.sampleIndex;
    if (index === undefined || location.hash !== pageHash) {
      dialog?.remove(); // Unlike `close`, this fires no event.
      dialog = null;
      return;
    }
    if (!dialog) {
      setChildren(content, createNote("Loading…"));
      dialog = openDialog("Sample", div("dialog-close", createCloseButton()), content);
      dialog.addEventListener("close", () => history.state && history.go(-history.state.depth));
    }
    const sections = await loadSections(result, index).catch(createAlert);
    if (history.state?.sampleIndex !== index) return;
    setChildren(content, sections);
    dialog?.scrollTo(0, 0);
  }

  addEventListener("popstate", renderState, { signal });
  renderState(); // After a reload, or on returning from another page.
  return (sampleIndex) => {
    if (history.state?.sampleIndex === sampleIndex) return;
    history.pushState({ sampleIndex, depth: (history.state?.depth ?? 0) + 1 }, "");
    renderState();
  };
}

async function loadSections(result, index) {
  const [sample, { neighbors }] = await Promise.all([
    result.fetchView(`samples/${index}`),
    result.fetchView(`samples/${index}/neighbors`),
  ]);
  const { id, label, second_label, confidence, outlier_score, evidence, values } = sample;
  const hasSecondCluster = (second_label ?? OUTLIER_LABEL) !== OUTLIER_LABEL;
  const image = result.hasImages && createThumbnail(result.job, index);
  const createEvidence = (favors, title) => {
    const items = evidence.filter((item) => item.favors === favors);
    const list = el(
      "ul",
      {},
      items.map((item) => el("li", {}, item.description)),
    );
    return items.length > 0 && [el("h4", {}, title), list];
  };
  return [
    div("row sample-header", image, el("h3", {}, id)),
    createPropertyList([
      ["Cluster", result.createLabel(label)],
      ["Confidence", formatPercent(confidence, 0)],
      ["Second best", hasSecondCluster && result.createLabel(second_label)],
      ["Outlier score", outlier_score !== null && formatScore(outlier_score)],
    ]),
    createWarningList(sample.warnings),
    createEvidence("own", "What puts it in this cluster"),
    createEvidence("second", "What points to the second best"),
    values && el("h4", {}, "Values"),
    values && createTable(VALUE_COLUMNS, Object.entries(values), VALUE_BATCH_SIZE),
    el("h4", {}, "Strongest neighbors"),
    div("neighbors", createNeighborTable(result, neighbors)),
  ];
}

function createNeighborTable(result, neighbors) {
  if (neighbors.length === 0) return createNote("This sample has no affinity to any other.");
  const columns = [
    defineColumn("Id", "name", ({ index, id }) =>
      div("row", result.createSampleButton(index, id), result.hasImages && id),
    ),
    defineColumn("Cluster", "name", ({ label }) => result.createLabel(label)),
    defineColumn("Affinity", "number", ({ affinity }) => formatNumber(affinity)),
    defineColumn("", "desktop-only", ({ affinity }) => createBar(affinity / neighbors[0].affinity)),
  ];
  return createTable(columns, neighbors);
}
