// The loaded part of a paginated list of images.
//
// A source is `{ path, values }`. A list that has cursors also names the parameter that reverses it, as
// `backward`, and can be opened anywhere: at an anchor's cursor, or at `month`. Others load from their start.

import { clamp } from "../base/dom.js";
import { fetchCached } from "../base/store.js";

const FIRST_PAGE_SIZE = 60;
const PAGE_SIZE = 240;
const SURROUNDING_COUNT = 120; // images loaded on each side of an anchor
const MAX_PAGE_SIZE = 10_000;

export class Feed {
  /** Replaced, never changed, when a page arrives. */
  images = [];
  hasNext = true;
  hasPrevious = false;
  /** The index of the image that the list was opened at. */
  originIndex = 0;
  /** The ids of the images that start a row, so that prepending a page leaves the rows below as they are. */
  rowStarts = new Set();
  #next = null;
  #requests = {};

  constructor(source) {
    this.source = source;
  }

  /** Load the images around `position`. */
  async open({ anchors, isNew }) {
    const anchor = anchors.find((anchor) => "index" in anchor);
    const month = isNew ? this.source.month : null;
    if (this.source.backward && (anchor || month)) {
      await this.#fetchPrevious({ cursor: anchor?.cursor, month, n: SURROUNDING_COUNT });
      [this.originIndex, this.#next] = [this.images.length, this.images.at(-1)?.cursor];
      await this.#fetchNext(SURROUNDING_COUNT);
      if (this.hasPrevious) this.rowStarts.add(this.images[this.originIndex]?.id);
      return;
    }
    this.originIndex = anchor?.index ?? 0;
    const count = anchor
      ? Math.ceil(anchor.index / SURROUNDING_COUNT + 1) * SURROUNDING_COUNT
      : FIRST_PAGE_SIZE;
    do await this.#fetchNext(Math.min(count, MAX_PAGE_SIZE));
    while (this.hasNext && !this.source.backward && this.#next < count);
  }

  /** Append a page. A search ranks all that comes before a page too, so its pages grow with the list. */
  loadNext() {
    const n = this.source.backward ? PAGE_SIZE : clamp(this.images.length >> 2, PAGE_SIZE, MAX_PAGE_SIZE);
    return this.#shareRequest("next", () => this.#fetchNext(n));
  }

  loadPrevious() {
    const [{ id, cursor }] = this.images;
    this.rowStarts.add(id);
    return this.#shareRequest("previous", () => this.#fetchPrevious({ cursor, n: PAGE_SIZE }));
  }

  #shareRequest(name, sendRequest) {
    return (this.#requests[name] ??= sendRequest().finally(() => (this.#requests[name] = null)));
  }

  async #fetchNext(n) {
    const { path, values, backward } = this.source;
    const page = await fetchCached(path, { ...values, n, [backward ? "cursor" : "offset"]: this.#next });
    this.images = [...this.images, ...this.#selectNew(page.images)];
    [this.#next, this.hasNext] = [page.next, page.next !== null];
  }

  async #fetchPrevious(start) {
    const { path, values, backward } = this.source;
    const page = await fetchCached(path, { ...values, ...start, [backward]: true });
    this.images = [...this.#selectNew(page.images).reverse(), ...this.images];
    this.hasPrevious = page.next !== null;
  }

  /** While the index changes, an image can move from one page onto another. */
  #selectNew(images) {
    const ids = new Set(this.images.map(({ id }) => id));
    return images.filter(({ id }) => !ids.has(id));
  }
}
