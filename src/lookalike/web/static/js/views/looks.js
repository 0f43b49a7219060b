// The collection in groups of images that look alike.

import { h, renderIfChanged } from "../base/dom.js";
import { formatCount } from "../base/format.js";
import { renderIcon } from "../base/icons.js";
import { keepPosition } from "../base/position.js";
import { buildUrl } from "../base/router.js";
import { fetchCached } from "../base/store.js";
import { renderError, renderHeading, renderNotice, renderSpinner } from "../base/widgets.js";
import { renderCard } from "../images/cards.js";
import { Grid } from "../images/grid.js";
import { describePartial, renderNoImages, renderPartialLabel } from "./notices.js";

const renderTitle = (partial) =>
  renderHeading("Looks", "Your images, sorted into groups that look alike.", renderPartialLabel(partial));

function renderLooks(looks, partial) {
  const cards = looks.map(({ key, covers, images }) =>
    renderCard({ key, href: buildUrl("looks", { look: key }), covers, title: formatCount(images, "image") }),
  );
  return [renderTitle(partial), cards.length ? h("ul.cards.wide", {}, cards) : renderNoImages()];
}

const renderLookTitle = ({ images, total }, partial) => [
  h(
    "nav.breadcrumbs",
    { "aria-label": "Above" },
    h("a", { href: buildUrl("looks") }, "Looks"),
    renderIcon("right"),
  ),
  renderHeading(
    `Like ${images[0]?.name}`,
    `${formatCount(total, "image")}, the most typical first.`,
    renderPartialLabel(partial),
  ),
];

function renderFailure(error) {
  const link = h("a.button", { href: buildUrl("looks") }, "All looks");
  const text = "Its images have been deleted, or moved out of these folders.";
  return [
    renderTitle(),
    error.status === 404 ? renderNotice("looks", "This look is gone", text, link) : renderError(error),
  ];
}

export default function createLooksScreen(signal) {
  const grid = new Grid({ label: "Images with this look", signal, empty: () => null });
  const header = h("div", {}, renderTitle(), renderSpinner("Sorting the images"));
  const element = h("div", {}, header, grid.element);

  async function update(parameters, isCurrent) {
    const look = parameters.get("look");
    const path = look ? `looks/${encodeURIComponent(look)}` : "looks";
    let response, methods;
    try {
      [response, methods] = await Promise.all([fetchCached(path, { n: look && 1 }), fetchCached("methods")]);
    } catch (error) {
      if (!isCurrent()) return;
      grid.clear();
      return renderIfChanged(header, error.message, () => renderFailure(error));
    }
    if (!isCurrent()) return;
    if (!look) grid.clear();
    const partial = describePartial(methods.filter((method) => method.clusters));
    const render = () => (look ? renderLookTitle : renderLooks)(response, partial);
    keepPosition(() => renderIfChanged(header, [response, partial], render));
    if (look) await grid.show({ path }, isCurrent);
  }

  return { element, update };
}
