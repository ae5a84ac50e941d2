// DOM helpers. Strings always become text nodes, so user input is never parsed as markup.

const isPresent = (value) => value !== null && value !== undefined && value !== false;

/** Create an element, hyperscript style. Null, undefined and false values are omitted. */
export function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    // The CSP blocks the style attribute, but allows the style property.
    if (name === "style") Object.assign(node.style, value);
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (isPresent(value)) node.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(node, children);
}

/** Replace the children of `node`, which are given as for `el`, and return it. */
export function setChildren(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(isPresent));
  return node;
}

/** Shorthand for `el("div", { class: className }, ...children)`. */
export const div = (className, ...children) => el("div", { class: className }, children);

/** Set the URL hash and render its page, even if the hash is unchanged. */
export function navigate(hash = location.hash, { replace = false } = {}) {
  history[replace || hash === location.hash ? "replaceState" : "pushState"](null, "", hash);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** Create a paragraph of secondary text. */
export const createNote = (...text) => el("p", { class: "muted" }, text);

/** Create a badge colored by task status. */
export const createBadge = (status) => el("span", { class: `badge ${status}` }, status);

/** Create a page heading with an optional subtitle and action buttons. */
export function createHeading(title, subtitle, ...actions) {
  const text = el("div", {}, el("h1", {}, title), subtitle && createNote(subtitle));
  return div("heading", text, div("actions", actions));
}

/** Create a titled section. */
export function createCard(title, ...content) {
  return el("section", { class: "card", "aria-label": title }, el("h2", {}, title), content);
}

/** Create a row of headline figures from [name, value, tooltip] entries that have a value. */
export function createTiles(entries) {
  const createTile = ([name, value, title]) =>
    isPresent(value) && el("div", { title }, el("dt", {}, name), el("dd", {}, value));
  return el("dl", { class: "tiles" }, entries.map(createTile));
}

/** Create a horizontal bar filled to `fraction`, in [0, 1]. */
export function createBar(fraction, background = "") {
  const fill = el("span", { style: { width: `${100 * fraction}%`, background } });
  return el("span", { class: "bar" }, fill);
}

/** Create a select from [value, text] pairs. */
export function createSelect(choices, selectedValue, attributes) {
  const createOption = ([value, text]) =>
    el("option", { value, selected: String(value) === String(selectedValue) }, text);
  return el("select", attributes, choices.map(createOption));
}

/** Create a description list from [name, value] pairs, omitting those without a value. */
export function createPropertyList(entries) {
  const createItem = ([name, value]) =>
    isPresent(value) && [el("dt", {}, name), el("dd", {}, value)];
  return el("dl", { class: "properties" }, entries.map(createItem));
}

function createNotice({ code, message }, severity) {
  const attributes = { class: `notice ${severity}`, role: severity === "error" && "alert" };
  return el("div", attributes, el("span", {}, message), code && el("code", {}, code));
}

/** Create an alert from an error's `message` and optional `code`. */
export const createAlert = (error) => createNotice(error, "error");

/** Create one notice per warning, or return false if there are none. */
export function createWarningList(warnings) {
  const notices = warnings.map((warning) => createNotice(warning, "warning"));
  return notices.length > 0 && div("notices", notices);
}
