// Line icons on a 24 × 24 grid.

import { createSvg } from "./dom.js";

const traceCircle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const traceRectangle = (x, y, w, h, r = 2) =>
  `M${x + r} ${y}h${w - 2 * r}q${r} 0 ${r} ${r}v${h - 2 * r}q0 ${r} ${-r} ${r}` +
  `h${2 * r - w}q${-r} 0 ${-r} ${-r}v${2 * r - h}q0 ${-r} ${r} ${-r}z`;

const PATHS = {
  photo: `${traceRectangle(3, 4, 18, 16, 3)}M3.5 17l5-5 4 4 2.5-2.5 5.5 5${traceCircle(15.5, 9, 1.2)}`,
  folder: "M3 7q0-2 2-2h4l2.5 2.5H19q2 0 2 2V17q0 2-2 2H5q-2 0-2-2z",
  looks: `${traceCircle(12, 8.5, 5)}${traceCircle(8, 15.5, 5)}${traceCircle(16, 15.5, 5)}`,
  copies: `${traceRectangle(8, 8, 13, 13, 3)}M16 5q-.3-2-3-2H6Q3 3 3 6v7q0 2.7 2 3`,
  status: "M3 12h4l2.5-7 5 14 2.5-7h4",
  code: "M8 7l-5 5 5 5M16 7l5 5-5 5M13.5 5l-3 14",
  search: `${traceCircle(10.5, 10.5, 6.5)}M15.5 15.5L20 20`,
  upload: "M12 15V4M7.5 8.5L12 4l4.5 4.5M4 15v2q0 3 3 3h10q3 0 3-3v-2",
  download: "M12 4v11M7.5 10.5L12 15l4.5-4.5M4 15v2q0 3 3 3h10q3 0 3-3v-2",
  expand: "M14 4h6v6M20 4l-6 6M10 20H4v-6M4 20l6-6",
  crop: "M7 3v12q0 2 2 2h12M3 7h12q2 0 2 2v12",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  check: "M5 12.5l4.5 4.5L19 7.5",
  left: "M14.5 6l-6 6 6 6",
  right: "M9.5 6l6 6-6 6",
  rows: `${traceRectangle(3, 4, 18, 6)}${traceRectangle(3, 14, 18, 6)}`,
  grid: `${traceRectangle(4, 4, 6.5, 6.5)}${traceRectangle(13.5, 4, 6.5, 6.5)}${traceRectangle(4, 13.5, 6.5, 6.5)}${traceRectangle(13.5, 13.5, 6.5, 6.5)}`,
  filter: "M4 7h16M7 12h10M10 17h4",
  theme: `${traceCircle(12, 12, 8.5)}M12 3.5v17M12 8l6-2M12 12.5l8-2.7M12 17l8-2.7`,
  keyboard: `${traceRectangle(2.5, 6, 19, 12)}M7 10h.01M10.3 10h.01M13.7 10h.01M17 10h.01M8 14h8`,
  trash: "M4 7h16M9 7V4h6v3M6 7l1 11q.2 2 2 2h6q1.8 0 2-2l1-11M10 11v5M14 11v5",
  undo: "M8 5L4 9l4 4M4 9h10.5a5 5 0 0 1 0 10H10",
  refresh: "M19.5 13a7.5 7.5 0 1 1-2-6.3L20 9M20 4v5h-5",
  warning: "M10.5 4.8q1.5-2 3 0l7.5 13q.8 2.2-1.5 2.2h-15q-2.3 0-1.5-2.2zM12 10v3.5M12 16.8v.01",
  lock: `${traceRectangle(5, 10.5, 14, 10)}M8 10.5V8a4 4 0 0 1 8 0v2.5`,
  sparkle: "M11 4q1 7 8 8-7 1-8 8-1-7-8-8 7-1 8-8zM19 3v4M17 5h4",
  play: "M8 5.5v13l10.5-6.5z",
  unequal: "M5 9.5h14M5 14.5h14M15.5 5l-7 14",
};

export const renderIcon = (name) =>
  createSvg(
    "svg",
    { viewBox: "0 0 24 24", class: "icon", "aria-hidden": true },
    createSvg("path", { d: PATHS[name] }),
  );
