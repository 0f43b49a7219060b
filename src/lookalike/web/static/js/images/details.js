// The details of an image: loading them, and the panel that shows them in the large view.

import { getFileUrl, getImagePath, isUpload, isVideo } from "../base/api.js";
import { h } from "../base/dom.js";
import {
  formatBytes,
  formatDimensions,
  formatDateTime,
  formatDuration,
  formatNumber,
  formatPercent,
  capitalize,
} from "../base/format.js";
import { renderIcon } from "../base/icons.js";
import { buildUrl, buildSearchUrl } from "../base/router.js";
import { fetchCached } from "../base/store.js";
import { copyText, renderDetails, renderIconButton } from "../base/widgets.js";
import { renderOutline } from "./outline.js";
import { renderThumbnail } from "./thumbnail.js";

/** An upload, or an indexed image even if it has moved. Resolves to `{ id, goneReason }` if there is none. */
export const fetchImage = (id) =>
  fetchCached(getImagePath(id), { follow: isUpload(id) ? null : true }).catch((error) => {
    if (![400, 404].includes(error.status)) throw error;
    return {
      id,
      goneReason: isUpload(id) ? error.message : "its file has been deleted, or moved out of these folders",
    };
  });

export const copyPath = (image) => image.path && copyText(image.exact_path ?? image.path);

function renderMatch(example, match) {
  const frame = { ...example, time: match.query_time };
  const picture = h(
    "div.matched-example",
    {},
    renderThumbnail(frame),
    renderOutline(frame, match.query_polygon),
  );
  picture.style.setProperty("--aspect-ratio", example.width / example.height);
  return h("figure", {}, picture, h("figcaption.hint", {}, `The shared part of ${example.name}`));
}

/** `example` is the image that `image.match` refers to. */
export function renderImageDetails(image, example) {
  const measurementRows = Object.entries(image.details ?? {})
    .filter(([, value]) => typeof value === "number")
    .map(([name, value]) => [capitalize(name.replaceAll("_", " ")), String(Number(value.toPrecision(3)))]);
  return [
    h("h2", {}, image.name),
    h(
      "a.button.primary",
      { href: buildSearchUrl(image.id), "data-key": "search" },
      renderIcon("search"),
      "Find similar",
    ),
    example && renderMatch(example, image.match),
    renderDetails([
      image.match && ["Verified", `${formatNumber(image.match.inlier_count)} keypoints agree`],
      image.similarity != null && ["Similarity", formatPercent(image.similarity)],
      ...measurementRows,
      ["Found at", image.time != null && formatDuration(image.time)],
      ["Duration", isVideo(image) && formatDuration(image.duration)],
      ["Taken", image.taken && formatDateTime(image.taken)],
      ["Modified", image.modified && formatDateTime(image.modified)],
      ["Pixels", formatDimensions(image)],
      ["File", `${image.format}, ${formatBytes(image.size)}`],
      ["Frames", !isVideo(image) && image.frames > 1 && String(image.frames)],
      ["Drive", image.offline && "Offline"],
    ]),
    !isUpload(image.id) && [
      h(
        "div.path",
        {},
        h("code", {}, image.path),
        renderIconButton("copies", "Copy path", () => copyPath(image), { "data-key": "copy" }),
      ),
      h(
        "div.tools",
        {},
        h(
          "a.button",
          { href: buildUrl("folders", { folder: image.folder }) },
          renderIcon("folder"),
          "Folder",
        ),
        h("a.button", { href: getFileUrl(image), download: image.name }, renderIcon("download"), "Download"),
      ),
    ],
  ];
}
