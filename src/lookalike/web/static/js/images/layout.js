// Rows of equal width in which every image keeps its aspect ratio.

import { clamp } from "../base/dom.js";

const GAP_PIXELS = 4;
export const HEADING_HEIGHT = 52;

// A very wide or narrow image is cropped to an aspect ratio that can still be seen and clicked.
const getAspectRatio = (image) => clamp(image.width / image.height, 0.5, 3);

/**
 * Returns a box `{ x, y, width, height }` for each image, `{ y, text }` for each heading, and the height.
 * `getSection(image)`, if given, names the section of an image; each section starts a new row.
 * So does each image for which `startsRow(image)` is true.
 */
export function justifyRows(images, width, rowHeight, getSection, startsRow) {
  const boxes = [];
  const headings = [];
  let y = 0;
  let row = [];
  let rowRatioSum = 0;
  const getRowHeight = (aspectRatioSum, count) => (width - GAP_PIXELS * (count - 1)) / aspectRatioSum;

  function endRow(height) {
    let x = 0;
    for (const ratio of row) {
      const left = Math.round(x);
      x += ratio * height;
      boxes.push({ x: left, y, width: Math.round(x) - left, height: Math.round(height) });
      x += GAP_PIXELS;
    }
    if (row.length) y += Math.round(height) + GAP_PIXELS;
    [row, rowRatioSum] = [[], 0];
  }

  for (const image of images) {
    const text = getSection?.(image);
    if (text !== headings.at(-1)?.text) {
      endRow(rowHeight);
      headings.push({ y, text });
      y += HEADING_HEIGHT;
    } else if (startsRow?.(image) && row.length) {
      endRow(Math.min(getRowHeight(rowRatioSum, row.length), 1.5 * rowHeight));
    }
    const ratio = getAspectRatio(image);
    const [heightWithout, heightWith] = [
      getRowHeight(rowRatioSum, row.length),
      getRowHeight(rowRatioSum + ratio, row.length + 1),
    ];
    if (row.length && heightWithout / rowHeight < rowHeight / heightWith) endRow(heightWithout);
    row.push(ratio);
    rowRatioSum += ratio;
    if (getRowHeight(rowRatioSum, row.length) <= rowHeight) endRow(getRowHeight(rowRatioSum, row.length));
  }
  endRow(rowHeight);
  return { boxes, headings, height: y };
}

/** The index of the first box that reaches below `y`. */
export function findFirstBelow(boxes, y) {
  let [low, high] = [0, boxes.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (boxes[middle].y + boxes[middle].height > y) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** The index of the nearest box in the row above (`step` −1) or below (1). */
export function findVerticalNeighbor(boxes, startIndex, step) {
  const getDistance = (box) =>
    Math.abs(box.x + box.width / 2 - boxes[startIndex].x - boxes[startIndex].width / 2);
  let best = startIndex;
  while (boxes[best]?.y === boxes[startIndex].y) best += step;
  if (!boxes[best]) return startIndex;
  while (
    boxes[best + step]?.y === boxes[best].y &&
    getDistance(boxes[best + step]) < getDistance(boxes[best])
  )
    best += step;
  return best;
}
