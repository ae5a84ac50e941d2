import { div, el } from "../dom.js";

/** Define a table column; `renderCell(item)` returns the content of one cell. */
export const defineColumn = (title, className, renderCell) => ({ title, className, renderCell });

/** Create a table with a row per item. Past `batchSize` rows, a button appends the next batch. */
export function createTable(columns, items, batchSize = Infinity) {
  const headers = columns.map((c) => el("th", { class: c.className, scope: "col" }, c.title));
  const body = el("tbody");
  const createCells = (item) =>
    columns.map((c) => el("td", { class: c.className }, c.renderCell(item)));
  const table = el("table", {}, el("thead", {}, el("tr", {}, headers)), body);
  const createRow = (item) => el("tr", {}, createCells(item));
  return [div("scroll", table), renderInBatches(body, items, batchSize, createRow)];
}

/** Append the first batch of `items` to `parent`, and return the button that appends the next. */
export function renderInBatches(parent, items, batchSize, renderItem) {
  const button = el("button", { class: "load-more", onclick: appendBatch });
  function appendBatch() {
    const start = parent.childElementCount;
    parent.append(...items.slice(start, start + batchSize).map(renderItem));
    const remainingCount = items.length - parent.childElementCount;
    button.textContent = `Show more (${remainingCount} left)`;
    button.hidden = remainingCount === 0;
  }
  appendBatch();
  return button;
}
