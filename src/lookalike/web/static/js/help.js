// The list of keys.

import { h } from "./base/dom.js";
import { showDialog } from "./base/widgets.js";

const KEYS = {
  Anywhere: [
    ["/", "Search by words"],
    ["O", "Search with an image file"],
    ["?", "This list"],
  ],
  "On a thumbnail": [
    ["← → ↑ ↓", "Move"],
    ["Enter", "Find similar images"],
    ["Space", "Large view"],
    ["+ −", "More, or less, like this"],
  ],
  "In the large view": [
    ["← →", "Previous, next"],
    ["+ − 0", "Zoom in, out, to fit"],
    ["C", "Copy the path"],
    ["Esc", "Close"],
  ],
  Duplicates: [
    ["↑ ↓", "Previous, next group"],
    ["PgUp PgDn", "Fifty groups at a time"],
    ["← →", "Select a file"],
    ["X", "Keep or remove it"],
    ["K", "Keep only it"],
    ["Enter", "Carry out, and go on"],
    ["N", "These are not copies"],
    ["A", "Plan for all groups"],
    ["U", "Undo"],
    ["Space", "Play or pause videos"],
    ["S F D", "Side by side, flicker, difference"],
    ["+ − 0", "Zoom; Shift and arrows pan"],
  ],
};

export function showHelp() {
  const renderShortcut = ([names, meaning]) => [
    h(
      "dt",
      {},
      names.split(" ").map((name) => h("kbd", {}, name)),
    ),
    h("dd", {}, meaning),
  ];
  const renderSection = ([title, shortcuts]) =>
    h("section", {}, h("h3", {}, title), h("dl", {}, shortcuts.map(renderShortcut)));
  showDialog(
    "Keys",
    h(
      "div.shortcuts",
      { tabindex: 0, role: "group", "aria-label": "Keys" },
      Object.entries(KEYS).map(renderSection),
    ),
  ).classList.add("wide");
}
