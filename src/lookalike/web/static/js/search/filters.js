// The controls that restrict a search or change what it compares. Each sets a parameter of the URL.

import { setChildren, h } from "../base/dom.js";
import { getRoute, updateRoute } from "../base/router.js";
import { getDirectoryName, showDirectoryDialog } from "../images/directory-dialog.js";

export const MEDIA_LABELS = [
  ["", "All"],
  ["images", "Images"],
  ["videos", "Videos"],
];

const getValue = (name) => getRoute().parameters.get(name) ?? "";
export const renderField = (label, control) => h("label.field", {}, h("span", {}, label), control);

/** `options` are pairs of a value and a label. `otherChanges` go to the URL with each choice. */
export function renderSelect(label, name, options, otherChanges = {}) {
  const onchange = ({ target }) => updateRoute({ [name]: target.value, ...otherChanges });
  const renderOption = ([value, text]) => h("option", { value, selected: value === getValue(name) }, text);
  return renderField(label, h("select", { "data-key": name, onchange }, options.map(renderOption)));
}

export function renderCheckbox(label, name, value) {
  const onchange = ({ target }) => updateRoute({ [name]: target.checked ? value : null });
  return h(
    "label.check",
    {},
    h("input", { type: "checkbox", checked: getValue(name) !== "", "data-key": name, onchange }),
    label,
  );
}

/** A field for the URL parameter `name`. Its input is never replaced, since that would lose the caret. */
export class DateField {
  #input = h("input", {
    type: "date",
    min: "1800-01-01",
    max: "9999-12-31",
    onchange: () => this.#apply(),
    onkeydown: ({ key }) => key === "Enter" && this.#finish(),
    onblur: () => this.#finish(),
  });
  #message = h("p.hint.invalid", { role: "status" });
  #routeValue = "";
  #isEditing = false; // One edit, which changes the date at each digit, makes one history entry.

  constructor(label, name) {
    this.name = name;
    this.element = h("div", {}, renderField(label, this.#input), this.#message);
  }

  /** Show the URL's value, if something other than this field has changed it. */
  update() {
    const value = getValue(this.name);
    if (value === this.#routeValue) return;
    this.#input.value = this.#routeValue = value;
    setChildren(this.#message);
  }

  #apply() {
    const { value, validity } = this.#input;
    setChildren(this.#message, !validity.valid && "Not applied: give a day, a month and a four-digit year.");
    if (!validity.valid || value === this.#routeValue) return;
    this.#routeValue = value;
    updateRoute({ [this.name]: value }, { replace: this.#isEditing });
    this.#isEditing = true;
  }

  /** Complete a two-digit year to the latest one that is not in the future. */
  #finish() {
    if (!this.element.isConnected) return;
    const thisYear = new Date().getFullYear();
    if (this.#input.value.startsWith("00"))
      this.#input.value = this.#input.value.replace(/^\d+/, (year) => thisYear - ((thisYear - year) % 100));
    this.#apply();
    this.#isEditing = false;
  }
}

export function renderDirectoryField(parameters) {
  const key = parameters.get("folder");
  const onSelect = (folder) => updateRoute({ folder });
  const onclick = () =>
    showDirectoryDialog({ title: "Search in a folder", initialKey: key, verb: "Search", onSelect });
  const label = h("span", {}, key ? getDirectoryName(key) : "All folders");
  return renderField(
    "Folder",
    h("button.select", { type: "button", title: key, "data-key": "folder", onclick }, label),
  );
}
