// One thumbnail of a list. A click searches for it; its buttons open the large view and mark it.

import { isVideo } from "../base/api.js";
import { h, renderIfChanged } from "../base/dom.js";
import { formatDuration, formatPercent } from "../base/format.js";
import { renderIcon } from "../base/icons.js";
import { navigateTo, buildSearchUrl } from "../base/router.js";
import { renderIconButton } from "../base/widgets.js";
import { renderOutline } from "./outline.js";
import { renderThumbnail } from "./thumbnail.js";

function renderDuration({ time, duration }) {
  const text =
    time == null ? formatDuration(duration) : `${formatDuration(time)} / ${formatDuration(duration)}`;
  return h("span.duration", {}, renderIcon("play"), text);
}

/**
 * `view(image)` opens the large view. Search results also have `mark(image, "like" | "unlike")`, and
 * `point(image)`, which is called when the pointer or the focus arrives.
 * The element's `update(image)` takes the same file as it is now, or as another search found it.
 */
export function renderTile(image, { view, mark, point }) {
  function searchForImage(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    navigateTo(buildSearchUrl(image.id));
  }
  function update(updatedImage) {
    image = updatedImage;
    anchor.href = buildSearchUrl(image.id);
    renderIfChanged(anchor, [image.hash, image.offline, image.time], () =>
      renderThumbnail(image, image.name),
    );
    renderIfChanged(labels, [image.hash, image.match, image.time, image.similarity], () => [
      renderOutline(image, image.match?.polygon, "cover"),
      isVideo(image) && renderDuration(image),
      h(
        "div.tile-caption",
        { "aria-hidden": "true" },
        h("span", {}, image.name),
        image.similarity != null && h("b", {}, image.match ? "Verified" : formatPercent(image.similarity)),
      ),
    ]);
  }
  // The keyboard reaches these by their own keys, so that Tab passes a whole grid in one step.
  const renderTool = (name, label, action) => renderIconButton(name, label, action, { tabindex: -1 });
  const anchor = h("a", { tabindex: -1, title: image.name, "data-key": image.id, onclick: searchForImage });
  const labels = h("div.tile-labels");
  const onpoint = point && (() => point(image));
  const element = h(
    "div.tile",
    {
      role: "listitem",
      "data-id": image.id,
      "data-subject": image.id,
      onpointerenter: onpoint,
      onfocusin: onpoint,
    },
    anchor,
    labels,
    h(
      "div.tile-tools",
      {},
      mark && renderTool("plus", "More like this", () => mark(image, "like")),
      mark && renderTool("minus", "Less like this", () => mark(image, "unlike")),
      renderTool("expand", "Large view", () => view(image)),
    ),
  );
  update(image);
  return Object.assign(element, { update });
}
