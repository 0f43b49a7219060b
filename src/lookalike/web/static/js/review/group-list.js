// The list beside a review: a page of the groups of copies, with a pager.

import { setChildren, h, renderIfChanged } from "../base/dom.js";
import { formatBytes, formatCount, formatNumber, capitalize } from "../base/format.js";
import { renderIcon } from "../base/icons.js";
import { buildUrlWithChanges } from "../base/router.js";
import { renderIconButton } from "../base/widgets.js";
import { renderThumbnail } from "../images/thumbnail.js";
import { KIND_LABELS } from "./group-review.js";

export const formatUnchecked = ({ unchecked }) =>
  unchecked > 0 && `${formatCount(unchecked, "file or folder", "files or folders")} could not be compared.`;

function renderItem(group, isCurrent) {
  const subtitle = group.outcome
    ? capitalize(group.outcome)
    : `${formatCount(group.count, "file")}, ${formatBytes(group.gain)}`;
  const anchor = h(
    `a${group.outcome ? ".done" : ""}`,
    {
      href: buildUrlWithChanges({ group: group.position }),
      "data-key": group.position,
      tabindex: isCurrent ? null : -1,
      "aria-current": isCurrent && "true",
    },
    h(
      "span.cover",
      {},
      group.cover && renderThumbnail(group.cover, "", { lazy: true }),
      group.outcome && renderIcon("check"),
    ),
    h("span", {}, h("b", {}, KIND_LABELS[group.kind]), h("span.muted", {}, subtitle)),
    group.has_corruption && h("span.pill.warn", {}, "Corrupt"),
  );
  return h("li", {}, anchor);
}

export class GroupList {
  #summary = h("p.muted");
  #undoButton = renderIconButton("undo", "Undo the last decision", () => this.undo());
  #indexInput = h("input", {
    inputmode: "numeric",
    "aria-label": "Number of the group",
    onfocus: () => this.#indexInput.select(),
    onchange: () => {
      const number = Number(this.#indexInput.value.replace(/\D/g, ""));
      this.#releaseFocus();
      this.goTo(number ? number - 1 : this.#index);
    },
  });
  #total = h("span");
  #list = h("ul.groups");
  #footer = h("p.hint");
  #index = 0;
  element = h(
    "nav",
    { "aria-label": "Groups" },
    h(
      "div.groups-head",
      {},
      this.#summary,
      this.#undoButton,
      renderIconButton("refresh", "Look again", () => this.scan()),
    ),
    h(
      "div.pager",
      {},
      renderIconButton("left", "Previous group", () => this.goTo(this.#index - 1)),
      h("span", {}, this.#indexInput, this.#total),
      renderIconButton("right", "Next group", () => this.goTo(this.#index + 1)),
    ),
    this.#list,
    this.#footer,
  );

  /** The actions are `goTo(index)`, `undo()` and `scan()`. */
  constructor(actions) {
    Object.assign(this, actions);
  }

  /** `page` is the server's page of groups, and `index` that of the shown one among all that pass the filters. */
  show(page, index) {
    const hasMoved = index !== this.#index || !this.#list.children.length;
    this.#index = index;
    setChildren(
      this.#summary,
      page.open ? `${formatCount(page.open, "group")} to review, ${formatBytes(page.gain)}` : "All reviewed",
    );
    this.#undoButton.disabled = !page.last_decision;
    this.#undoButton.title = page.last_decision
      ? `Undo ${page.last_decision.description}`
      : "Nothing to undo";
    if (hasMoved || document.activeElement !== this.#indexInput)
      this.#indexInput.value = formatNumber(index + 1);
    this.#indexInput.style.width = `${formatNumber(page.total).length + 2}ch`;
    setChildren(this.#total, ` of ${formatNumber(page.total)}`);
    const updateNote = page.updating
      ? "Updating the list. "
      : page.outdated && "Files have changed since this scan. ";
    setChildren(this.#footer, updateNote, formatUnchecked(page));
    if (hasMoved && this.#list.contains(document.activeElement)) this.#releaseFocus();
    renderIfChanged(this.#list, [page.groups, location.hash], () =>
      page.groups.map((group, rowIndex) => renderItem(group, page.offset + rowIndex === index)),
    );
    if (hasMoved)
      this.#list.querySelector("[aria-current]").scrollIntoView({ block: "nearest", container: "nearest" });
  }

  /** The review's keys work again once the focus is off this list. */
  #releaseFocus() {
    this.element.closest("main").focus({ preventScroll: true });
  }
}
