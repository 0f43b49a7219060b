// The region that a verified hit shares with an example, drawn over either image.

import { createSvg } from "../base/dom.js";

/** `polygon` is in the pixels of `image`. `fit` is the `object-fit` of the element below: "fill" or "cover". */
export function renderOutline(image, polygon, fit = "fill") {
  if (!polygon) return null;
  const attributes = {
    class: "outline",
    viewBox: `0 0 ${image.width} ${image.height}`,
    preserveAspectRatio: fit === "cover" ? "xMidYMid slice" : "none",
    "aria-hidden": true,
  };
  // The first polygon is a dark edge, which shows the second on any background.
  return createSvg(
    "svg",
    attributes,
    [0, 1].map(() => createSvg("polygon", { points: polygon.join(" ") })),
  );
}
