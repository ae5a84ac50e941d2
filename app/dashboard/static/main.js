// The hash router, and the window's file drop handler.

import { signIn } from "./auth.js";
import { createAlert, div, el } from "./dom.js";
import { renderDatasetPage, renderUploadPage } from "./pages/dataset.js";
import { renderHomePage } from "./pages/home.js";
import { renderJobPage } from "./pages/job.js";
import { renderListPage } from "./pages/lists.js";
import { uploadDroppedFile } from "./uploads.js";

// A handler receives { id, query, signal, setContent }. `signal` aborts on the next navigation.
const ROUTES = {
  "": renderHomePage,
  upload: renderUploadPage,
  jobs: (context) => renderListPage("job", context),
  "jobs/id": renderJobPage,
  datasets: (context) => renderListPage("dataset", context),
  "datasets/id": renderDatasetPage,
};
let pageController = new AbortController();
let renderedPath = null;

async function renderRoute() {
  pageController.abort();
  pageController = new AbortController();
  const { signal } = pageController;
  const [path, queryString] = location.hash.slice(2).split("?");
  const [section, id] = path.split("/");
  const main = document.querySelector("main");
  const setContent = (title, ...content) => {
    signal.throwIfAborted();
    document.title = `${title} · LoomSC`;
    main.replaceChildren(div("page", content));
    main.inert = false;
  };
  for (const link of document.querySelectorAll(".site-header nav a")) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  }
  // Between the tabs or filters of one page, the old content stays until the new one is ready.
  if (path === renderedPath) main.inert = true;
  else setContent("Loading", el("p", { class: "muted loading" }, "Loading…"));
  renderedPath = path;
  for (const dialog of document.querySelectorAll("dialog:not(.sign-in)")) dialog.remove();
  try {
    const renderPage = ROUTES[id ? `${section}/id` : section];
    if (!renderPage) throw new Error("There is no such page.");
    await signIn();
    const query = new URLSearchParams(queryString);
    await renderPage({ id: encodeURIComponent(id), query, signal, setContent });
  } catch (error) {
    if (signal.aborted) return;
    const retryButton = el("button", { onclick: renderRoute }, "Try again");
    setContent("Error", createAlert(error), div("actions", retryButton));
  }
}

function handleDragEvent(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop") uploadDroppedFile(event.dataTransfer);
}

for (const type of ["dragover", "dragleave", "drop"]) addEventListener(type, handleDragEvent);
addEventListener("hashchange", renderRoute);
renderRoute();
