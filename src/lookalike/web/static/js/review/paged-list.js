// A list that grows by a page at a time. Each update draws all its pages anew, so no row can appear twice.

import { h, renderIfChanged, setChildren } from "../base/dom.js";
import { renderIcon } from "../base/icons.js";
import { keepPosition } from "../base/position.js";
import { renderButton, withErrorToast } from "../base/widgets.js";

const PAGE_SIZE = 50;

export class PagedList {
  #list = h("ul.item-list");
  #moreButton = renderButton(null, "More", () => this.#showMore(), ".plain", { hidden: true });
  element = h("div", {}, this.#list, this.#moreButton);
  #pageCount = 1;
  #shownPageCount = 1;
  #latestRequest;

  /** `loadPage({offset, n})` returns a page with `next`, and with its rows under the name `field`. */
  constructor(loadPage, field, renderRow) {
    Object.assign(this, { loadPage, field, renderRow });
  }

  /** Returns the first page. */
  async update() {
    const offsets = Array.from({ length: this.#pageCount }, (_, index) => index * PAGE_SIZE);
    const request = Promise.all(offsets.map((offset) => this.loadPage({ offset, n: PAGE_SIZE })));
    this.#latestRequest = request;
    const pages = await request;
    if (request !== this.#latestRequest) return pages[0];
    const rows = pages.flatMap((page) => page[this.field]);
    keepPosition(() => renderIfChanged(this.#list, rows, () => rows.map(this.renderRow)));
    this.#shownPageCount = pages.length;
    this.#moreButton.hidden = pages.at(-1).next === null;
    return pages[0];
  }

  #showMore = withErrorToast(() => {
    this.#pageCount = this.#shownPageCount + 1;
    return this.update();
  });
}

/** A disclosure whose `list` is loaded only while it is open. `update(...summary)` sets its heading. */
export function createDisclosure(list, key) {
  const summary = h("summary", { "data-key": key });
  const element = h(
    "details",
    { ontoggle: withErrorToast(() => element.open && list.update()) },
    summary,
    list.element,
  );
  function update(...content) {
    setChildren(summary, renderIcon("right"), content);
    if (element.open) withErrorToast(() => list.update())();
    return element;
  }
  return { element, update };
}

/** A row of an `.item-list`. `start` is an icon or a thumbnail, and `end` are buttons or pills. */
export const renderRow = (start, title, subtitle, ...end) =>
  h("li", {}, start, h("div", {}, title, subtitle && h("p.muted", {}, subtitle)), end);

export const renderPill = (text, kind = "") => h(`span.pill${kind}`, {}, text);
export const renderStatistic = (value, label) => h("li", {}, h("b", {}, value), h("span.muted", {}, label));
