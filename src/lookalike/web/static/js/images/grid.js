// A virtualized grid of thumbnails. Only the rows near the window are in the document.

import { clamp, setChildren, h, createKeyHandler, renderIfChanged } from "../base/dom.js";
import {
  findElementTop,
  getHeaderHeight,
  getPosition,
  measurePosition,
  restorePosition,
  takePosition,
} from "../base/position.js";
import { renderError, renderSpinner } from "../base/widgets.js";
import { Feed } from "./feed.js";
import { findVerticalNeighbor, findFirstBelow, HEADING_HEIGHT, justifyRows } from "./layout.js";
import { renderTile } from "./tile.js";
import { openViewer, setViewerList, syncViewer } from "./viewer.js";

const OVERSCAN_PIXELS = 400; // pixels drawn above and below the window
const PREFETCH_PIXELS = 900;

/** Also cancels a pending thumbnail request, which would delay the visible ones. */
function removeTile(element) {
  element.querySelector("img.pending")?.removeAttribute("src");
  element.remove();
}

const getFirstItem = (position) => position.anchors[0]?.item;

/** Whether `feed` has the images at `position`. */
const hasImagesAt = (feed, position) =>
  position.anchors.some((anchor) => "index" in anchor)
    ? feed.images.some(({ id }) => String(id) === getFirstItem(position))
    : !feed.hasPrevious;

export class Grid {
  #list = h("div.grid", { role: "list" });
  #headings = h("div.grid-titles");
  #footer = h("div");
  element = h("div.grid-frame", {}, this.#headings, this.#list, this.#footer);
  /** The images that are laid out. */
  images = [];
  #tiles = new Map(); // by image id
  #layout = justifyRows([], 0, 0);
  #feed = null;
  #currentIndex = 0;
  #width = 0;
  #isPaging = false; // false while another list loads, and after an error

  /**
   * `section(image)` and `title(section)` make headings, and `onSectionChange(section)` receives the topmost one.
   * `empty()` renders the empty state. `mark` and `point` are those of a tile.
   */
  constructor({ label, signal, section, title, onSectionChange, empty, mark, point }) {
    Object.assign(this, { section, title, onSectionChange, empty, signal });
    this.actions = { mark, point, view: openViewer };
    this.#list.ariaLabel = label;
    this.#list.addEventListener("keydown", this.#createKeyHandler());
    this.#list.addEventListener("focusin", ({ target }) => {
      this.#currentIndex = target.closest(".tile").listPosition.index;
    });
    addEventListener("scroll", () => this.#render(), { signal, passive: true });
    addEventListener(
      "resize",
      () => (this.#list.clientWidth === this.#width ? this.#render() : this.#reflow()),
      { signal },
    );
    setViewerList(this, signal);
  }

  /** Show the list of `source` as it is now, at the user's position. The old images stay until it has loaded. */
  async show(source, isCurrent) {
    const isSameList = JSON.stringify(source) === JSON.stringify(this.#feed?.source);
    this.#isPaging &&= isSameList;
    this.element.ariaBusy = String(!isSameList);
    if (!this.#feed) setChildren(this.#footer, renderSpinner());
    let feed, error, position;
    do {
      [feed, position] = [new Feed(source), getPosition()];
      error = await feed.open(position).catch((error) => error);
      if (!isCurrent()) return;
      this.#render();
      // The user may have scrolled on meanwhile.
    } while (
      !error &&
      getFirstItem(getPosition()) !== getFirstItem(position) &&
      !hasImagesAt(feed, getPosition())
    );
    this.element.ariaBusy = "false";
    if (error) return this.#showError(error, isSameList && !error.status);

    const isRestoring = getPosition() === position;
    position = takePosition();
    [this.#feed, this.#isPaging] = [feed, true];
    // A refined search has another order, so following an item would throw the user elsewhere.
    this.#reflow(isSameList || isRestoring ? position : { ...position, anchors: [] }, isSameList);
  }

  /** Empty the grid, for a screen that has no list to show. */
  clear() {
    this.#tiles.forEach(({ element }) => removeTile(element));
    [this.#feed, this.images, this.#tiles, this.#layout] = [null, [], new Map(), justifyRows([], 0, 0)];
    this.element.ariaBusy = "false";
    this.#list.style.height = "0";
    this.#list.removeAttribute("data-has-previous");
    renderIfChanged(this.#headings, [], () => null);
    setChildren(this.#footer);
  }

  /** Scroll to `image`, which loads its neighbors. */
  reveal(image, { focus }) {
    const index = this.images.findIndex(({ id }) => id === image.id);
    if (index >= 0) this.#moveTo(index, focus);
  }

  #showError(error, keepsImages) {
    this.#isPaging = false;
    if (!keepsImages) this.clear();
    setChildren(this.#footer, renderError(error));
  }

  #getTop(index) {
    return this.#list.getBoundingClientRect().top + this.#layout.boxes[index].y;
  }

  #scrollToOrigin(top) {
    const index = Math.min(this.#feed.originIndex, this.images.length - 1);
    if (index <= 0) return;
    scrollBy(0, this.#getTop(index) - top);
    this.#currentIndex = index;
  }

  /** Lay the feed's images out again. The anchors of `position`, and with `followsFocus` the focus, stay. */
  #reflow(position, followsFocus = true) {
    if (!this.#feed) return;
    if (!position) (this.#render(), (position = measurePosition()));
    const [hadFocus, currentId] = [
      this.#list.contains(document.activeElement),
      this.images[this.#currentIndex]?.id,
    ];
    this.#computeLayout();
    const indices = new Map(this.images.map(({ id }, index) => [String(id), index]));
    const currentIndex = (followsFocus ? indices.get(String(currentId)) : null) ?? this.#currentIndex;
    this.#currentIndex = clamp(currentIndex, 0, Math.max(this.images.length - 1, 0));
    const findTop = (anchor) =>
      "index" in anchor
        ? indices.has(anchor.item)
          ? this.#getTop(indices.get(anchor.item))
          : undefined
        : findElementTop(anchor);
    const [firstAnchor] = position.anchors;
    if (!restorePosition(position, findTop) && firstAnchor?.index >= 0) this.#scrollToOrigin(firstAnchor.top);
    if (position.isNew) this.#scrollToOrigin(getHeaderHeight() + HEADING_HEIGHT); // to the chosen month
    this.#render(hadFocus);
    if (hadFocus) this.#getCurrentLink()?.focus({ preventScroll: true });
  }

  #computeLayout() {
    const { images, hasNext, hasPrevious, rowStarts, source } = this.#feed;
    [this.images, this.#width] = [images, this.#list.clientWidth];
    const rowHeight = clamp(this.#width / 6.5, 104, 200);
    this.#layout = justifyRows(images, this.#width, rowHeight, this.section, ({ id }) => rowStarts.has(id));
    // Even the last month can be scrolled to the top.
    const monthY = this.#layout.headings.find(({ text }) => text === source.month)?.y;
    const minHeight = monthY ? monthY + innerHeight - getHeaderHeight() : 0;
    this.#list.style.height = `${Math.max(this.#layout.height, minHeight)}px`;
    this.#list.toggleAttribute("data-has-previous", hasPrevious);
    setChildren(this.#footer, hasNext ? renderSpinner() : !images.length && this.empty());
  }

  #render(keepsCurrent = this.#list.contains(document.activeElement)) {
    if (!this.#feed || !this.element.isConnected) return;
    const { boxes, headings, height } = this.#layout;
    const top = -this.#list.getBoundingClientRect().top;
    const [from, to] = [top - OVERSCAN_PIXELS, top + innerHeight + OVERSCAN_PIXELS];
    const visibleIndices = new Set();
    for (let index = findFirstBelow(boxes, from); boxes[index]?.y < to; index++) visibleIndices.add(index);
    // The tab stop is a visible tile, unless it has the focus and was scrolled away.
    if (!visibleIndices.has(this.#currentIndex) && !keepsCurrent) {
      this.#currentIndex = Math.min(findFirstBelow(boxes, top), Math.max(boxes.length - 1, 0));
    }
    if (boxes.length) visibleIndices.add(this.#currentIndex);

    const previousTiles = this.#tiles;
    this.#tiles = new Map(
      [...visibleIndices].sort((a, b) => a - b).map((index) => this.#positionTile(index, previousTiles)),
    );
    for (const [id, { element }] of previousTiles) if (!this.#tiles.has(id)) removeTile(element);
    let cursor = this.#list.firstChild;
    for (const { element } of this.#tiles.values()) {
      if (element === cursor) cursor = cursor.nextSibling;
      else this.#list.insertBefore(element, cursor);
    }

    const visibleHeadings = headings.filter(({ y }) => y > from && y < to);
    renderIfChanged(this.#headings, visibleHeadings, () =>
      visibleHeadings.map(({ y, text }) => {
        const title = h("h2", {}, this.title(text));
        title.style.top = `${y}px`;
        return title;
      }),
    );
    this.onSectionChange?.(
      headings.findLast(({ y }, index) => !index || y <= top + getHeaderHeight() + HEADING_HEIGHT)?.text,
    );
    if (!this.#isPaging || this.images !== this.#feed.images) return;
    if (top + innerHeight + PREFETCH_PIXELS > height && this.#feed.hasNext)
      this.#addPage(this.#feed.loadNext());
    if (top < PREFETCH_PIXELS && this.#feed.hasPrevious) this.#addPage(this.#feed.loadPrevious());
  }

  #positionTile(index, previousTiles) {
    const [image, box] = [this.images[index], this.#layout.boxes[index]];
    const previous = previousTiles.get(image.id);
    const element = previous?.element ?? renderTile(image, this.actions);
    if (previous && previous.image !== image) element.update(image);
    if (previous?.box !== box) {
      element.style.cssText = `left:${box.x}px;top:${box.y}px;width:${box.width}px;height:${box.height}px`;
      element.dataset.item = image.id;
      element.listPosition = { index, cursor: image.cursor };
      element.ariaPosInSet = index + 1;
      element.ariaSetSize = -1;
    }
    element.firstChild.tabIndex = index === this.#currentIndex ? 0 : -1;
    return [image.id, { element, image, box }];
  }

  async #addPage(request) {
    const feed = this.#feed;
    const error = await request.catch((error) => error);
    if (feed !== this.#feed || !this.#isPaging || this.signal.aborted) return;
    if (error) this.#showError(error, true);
    else if (feed.images !== this.images) (this.#reflow(), syncViewer());
  }

  #getCurrentLink() {
    return this.#tiles.get(this.images[this.#currentIndex]?.id)?.element.firstChild;
  }

  #moveTo(index, focus = true) {
    const { boxes } = this.#layout;
    index = clamp(index, 0, boxes.length - 1);
    const top = this.#getTop(index);
    scrollBy(0, Math.min(top - 80, Math.max(top + boxes[index].height + 80 - innerHeight, 0)));
    this.#currentIndex = index;
    this.#render(true);
    if (focus) this.#getCurrentLink().focus({ preventScroll: true });
  }

  #createKeyHandler() {
    const getCurrentImage = () => this.images[this.#currentIndex];
    // A key that is held down would go on to mark images that the user has not seen.
    const mark = (role) => (event) => event.repeat || this.actions.mark?.(getCurrentImage(), role);
    const movePage = (step) => () => {
      const { boxes } = this.#layout;
      this.#moveTo(findFirstBelow(boxes, boxes[this.#currentIndex].y + step * (innerHeight - 160)));
    };
    return createKeyHandler({
      ArrowLeft: () => this.#moveTo(this.#currentIndex - 1),
      ArrowRight: () => this.#moveTo(this.#currentIndex + 1),
      ArrowUp: () => this.#moveTo(findVerticalNeighbor(this.#layout.boxes, this.#currentIndex, -1)),
      ArrowDown: () => this.#moveTo(findVerticalNeighbor(this.#layout.boxes, this.#currentIndex, 1)),
      PageUp: movePage(-1),
      PageDown: movePage(1),
      Home: () => this.#moveTo(0),
      End: () => this.#moveTo(Infinity),
      " ": () => this.actions.view(getCurrentImage()),
      "+": mark("like"),
      "=": mark("like"),
      "-": mark("unlike"),
    });
  }
}
