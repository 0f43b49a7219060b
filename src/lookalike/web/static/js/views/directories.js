// The collection by directory.

import { h, renderIfChanged } from "../base/dom.js";
import { formatCount } from "../base/format.js";
import { renderIcon } from "../base/icons.js";
import { keepPosition } from "../base/position.js";
import { buildUrl } from "../base/router.js";
import { renderError, renderHeading, renderNotice, renderSpinner } from "../base/widgets.js";
import { renderCard } from "../images/cards.js";
import { DirectoryList, fetchDirectory } from "../images/directory-list.js";
import { Grid } from "../images/grid.js";
import { describePartial, renderNoImages, renderPartialLabel } from "./notices.js";

const buildDirectoryUrl = (key) => buildUrl("folders", { folder: key });

const renderDirectoryCard = ({ key, name, path, cover, images, offline }) =>
  renderCard({
    key,
    href: buildDirectoryUrl(key),
    covers: cover ? [cover] : [],
    title: name,
    subtitle: `${formatCount(images, "image")}${!offline ? "" : offline < images ? ", some offline" : ", offline"}`,
    tooltip: path,
  });

function renderTitle({ trail, total, images }, partial) {
  const breadcrumbs = [{ key: null, name: "Folders" }, ...trail.slice(0, -1)].map(({ key, name }) => [
    h("a", { href: buildDirectoryUrl(key), "data-key": key ?? name }, name),
    renderIcon("right"),
  ]);
  const counts = [total && formatCount(total, "folder"), formatCount(images, "image")].filter(Boolean);
  return [
    trail.length > 0 && h("nav.breadcrumbs", { "aria-label": "Folders above" }, breadcrumbs),
    renderHeading(trail.at(-1)?.name ?? "Folders", counts.join(", "), renderPartialLabel(partial)),
    !images && renderNoImages(),
  ];
}

function renderFailure(error) {
  const link = h("a.button", { href: buildDirectoryUrl(null) }, "All folders");
  const text = "It has no images now, or it has been renamed, moved or deleted.";
  return [
    h("h1.visually-hidden", {}, "Folders"),
    error.status === 404 ? renderNotice("folder", "This folder is not here", text, link) : renderError(error),
  ];
}

export default function createDirectoriesScreen(signal) {
  const grid = new Grid({ label: "Images in this folder", signal, empty: () => null });
  const subdirectories = new DirectoryList(h("ul.cards"), renderDirectoryCard);
  const header = h("div", {}, renderSpinner());
  const element = h("div", {}, header, subdirectories.element, grid.element);
  subdirectories.element.hidden = true;

  async function update(parameters, isCurrent) {
    let listing;
    try {
      listing = await fetchDirectory(parameters.get("folder"));
      if (isCurrent()) await subdirectories.show(listing.trail.at(-1)?.key);
    } catch (error) {
      if (!isCurrent()) return;
      subdirectories.element.hidden = true;
      grid.clear();
      return renderIfChanged(header, error.message, () => renderFailure(error));
    }
    if (!isCurrent()) return;
    const partial = describePartial();
    keepPosition(() => renderIfChanged(header, [listing, partial], () => renderTitle(listing, partial)));
    const folder = listing.trail.at(-1)?.key;
    if (folder)
      await grid.show({ path: "folders/images", values: { folder }, backward: "reverse" }, isCurrent);
    else grid.clear();
  }

  return { element, update };
}
