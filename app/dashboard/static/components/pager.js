import { createAlert, div, el, setChildren } from "../dom.js";
import { formatInteger } from "../format.js";

/**
 * Resolve to a view of one page at a time. `fetchPage(cursor)` resolves to `{ items, next_cursor,
 * total? }`, and `renderPage(page)` returns its content. `refresh` fetches the current page again.
 */
export async function loadPager({ fetchPage, renderPage, pageSize }) {
  const [content, errorContainer] = [div("stack"), el("div")];
  const rangeLabel = el("span", { class: "muted", role: "status" });
  const createButton = (text, getCursors) =>
    el("button", { class: "small", onclick: () => turnPage(getCursors()) }, text);
  const previousButton = createButton("Previous", () => cursors.slice(0, -1));
  const nextButton = createButton("Next", () => [...cursors, page.next_cursor]);
  const controls = div("pager", previousButton, rangeLabel, nextButton);
  let cursors = [""]; // Of the current page and of all before it.
  let page = null;
  let requestCount = 0;

  async function showPage(newCursors) {
    const requestNumber = ++requestCount;
    const newPage = await fetchPage(newCursors.at(-1));
    if (requestNumber !== requestCount) return;
    // Rendering an unchanged page would reset the focus and the text selection.
    if (JSON.stringify(newPage) !== JSON.stringify(page)) setChildren(content, renderPage(newPage));
    [page, cursors] = [newPage, newCursors];
    const start = pageSize * (cursors.length - 1);
    const range = [start + 1, start + page.items.length].map(formatInteger).join("–");
    const total = page.total ? ` of ${formatInteger(page.total)}` : "";
    rangeLabel.textContent = page.items.length ? range + total : "";
    previousButton.disabled = cursors.length === 1;
    nextButton.disabled = !page.next_cursor;
    controls.hidden = previousButton.disabled && nextButton.disabled;
    setChildren(errorContainer);
  }

  const showFailure = (error) => setChildren(errorContainer, createAlert(error));

  async function turnPage(newCursors) {
    content.ariaBusy = true;
    await showPage(newCursors).catch(showFailure);
    content.ariaBusy = null;
  }

  await showPage(cursors);
  return {
    node: div("stack", controls, errorContainer, content),
    isEmpty: page.items.length === 0,
    refresh: async () => content.ariaBusy || showPage(cursors).catch(showFailure),
  };
}
