// Empty states and labels that several screens share.

import { h } from "../base/dom.js";
import { capitalize } from "../base/format.js";
import { buildUrl } from "../base/router.js";
import { store } from "../base/store.js";
import { renderButton, renderError, renderNotice } from "../base/widgets.js";
import { hasQuery, loadQuery } from "../search/query.js";
import { pickImages } from "../search/uploads.js";

const INDEXING_LABELS = {
  running: "Partial: indexing is running",
  stopped: "Partial: indexing was stopped",
  failed: "Partial: indexing failed",
};

/** Why a method's results may lack images, or undefined. */
export const describeCoverage = ({ name, coverage }) =>
  coverage < 1 ? `Partial: ${name} has described ${Math.floor(100 * coverage)}% of the images` : undefined;

/** Why a list that `methods` have made may lack images, or undefined. */
export const describePartial = (methods = []) =>
  methods.map(describeCoverage).find(Boolean) ?? INDEXING_LABELS[store.indexing];

export const renderPartialLabel = (text) => text && h("a.partial", { href: buildUrl("status") }, text);

export function renderNoImages() {
  if (store.indexing === "running")
    return renderNotice("photo", "Looking for images", "They appear here as soon as they are read.");
  if (store.failure) return renderNotice("warning", "Indexing stopped", capitalize(store.failure.error));
  return renderNotice(
    "photo",
    "No images yet",
    ["Name a folder of images when you start the page: ", h("code", {}, "lookalike serve ~/Pictures")],
    h("a.button", { href: buildUrl("status") }, "See the status"),
  );
}

const renderPickButton = () => renderButton("upload", "Choose an image", () => pickImages(), ".primary");

const renderSearchPrompt = () =>
  renderNotice(
    "search",
    "Search with a picture",
    "Drop or paste an image anywhere on this page, or click any thumbnail.",
    renderPickButton(),
  );

/** For a search none of whose examples exists any longer. */
function renderExampleGone({ goneReason }) {
  const element = renderNotice(
    "warning",
    "The example is gone",
    `${capitalize(goneReason)}.`,
    renderPickButton(),
  );
  element.role = "alert";
  return element;
}

/** Return the query of `parameters`. If it cannot be searched, pass the reason to `showNotice` instead. */
export async function loadQueryOrShowNotice(parameters, isCurrent, showNotice) {
  if (!hasQuery(parameters)) return void showNotice(renderSearchPrompt());
  const query = await loadQuery(parameters).catch((error) => ({ error }));
  if (!isCurrent()) return;
  if (!query.error && !query.isGone) return query;
  if (query.error) showNotice(renderError(query.error));
  else showNotice(query.like.length ? renderExampleGone(query.like[0].image) : renderSearchPrompt());
}
