import { fetchFeatures } from "../api.js";
import { disableIfReadOnly } from "../auth.js";
import { createActionButton } from "../components/dialog.js";
import { openFormDialog } from "../components/form.js";
import { loadTaskTable } from "../components/lists.js";
import { createCard, createNote, div, el } from "../dom.js";
import { chooseFile, startUpload } from "../uploads.js";

async function uploadExample() {
  const response = await fetch("/dashboard/example.csv");
  startUpload({ file: new File([await response.blob()], "example.csv") });
}

const uploadChosenFile = async () => startUpload({ file: await chooseFile() });

const openImportDialog = () =>
  openFormDialog("Import from storage", {
    schemas: { url: { placeholder: "" } },
    submitLabel: "Import",
    onSubmit: ({ url }) => url && startUpload({ url }),
  });

/** Render the drop zone and the most recent jobs. */
export async function renderHomePage({ signal, setContent }) {
  const [jobTable, { imports }] = await Promise.all([
    loadTaskTable("job", { limit: 5 }, signal),
    fetchFeatures(signal),
  ]);
  const buttons = [
    createActionButton("Choose a file", uploadChosenFile, {
      class: "primary",
      ...disableIfReadOnly(),
    }),
    imports && createActionButton("Import from storage", openImportDialog, disableIfReadOnly()),
    createActionButton("Try an example", uploadExample, disableIfReadOnly()),
  ];
  const dropZone = el(
    "section",
    { class: "drop-zone" },
    el("img", { src: "/dashboard/icon.svg", alt: "" }),
    el("h1", {}, "Drop a file to find its clusters"),
    createNote(
      "A table (CSV, Excel, Parquet, JSON), an array (NumPy, MATLAB, HDF5), or a zip of images or documents.",
    ),
    div("actions", buttons),
  );
  setContent("New", dropZone, !jobTable.isEmpty && createCard("Recent jobs", jobTable.node));
}
