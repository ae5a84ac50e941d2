// Sign-in and sign-out. The dashboard requests no cookie, because one would outlive the tab.

import { createActionButton, openDialog } from "./components/dialog.js";
import { createAlert, createNote, el } from "./dom.js";
import { sendRequest, storedKey } from "./http.js";

let pendingPrompt = null;
let caller = null;

const reloadIfSignedOut = () => caller?.keys_required && !storedKey.get() && location.reload();
addEventListener("storage", reloadIfSignedOut);
// A page in the back/forward cache receives no storage event.
addEventListener("pageshow", (event) => event.persisted && reloadIfSignedOut());

/** Return the attributes that disable a mutating control when the key is read-only. */
export const disableIfReadOnly = () =>
  caller?.read_only ? { disabled: true, title: "This key may only read." } : {};

/** Identify the caller, prompting for a key if the server requires one. */
export async function signIn() {
  try {
    await loadCaller();
  } catch (error) {
    if (error.status !== 401) throw error;
    await promptForKey();
  }
}

/** Resolve once the user has entered a valid key. Concurrent calls share one dialog. */
export function promptForKey() {
  pendingPrompt ??= new Promise(openKeyDialog).finally(() => (pendingPrompt = null));
  return pendingPrompt;
}

async function loadCaller() {
  caller = await sendRequest("GET", "/v1/login");
  const owner = el("span", { class: "muted" }, caller.owner, caller.read_only && " (read only)");
  const controls = [owner, createActionButton("Sign out", signOut, { class: "small" })];
  document.querySelector("#account").replaceChildren(...(caller.keys_required ? controls : []));
}

async function signOut() {
  try {
    await sendRequest("DELETE", "/v1/login"); // Another page of this origin may have set the cookie.
  } finally {
    storedKey.clearInAllTabs();
    location.reload();
  }
}

function openKeyDialog(resolve, reject) {
  storedKey.clear();
  const input = el("input", {
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    autocomplete: "current-password",
  });
  const errorContainer = el("div");
  const form = el(
    "form",
    { class: "stack", onsubmit },
    createNote(
      "This server needs a key. It is kept in this tab only. A browser can restore a closed tab, ",
      "so sign out on a shared computer.",
    ),
    el("label", { class: "field" }, el("span", {}, "API key"), input),
    errorContainer,
    el("button", { class: "primary" }, "Sign in"),
  );
  const dialog = openDialog("Sign in", form);
  dialog.classList.add("narrow", "sign-in");
  dialog.addEventListener("close", () => reject(new Error("This server needs a key.")));

  async function onsubmit(event) {
    event.preventDefault();
    storedKey.set(input.value.trim());
    try {
      resolve(await loadCaller());
      dialog.close();
    } catch (error) {
      storedKey.clear();
      const unknownKeyError = { message: "The server does not know this key." };
      errorContainer.replaceChildren(createAlert(error.status === 401 ? unknownKeyError : error));
    }
  }
}
