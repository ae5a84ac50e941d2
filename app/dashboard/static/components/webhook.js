import { fetchJson } from "../api.js";
import { createBadge, createCard, createNote, div, el, setChildren } from "../dom.js";
import { formatTimestamp } from "../format.js";
import { createTable, defineColumn } from "./table.js";

const REFRESH_MILLISECONDS = 2000;
const COLUMNS = [
  defineColumn("Attempt", "nowrap", ({ started_at }) => formatTimestamp(started_at)),
  defineColumn("Status", "", ({ status_code }) => status_code ?? "No response"),
  defineColumn("Error", "name", ({ error }) => error),
];

/** Create the card of a finished job's webhook attempts, which updates while delivery is pending. */
export function createWebhookCard(job, signal) {
  if (!job.webhook) return null;
  const content = div("stack");
  function render({ webhook }) {
    const { status, attempts, next_attempt_at } = webhook;
    setChildren(
      content,
      el("p", {}, createBadge(status), " ", job.webhook_url),
      attempts.length > 0 && createTable(COLUMNS, attempts),
      next_attempt_at && createNote(`Next attempt: ${formatTimestamp(next_attempt_at)}`),
    );
    if (status !== "pending" || signal.aborted) return;
    const refresh = () => fetchJson(job.links.self, signal).then(render, () => render({ webhook }));
    setTimeout(refresh, REFRESH_MILLISECONDS);
  }
  render(job);
  return createCard("Webhook", content);
}
