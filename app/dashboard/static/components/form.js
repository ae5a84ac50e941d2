import { disableIfReadOnly } from "../auth.js";
import { createAlert, createSelect, div, el, setChildren } from "../dom.js";
import { createCloseButton, openDialog } from "./dialog.js";
import { FIELD_TEXTS, getFieldLabel, rewordNotice } from "./field-texts.js";

/**
 * Create a form from JSON `schemas`; a schema may add `help`, `placeholder` or `createControl`. Fields
 * outside `primaryFields` collapse under `detailsLabel`. `onSubmit` receives the non-empty values
 * as strings, which the server validates. `submit()` resolves to whether it succeeded.
 */
export function createSchemaForm(config) {
  const { schemas, values = {}, detailsLabel, submitButton, otherButtons, onSubmit } = config;
  const { primaryFields = Object.keys(schemas) } = config;
  const createNamedField = (name) => createField(name, schemas[name]);
  const createFields = (names) => div("fields", names.map(createNamedField));
  const secondaryFields = Object.keys(schemas).filter((name) => !primaryFields.includes(name));
  const open = secondaryFields.some((name) => name in values);
  const errorContainer = el("div");
  const { label, className } = submitButton;
  const button = el("button", { class: className, ...disableIfReadOnly() }, label);
  const node = el(
    "form",
    { class: "stack", onsubmit: (event) => (event.preventDefault(), submit()) },
    primaryFields.length > 0 && createFields(primaryFields),
    secondaryFields.length > 0 &&
      el("details", { open }, el("summary", {}, detailsLabel), createFields(secondaryFields)),
    div("actions", button, otherButtons),
  );

  function getValues() {
    const entries = [...new FormData(node)].map(([name, value]) => [name, value.trim()]);
    return Object.fromEntries(entries.filter(([, value]) => value));
  }

  function setValues(newValues) {
    for (const [name, schema] of Object.entries(schemas)) {
      const text = serializeValue(newValues[name] ?? "");
      node.elements[name].value = text === getDefaultValue(name, schema) ? "" : text;
    }
    showFailure(null);
  }

  function showFailure(error) {
    const control = node.elements.namedItem(error?.field);
    for (const other of node.elements) other.ariaInvalid = other === control || null;
    setChildren(errorContainer, error && createAlert(rewordNotice(error)));
    if (control) control.closest(".field").append(errorContainer);
    else button.parentElement.before(errorContainer);
    control?.closest("details")?.setAttribute("open", "");
    control?.focus();
    if (error) errorContainer.scrollIntoView({ block: "nearest" });
  }

  async function submit() {
    button.disabled = true;
    showFailure(null);
    try {
      await onSubmit(getValues());
      return true;
    } catch (error) {
      if (error.name !== "AbortError") showFailure(error);
      return false;
    } finally {
      button.disabled = Boolean(disableIfReadOnly().disabled);
    }
  }

  setValues(values);
  return { node, getValues, setValues, submit };
}

/** Open a dialog with `createSchemaForm(config)`, which closes once `onSubmit` has succeeded. */
export function openFormDialog(title, { note, submitLabel, onSubmit, ...config }) {
  const form = createSchemaForm({
    ...config,
    submitButton: { label: submitLabel, className: "primary" },
    otherButtons: createCloseButton("Cancel"),
    async onSubmit(values) {
      await onSubmit(values);
      dialog.close();
    },
  });
  const dialog = openDialog(title, note, form.node);
  dialog.classList.add("narrow");
}

// Returns null if the server derives the value, for example from the preset.
function getDefaultValue(name, schema) {
  const value = schema.default ?? (FIELD_TEXTS[name]?.choices?.auto && "auto");
  return value === undefined ? null : String(value);
}

function createField(name, schema) {
  const { help = schema.description, choices: choiceTexts = {} } = FIELD_TEXTS[name] ?? {};
  const defaultValue = getDefaultValue(name, schema);
  const choices = getChoices(schema)?.filter((choice) => choice !== defaultValue);
  const getText = (choice) => choiceTexts[choice] ?? (choice === "auto" ? "Automatic" : choice);
  const id = `field-${name}`;
  const attributes = { name, id, "aria-describedby": `description-${name}` };
  const placeholder = schema.placeholder ?? getText(defaultValue ?? "Default");
  const control = choices
    ? createSelect([["", placeholder], ...choices.map((c) => [c, getText(c)])], "", attributes)
    : (schema.createControl?.(attributes) ??
      el("input", { ...attributes, placeholder, autocomplete: "off" }));
  return div(
    "field",
    el("label", { for: id, title: name }, getFieldLabel(name)),
    control,
    el("small", { id: attributes["aria-describedby"] }, schema.help ?? help),
  );
}

// Returns null for a free-text field.
function getChoices(schema) {
  const choiceLists = (schema.anyOf ?? [schema])
    .filter(({ type }) => type !== "null")
    .map((variant) => (variant.type === "boolean" ? [true, false] : variant.enum));
  return choiceLists.every(Boolean) ? choiceLists.flat().map(String) : null;
}

/** Return the API's text form of a value. A list or object is JSON if commas would be ambiguous. */
export function serializeValue(value) {
  if (typeof value !== "object") return String(value);
  const items = Array.isArray(value) ? value : Object.entries(value).map((pair) => pair.join(":"));
  const isAmbiguous = items.some((item) => /,|^[[{\s]|\s$/.test(item));
  return isAmbiguous ? JSON.stringify(value) : items.join(",");
}

/** Invert `serializeValue` for a list. */
export function parseList(text = "") {
  if (text.startsWith('["')) return JSON.parse(text);
  return text.split(",").flatMap((item) => item.trim() || []);
}

/** Invert `serializeValue` for an object, and return its entries. */
export function parseEntries(text = "") {
  if (text.startsWith("{")) return Object.entries(JSON.parse(text));
  return parseList(text).map((item) => item.split(/\s*:\s*(?=[^:]*$)/));
}
