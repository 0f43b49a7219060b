// A card for a set of images: a directory or a cluster of similar images.

import { h } from "../base/dom.js";
import { renderThumbnail } from "./thumbnail.js";

/** `key` identifies the set, for the focus and the scroll position. */
export function renderCard({ key, href, covers, title, subtitle, tooltip }) {
  const images = covers.map((image) => renderThumbnail(image, "", { lazy: true }));
  return h(
    "li",
    { "data-item": key },
    h(
      "a.card",
      { href, title: tooltip, "data-key": key },
      h(`div.covers.of-${images.length}`, {}, images),
      h("b", {}, title),
      subtitle && h("span.muted", {}, subtitle),
    ),
  );
}
