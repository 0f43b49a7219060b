// The scroll position, kept by item, so that it survives changes to a list, resizing, Back and reloading.
//
// An item is an element with `data-item`. A position is `{ y, anchors }`. Each anchor is a visible item,
// with its distance from the top of the window and the fields of its element's `listPosition`.

import { getChoice, setChoice } from "./store.js";

const MAX_ANCHOR_COUNT = 24;
const MAX_SAVED_POSITIONS = 100;
const NEW_POSITION = { y: 0, anchors: [], isNew: true };

const savedPositions = new Map(getChoice("positions")); // by history entry
let entryId = null;
let pendingPosition = null; // to restore once the screen has loaded
// The first anchor stays the first until the user scrolls. Otherwise each new layout would shift the list.
let pinned = null;

/** The height in pixels of the bars at the top of the window. */
export const getHeaderHeight = () =>
  parseFloat(getComputedStyle(document.documentElement).scrollPaddingTop) || 0;

function measureAnchors() {
  if (!scrollY && !document.querySelector("[data-has-previous]")) return []; // The top shows new items.
  const headerHeight = getHeaderHeight();
  return [...document.querySelectorAll("main [data-item]")]
    .map((element) => [element, element.getBoundingClientRect()])
    .filter(([, { top, height }]) => top + height / 2 > headerHeight && top < innerHeight)
    .slice(0, MAX_ANCHOR_COUNT)
    .map(([element, { top }]) => ({ item: element.dataset.item, top, ...element.listPosition }));
}

export function measurePosition() {
  const anchors = measureAnchors();
  return {
    y: scrollY,
    anchors: pinned?.y === scrollY && anchors.length ? [pinned.anchor, ...anchors] : anchors,
  };
}

/** The position that a list should load and show. */
export const getPosition = () => pendingPosition ?? measurePosition();

/** Like `getPosition`, for the caller that restores it. */
export function takePosition() {
  const position = getPosition();
  pendingPosition = null;
  return position;
}

export const findElementTop = ({ item }) =>
  document.querySelector(`main [data-item="${CSS.escape(item)}"]`)?.getBoundingClientRect().top;

/** Put the first anchor that still exists back in its place. Returns whether there was one. */
export function restorePosition({ y, anchors }, findTop = findElementTop) {
  const anchor = anchors.find((anchor) => findTop(anchor) !== undefined);
  const distance = anchor ? findTop(anchor) - anchor.top : y - scrollY;
  if (Math.abs(distance) >= 1) scrollBy(0, distance); // Any call would stop a smooth scroll.
  pinned = anchor ? { anchor, y: scrollY } : null;
  return Boolean(anchor);
}

/** Run `render`, which changes the document, and keep the visible items where they are. */
export function keepPosition(render) {
  const position = measurePosition();
  render();
  restorePosition(position);
}

function savePosition() {
  if (!entryId) return;
  savedPositions.delete(entryId);
  savedPositions.set(entryId, getPosition());
  if (savedPositions.size > MAX_SAVED_POSITIONS) savedPositions.delete(savedPositions.keys().next().value);
}

/** Call this before each draw. With `isNewList`, the position becomes the history entry's, or the top. */
export function enterHistoryEntry(isNewList) {
  if (!history.state?.entryId) history.replaceState({ ...history.state, entryId: `${Math.random()}` }, "");
  if (entryId !== history.state.entryId) savePosition();
  entryId = history.state.entryId;
  if (!isNewList) return;
  pendingPosition = savedPositions.get(entryId) ?? NEW_POSITION;
  restorePosition(NEW_POSITION);
}

/** Call this after each draw, for the screens whose items are all in the document. */
export const restorePendingPosition = () => pendingPosition && restorePosition(takePosition());

export function trackPosition() {
  history.scrollRestoration = "manual";
  addEventListener("pagehide", () => (savePosition(), setChoice("positions", [...savedPositions])));
  addEventListener("scrollend", () => {
    const [anchor] = measurePosition().anchors;
    pinned = anchor ? { anchor, y: scrollY } : null;
  });
  // A grid of thumbnails, whose anchors have an `index`, restores its own position.
  addEventListener("resize", () => {
    if (pinned && !("index" in pinned.anchor)) restorePosition({ y: scrollY, anchors: [pinned.anchor] });
  });
}
