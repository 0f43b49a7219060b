// The controls above a review: the filters, the keep rule, and the plan for all groups.

import { h, setChildrenKeepingFocus } from "../base/dom.js";
import { updateRoute } from "../base/router.js";
import { renderButton } from "../base/widgets.js";
import { getDirectoryName, showDirectoryDialog } from "../images/directory-dialog.js";
import { listChosenHashes } from "./choices.js";
import { KIND_LABELS } from "./group-review.js";
import { showPlanDialog } from "./plan-dialog.js";

const RELATIONS = { "": "Any relation", ...KIND_LABELS };
const SIZES = {
  "": "Any size",
  1e5: "100 kB or more",
  1e6: "1 MB or more",
  1e7: "10 MB or more",
  1e8: "100 MB or more",
};
const KEEP_RULES = {
  best: "Keep the best",
  oldest: "Keep the oldest",
  newest: "Keep the newest",
  largest: "Keep the largest",
  heic: "Keep HEIC",
  jpeg: "Keep JPEG",
};

export const getFilter = (parameters) =>
  Object.fromEntries(["relation", "folder", "min_gain"].map((name) => [name, parameters.get(name) || null]));

const setFilter = (name) => (value) => updateRoute({ [name]: value, group: null });

function renderSelect(label, options, value, onchange) {
  // An object lists its numeric keys first, and the empty key stands for no filter.
  const entries = Object.entries(options).toSorted(([a], [b]) => Boolean(a) - Boolean(b));
  let isPointerInput = false;
  function changeValue() {
    // After a choice with the mouse, the arrow keys are for the groups again.
    if (isPointerInput) select.closest("main").focus({ preventScroll: true });
    onchange(select.value);
  }
  const select = h(
    "select",
    {
      "aria-label": label,
      "data-key": label,
      onpointerdown: () => (isPointerInput = true),
      onchange: changeValue,
    },
    entries.map(([key, text]) => h("option", { value: key, selected: key === value }, text)),
  );
  return h("div.field", {}, select);
}

export class Toolbar {
  element = h("div.review-tools");
  #shownJson;
  #filter;
  #planButton;

  /** `setKeepRule(rule)` chooses the kept files anew, by a rule's name or a directory's key. */
  constructor(setKeepRule) {
    this.setKeepRule = setKeepRule;
  }

  /** A plan needs `isReady`: the groups must already follow the keep rule. */
  show(filter, keep, isReady) {
    if (this.#shownJson !== (this.#shownJson = JSON.stringify([filter, keep]))) this.#render(filter, keep);
    this.#planButton.disabled = !isReady;
  }

  showPlan() {
    if (this.#planButton?.disabled !== false) return;
    const { relation, folder, min_gain } = this.#filter;
    const parts = [
      RELATIONS[relation ?? ""],
      folder && `only files in ${getDirectoryName(folder)}`,
      min_gain && SIZES[min_gain],
    ];
    const request = { relation, folder, min_gain: Number(min_gain), skip: listChosenHashes() };
    showPlanDialog("All open groups", [...parts, this.keepLabel].filter(Boolean).join(" · "), request);
  }

  #render(filter, keep) {
    this.#filter = filter;
    this.keepLabel = KEEP_RULES[keep] ?? `Keep in ${getDirectoryName(keep)}`;
    const chooseFilterDirectory = () =>
      showDirectoryDialog({
        title: "Copies in a folder",
        initialKey: filter.folder,
        verb: "Review",
        onSelect: setFilter("folder"),
      });
    const chooseKeepRule = (rule) => {
      if (rule !== "folder") return this.setKeepRule(rule);
      this.#render(filter, keep); // The dialog may be canceled.
      showDirectoryDialog({
        title: "Keep the files in a folder",
        verb: "Keep",
        onSelect: (key) => this.setKeepRule(key ?? "best"),
      });
    };
    this.#planButton = renderButton(null, "Clear all…", () => this.showPlan(), ".primary", {
      "data-key": "plan",
      disabled: this.#planButton?.disabled,
    });
    const directoryLabel = filter.folder ? getDirectoryName(filter.folder) : "Any folder";
    setChildrenKeepingFocus(
      this.element,
      renderSelect("Relation", RELATIONS, filter.relation ?? "", setFilter("relation")),
      h(
        "div.field",
        {},
        h(
          "button.select",
          { type: "button", "data-key": "folder", title: filter.folder, onclick: chooseFilterDirectory },
          directoryLabel,
        ),
      ),
      renderSelect("Space to gain", SIZES, filter.min_gain ?? "", setFilter("min_gain")),
      renderSelect(
        "File to keep",
        { ...KEEP_RULES, [keep]: this.keepLabel, folder: "Keep in a folder…" },
        keep,
        chooseKeepRule,
      ),
      this.#planButton,
    );
  }
}
