// Dialogs, and the button that reports its errors in one.

import { createAlert, div, el } from "../dom.js";

/** Open a modal dialog that removes itself when closed. */
export function openDialog(title, ...content) {
  const attributes = { "aria-label": title, onclose: () => dialog.remove() };
  const dialog = el("dialog", attributes, div("stack", el("h2", {}, title), content));
  let isBackdropPressed = false; // A text selection that ends on the backdrop also fires a click.
  dialog.addEventListener("pointerdown", ({ target }) => (isBackdropPressed = target === dialog));
  function handleClick(event) {
    if (event.detail > 1) {
      // The second click of a double click lands on whatever the first one has rendered.
      event.preventDefault();
      event.stopPropagation();
    } else if (isBackdropPressed && event.target === dialog) dialog.close();
  }
  dialog.addEventListener("click", handleClick, { capture: true });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Create a button that closes its enclosing dialog. */
export function createCloseButton(label = "Close") {
  const onclick = (event) => event.target.closest("dialog").close();
  return el("button", { type: "button", onclick }, label);
}

/** Show `error` in a dialog, unless it is the cancellation of a request. */
export function showError(error) {
  if (error.name === "AbortError") return;
  openDialog("That did not work", createAlert(error), div("actions", createCloseButton()));
}

/** Create a button that is disabled while `handler` runs, and shows any error that it throws. */
export function createActionButton(label, handler, attributes = {}) {
  const button = el("button", { type: "button", onclick, ...attributes }, label);
  async function onclick() {
    button.disabled = true;
    try {
      await handler();
    } catch (error) {
      showError(error);
    } finally {
      button.disabled = false;
    }
  }
  return button;
}
