import { createCard, createNote, div, el } from "../dom.js";
import { formatDuration, formatIdentifier, formatPercent } from "../format.js";

function describeQueue({ queue_position, estimated_start_at }) {
  const seconds = Math.ceil((new Date(estimated_start_at) - Date.now()) / 1000);
  const estimate = seconds > 1 ? `starts in about ${formatDuration(seconds)}` : "starts shortly";
  const position = queue_position && `Number ${queue_position} in the queue`;
  return [position, estimated_start_at && estimate].filter(Boolean).join(" · ");
}

function describeProgress({ progress, eta_seconds }) {
  const estimate = eta_seconds ? ` · about ${formatDuration(Math.ceil(eta_seconds))} left` : "";
  return formatPercent(progress, 0) + estimate;
}

/** Create the card of an active job's queue position, or its stage and remaining time. */
export function createProgressCard() {
  const stageLabel = el("strong", { role: "status" });
  const progressLabel = el("span", { class: "muted" });
  const progressBar = el("progress", { "aria-label": "Progress" });
  const note = createNote();
  const labels = div("space-between", stageLabel, progressLabel);
  return {
    node: createCard("Progress", labels, progressBar, note),
    update(job) {
      const { status, stage, attempts } = job;
      const isQueued = status === "queued";
      const retryText = attempts > 1 ? ` This is attempt ${attempts}: a worker was lost.` : "";
      stageLabel.textContent = isQueued
        ? "Waiting for a worker"
        : formatIdentifier(stage ?? "starting");
      progressLabel.textContent = isQueued ? describeQueue(job) : describeProgress(job);
      progressBar.value = job.progress;
      note.textContent = `The job goes on if you leave this page.${retryText}`;
    },
    showOutage: (error) => (note.textContent = `${error.message} Trying again…`),
  };
}
