// Deciding on one group of copies. Marks change no file until they are submitted.

import { post } from "../base/api.js";
import { clamp, setChildren, h, setChildrenKeepingFocus } from "../base/dom.js";
import { formatBytes, formatCount, formatNumber, capitalize } from "../base/format.js";
import { renderIcon } from "../base/icons.js";
import { renderButton, showToast } from "../base/widgets.js";
import { renderThumbnail } from "../images/thumbnail.js";
import { getFileKey, getFilesToRemove, setFilesToRemove } from "./choices.js";
import { Comparison } from "./comparison.js";

const FILMSTRIP_SIZE = 24; // thumbnails shown at a time; a group may hold thousands
const MAX_NAME_COUNT = 24; // images that a plan names; the filmstrip shows the marks of the others

export const KIND_LABELS = {
  identical: "Identical files",
  same: "Same picture",
  edited: "Edited copies",
  near_duplicate: "Shots of a burst",
};
const addShortcutHint = (label, key) => [label, h("kbd", { "aria-hidden": "true" }, key)];
const joinNames = (files) => files.map((file) => file.name).join(", ");

const isAsMarked = (plan, numbers) => plan.files.length === numbers.length && !plan.left.length;

function describeCorruption(files) {
  const corrupt = files.filter((file) => file.corruption === "corrupt");
  if (corrupt.length)
    return `Corrupt: ${joinNames(corrupt)}. It should be identical, but differs in a few bytes.`;
  const outvoted = files.filter((file) => file.corruption === "outvoted");
  if (outvoted.length)
    return `Probably corrupt: ${joinNames(outvoted)}. Another version has more copies. Compare them.`;
  const suspects = files.filter((file) => file.corruption);
  return (
    suspects.length > 0 && `One of ${joinNames(suspects)} is corrupt, and nothing shows which. Compare them.`
  );
}

/** The label of the button that applies `plan`, which counts the sidecars too. */
function formatPlan({ files }) {
  const sidecarCount = files.filter((file) => file.is_sidecar).length;
  const sidecars = sidecarCount ? ` and ${formatCount(sidecarCount, "sidecar")}` : "";
  const size = formatBytes(files.reduce((sum, file) => sum + file.size, 0));
  return files.length
    ? `Remove ${formatCount(files.length - sidecarCount, "file")}${sidecars}, ${size}`
    : "Remove nothing";
}

/** Copies often have one name. Those are told apart by their directories. */
function qualifyNames(files, groupFiles) {
  const filesByName = Map.groupBy(groupFiles, (file) => file.name);
  const qualifyName = ({ name, path }) =>
    filesByName.get(name)?.length > 1 ? path.match(/[^\\/]*[\\/][^\\/]*$/)[0] : name;
  return files.map((file) => ({ ...file, name: qualifyName(file) }));
}

function renderPlan(plan, groupFiles) {
  const [files, left] = [plan.files, plan.left].map((each) => qualifyNames(each, groupFiles));
  const images = files.filter((file) => !file.is_sidecar);
  const rest =
    images.length > MAX_NAME_COUNT ? ` and ${formatNumber(images.length - MAX_NAME_COUNT)} more` : "";
  const renderSidecar = ({ name, is_unique }) =>
    is_unique
      ? h("li.loss", {}, `Also ${name}: the kept file has no such sidecar.`)
      : h("li", {}, `Also ${name}: the kept file has an identical one.`);
  const sidecars = files.filter((file) => file.is_sidecar).toSorted((a, b) => b.is_unique - a.is_unique);
  return [
    images.length > 0 &&
      h("li", {}, `To the quarantine: ${joinNames(images.slice(0, MAX_NAME_COUNT))}${rest}.`),
    sidecars.map(renderSidecar),
    left.map(({ name, reason }) => h("li.loss", {}, `${name} stays, since ${reason}.`)),
  ];
}

export class GroupReview {
  comparison = new Comparison();
  #header = h("div.group-head");
  #warning = h("p.warning");
  #filmstrip = h("div.filmstrip", { role: "group", "aria-label": "Files in this group" });
  #planList = h("ul.group-plan", { "aria-label": "Plan", tabindex: 0 });
  #buttons = h("div.tools");
  element = h("section.group", { "aria-label": "The group" });
  group = null;
  #filesToRemove = new Set();
  #selectedIndex = 1;
  #plan = null; // the one on screen, or null until the server has planned the current marks
  #planRequest = null;
  #isLocked = false;
  #buttonsJson = null;

  /** The actions are `remove()`, `separate()` and `undo()`, and `onPlanChange()` for a plan that is on screen. */
  constructor(actions) {
    Object.assign(this, actions);
  }

  /** Whether the user can mark files and decide. */
  get isReady() {
    return Boolean(this.group) && !this.group.outcome && !this.#isLocked && this.element.isConnected;
  }

  setLocked(isLocked) {
    this.#isLocked = isLocked;
    this.element.dataset.locked = isLocked;
    for (const button of this.element.querySelectorAll(".decision button, .group-actions button"))
      button.ariaDisabled = String(isLocked);
  }

  show(group) {
    const previous = this.group;
    if (JSON.stringify(group) === JSON.stringify(previous)) return group.outcome || this.#requestPlan();
    const selectedKey =
      previous?.position === group.position && !previous.outcome && getFileKey(this.#selectedFile);
    this.group = group;
    this.element.dataset.subject = `${group.id} ${group.version} ${group.outcome}`;
    if (group.outcome) return this.#renderOutcome();
    this.#selectedIndex = group.files.findIndex((file) => getFileKey(file) === selectedKey);
    if (this.#selectedIndex < 0) this.#selectedIndex = 1;
    const { stage, tools, table } = this.comparison;
    if (!this.element.contains(stage))
      setChildren(
        this.element,
        h("div.group-top", {}, this.#header, tools),
        this.#warning,
        stage,
        this.#filmstrip,
        table,
        h("div.group-actions", {}, this.#planList, this.#buttons),
      );
    const role = group.kind === "near_duplicate" ? "Best shot" : "Keeper";
    setChildren(
      this.#header,
      h("h2", {}, KIND_LABELS[group.kind]),
      h("p.muted", {}, `${role}: ${group.reason}`),
    );
    setChildren(this.#warning, describeCorruption(qualifyNames(group.files, group.files)));
    this.#warning.hidden = !group.has_corruption;
    this.#readChoices();
  }

  select(delta) {
    this.#selectedIndex = clamp(this.#selectedIndex + delta, 0, this.group.files.length - 1);
    this.#render();
  }

  toggle(file = this.#selectedFile) {
    const { files } = this.group;
    const marked = files.filter((each) => this.#filesToRemove.has(each) !== (each === file));
    if (marked.length === files.length) return showToast("One file of each group always stays.");
    setFilesToRemove(files, marked);
    this.#readChoices();
  }

  keepOnlySelected() {
    setFilesToRemove(this.group.files, this.group.files.toSpliced(this.#selectedIndex, 1));
    this.#readChoices();
  }

  /** The body of the decision that applies the marks, or null if its plan does more or less than the user saw. */
  async getRemoval() {
    const { version } = this.group;
    const remove = this.#listMarkedNumbers();
    if (!remove.length) return { version };
    const shownPlan = this.#plan;
    const plan = shownPlan ?? (await this.#planRequest.catch(() => this.#requestPlan()));
    return shownPlan || isAsMarked(plan, remove) ? { remove, version, plan: plan.digest } : null;
  }

  getSeparation() {
    return { not_copies: [this.#selectedFile.number], version: this.group.version };
  }

  get #selectedFile() {
    return this.group.files[this.#selectedIndex];
  }

  get #comparedFile() {
    return this.group.files[Math.max(this.#selectedIndex, 1)];
  }

  #listMarkedNumbers() {
    return [...this.#filesToRemove].map((file) => file.number);
  }

  #readChoices() {
    this.#filesToRemove = new Set(getFilesToRemove(this.group.files));
    this.#plan = null;
    this.#requestPlan();
    this.#render();
  }

  #requestPlan() {
    const remove = this.#listMarkedNumbers();
    const request = (this.#planRequest = remove.length
      ? post(`duplicates/${this.group.id}/plan`, { remove })
      : null);
    const showPlan = (plan) => {
      if (request !== this.#planRequest || JSON.stringify(plan) === JSON.stringify(this.#plan)) return;
      if (this.#plan || !isAsMarked(plan, remove)) this.onPlanChange();
      this.#plan = plan;
      this.#renderActions();
    };
    request?.then(showPlan, () => {}); // A decision asks again, and reports the error.
    return request;
  }

  #renderSwitch(file) {
    const isToRemove = this.#filesToRemove.has(file);
    const renderOption = (kind, iconName, label, isPressed) =>
      h(
        `button.${kind}`,
        {
          type: "button",
          "aria-pressed": String(isPressed),
          "aria-label": `${label} ${file.name}`,
          "aria-disabled": String(this.#isLocked),
          "data-key": `${kind}${file.number}`,
          onclick: () => {
            if (!this.isReady) return;
            this.#selectedIndex = this.group.files.indexOf(file);
            if (isPressed) this.#render();
            else this.toggle(file);
          },
        },
        renderIcon(iconName),
        label,
      );
    return h(
      "div.segments.decision",
      {},
      renderOption("keep", "check", "Keep", !isToRemove),
      renderOption("remove", "trash", "Remove", isToRemove),
    );
  }

  #render() {
    const { files } = this.group;
    this.comparison.show(
      [files[0], this.#comparedFile],
      (file) => this.#renderSwitch(file),
      this.#selectedIndex > 0,
    );
    const start = Math.floor(this.#selectedIndex / FILMSTRIP_SIZE) * FILMSTRIP_SIZE;
    const renderFrame = (file, index) =>
      h(
        `button${this.#filesToRemove.has(file) ? ".to-remove" : ""}`,
        {
          type: "button",
          title: file.path,
          "aria-label": `${file.name}, to ${this.#filesToRemove.has(file) ? "remove" : "keep"}`,
          "aria-current": start + index === this.#selectedIndex && "true",
          "data-key": file.number,
          onclick: () => this.select(start + index - this.#selectedIndex),
        },
        file.is_readable ? renderThumbnail(file) : renderIcon("warning"),
        h("span.badge", {}, renderIcon(this.#filesToRemove.has(file) ? "trash" : "check")),
      );
    this.#filmstrip.hidden = files.length <= 2;
    setChildrenKeepingFocus(
      this.#filmstrip,
      start > 0 &&
        renderButton("left", "Earlier", () => this.select(start - 1 - this.#selectedIndex), ".plain"),
      files.slice(start, start + FILMSTRIP_SIZE).map(renderFrame),
      start + FILMSTRIP_SIZE < files.length &&
        renderButton(
          null,
          `${formatNumber(files.length - start - FILMSTRIP_SIZE)} more`,
          () => this.select(start + FILMSTRIP_SIZE - this.#selectedIndex),
          ".plain",
        ),
    );
    const current = this.#filmstrip.querySelector("[aria-current]");
    this.#filmstrip.scrollTo(
      current.offsetLeft - this.#filmstrip.offsetLeft - this.#filmstrip.clientWidth / 2,
      0,
    );
    this.#renderActions();
  }

  #renderActions() {
    const plan = this.#plan ?? { files: [...this.#filesToRemove], left: [] };
    const { caution, name } = this.#comparedFile;
    setChildren(
      this.#planList,
      renderPlan(plan, this.group.files),
      caution && h("li", {}, `${name} is not suggested for removal, since ${caution}.`),
    );
    const renderAction = (icon, label, key, action, classes, title) =>
      renderButton(icon, addShortcutHint(label, key), action, classes, {
        title,
        "data-key": key,
        "aria-disabled": String(this.#isLocked),
      });
    const isPair = this.group.files.length === 2;
    const title = !isPair && `${this.#selectedFile.name} is not a copy of the others`;
    const removeLabel = this.#filesToRemove.size ? formatPlan(plan) : "Keep all";
    // A button that is replaced between mousedown and mouseup gets no click event.
    if (this.#buttonsJson === (this.#buttonsJson = JSON.stringify([title, removeLabel]))) return;
    setChildrenKeepingFocus(
      this.#buttons,
      renderAction("unequal", isPair ? "Not copies" : "Not a copy", "N", this.separate, "", title),
      renderAction(null, removeLabel, "↵", this.remove, ".primary"),
    );
  }

  #renderOutcome() {
    const { outcome, cover, files, can_undo } = this.group;
    this.#planRequest = null;
    setChildren(
      this.element,
      h(
        "div.outcome",
        {},
        cover && renderThumbnail(cover, cover.name),
        h("h2", {}, capitalize(outcome)),
        files.length === 1 && h("p.muted", {}, `Kept ${files[0].path}`),
        can_undo
          ? renderButton("undo", "Undo", this.undo)
          : /^(removed|linked)/.test(outcome) &&
              h("p.muted", {}, "This cannot be undone: the quarantine has been emptied."),
      ),
    );
  }
}
