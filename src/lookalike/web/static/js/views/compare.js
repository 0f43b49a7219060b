// One query, and a row of results for each method.

import { clamp, setChildren, h, createKeyHandler, renderIfChanged } from "../base/dom.js";
import { capitalize } from "../base/format.js";
import { renderIcon } from "../base/icons.js";
import { keepPosition } from "../base/position.js";
import { buildUrlWithChanges } from "../base/router.js";
import { invalidateStore, fetchCached } from "../base/store.js";
import { renderButton, renderSpinner } from "../base/widgets.js";
import { renderTile } from "../images/tile.js";
import { openViewer, setViewerList } from "../images/viewer.js";
import { enableMethod } from "../search/methods.js";
import { QueryPanel, renderSignificanceSlider, renderViewSwitch } from "../search/query-panel.js";
import { addExample, clearValues, COLOR_NAMES, hasColorOption, pickValues } from "../search/query.js";
import { describeCoverage, describePartial, loadQueryOrShowNotice, renderPartialLabel } from "./notices.js";

const RESULTS_PER_METHOD = 20;

const renderFailure = (error) =>
  h(
    "div.warning",
    { role: "alert" },
    h("span", {}, capitalize(error.message)),
    renderButton("refresh", "Try again", invalidateStore),
  );

class MethodRow {
  #header = h("div.method-head");
  #body = h("div.method-body", {}, renderSpinner());
  #tiles = [];
  images = [];

  /** `point` is that of a tile. */
  constructor(name, point) {
    this.actions = { view: (image) => openViewer(image, { method: name }), mark: addExample, point };
    this.element = h("section.method", { "aria-label": name, "data-item": name }, this.#header, this.#body);
  }

  async update(method, query, isCurrent) {
    const { parameters, values } = query;
    const usesColor = hasColorOption(query) && method.colors;
    const colorValues = usesColor ? pickValues(parameters, COLOR_NAMES) : clearValues(COLOR_NAMES);
    const isUsable = method.words || values.like.length > 0;
    const methodValues = { method: method.name, text: method.words ? values.text : null, ...colorValues };
    renderIfChanged(this.#header, [method, isUsable, `${parameters}`], () => [
      h("h2", {}, method.name),
      h("p.muted", { title: method.about }, method.about),
      renderPartialLabel(describeCoverage(method)),
      hasColorOption(query) && !usesColor && h("span.hint", {}, "Does not use the color option"),
      isUsable && method.significance && renderSignificanceSlider(parameters),
      isUsable &&
        h(
          "a.button.plain",
          {
            href: buildUrlWithChanges(methodValues, "search"),
            "aria-label": `All results of ${method.name}`,
            "data-key": "all",
          },
          "All",
          renderIcon("right"),
        ),
    ]);
    const significance = method.significance ? parameters.get("significance") : null;
    const request = { ...values, ...methodValues, significance, n: RESULTS_PER_METHOD };
    const { images = [], error } = isUsable
      ? await fetchCached("search", request).catch((error) => ({ error }))
      : {};
    if (!isCurrent()) return;
    [this.images, this.exampleIds] = [images, values.like];
    const scrollLeft = this.#body.firstChild.scrollLeft;
    renderIfChanged(this.#body, [images, isUsable, error?.message], () => {
      if (error) return renderFailure(error);
      if (images.length) return this.#renderStrip(method.name);
      return h("p.muted", {}, isUsable ? "No image passes." : "This method needs an example image.");
    });
    if (this.example === (this.example = values.like[0])) this.#body.firstChild.scrollLeft = scrollLeft;
  }

  reveal(image, { focus }) {
    if (focus) this.#tiles[this.images.findIndex(({ id }) => id === image.id)]?.firstChild.focus();
  }

  #renderStrip(name) {
    const { images, actions } = this;
    const tiles = (this.#tiles = images.map((image) => renderTile(image, actions)));
    tiles.forEach(
      (tile, index) => (tile.style.aspectRatio = clamp(images[index].width / images[index].height, 0.6, 2)),
    );
    tiles[0].firstChild.tabIndex = 0;
    const getFocusedIndex = () => tiles.findIndex((element) => element.contains(document.activeElement));
    const moveFocus = (step) => () => tiles[getFocusedIndex() + step]?.firstChild.focus();
    const mark = (role) => (event) => event.repeat || addExample(images[getFocusedIndex()], role);
    const onkeydown = createKeyHandler({
      ArrowLeft: moveFocus(-1),
      ArrowRight: moveFocus(1),
      " ": () => actions.view(images[getFocusedIndex()]),
      "+": mark("like"),
      "=": mark("like"),
      "-": mark("unlike"),
    });
    return h("div.strip", { role: "list", "aria-label": `Results of ${name}`, onkeydown }, tiles);
  }
}

function renderMissingMethods(methods) {
  const renderMethod = (method) =>
    h(
      "li",
      { "data-subject": method.name },
      h("div", {}, h("b", {}, method.name), h("p.muted", {}, method.about)),
      renderButton("plus", "Add", () => enableMethod(method), "", {
        "aria-label": `Add ${method.name}`,
        "data-key": method.name,
      }),
    );
  return [
    h("h2", {}, "More methods"),
    h("p.muted", {}, "Adding one reads every image once more, in the background."),
    h("ul", {}, methods.map(renderMethod)),
  ];
}

export default function createCompareScreen(signal) {
  const panel = new QueryPanel();
  const [bar, list, others] = [h("div.results-bar"), h("div"), h("section.other-methods")];
  const layout = h("div.search", {}, panel.element, h("div.results", {}, bar, list, others));
  const element = h("div");
  const rows = new Map(); // by method name
  const showPlaceholder = (content) =>
    setChildren(element, h("h1.visually-hidden", {}, "Compare methods"), content);
  let viewedMethod;
  const getViewedRow = () => rows.get((viewedMethod = history.state?.method ?? viewedMethod));
  setViewerList(
    {
      get images() {
        return (history.state?.method && getViewedRow()?.images) || [];
      },
      get exampleIds() {
        return getViewedRow().exampleIds;
      },
      reveal: (image, options) => getViewedRow()?.reveal(image, options),
    },
    signal,
  );

  async function update(parameters, isCurrent) {
    const query = await loadQueryOrShowNotice(parameters, isCurrent, showPlaceholder);
    if (!query) return;

    if (!layout.isConnected) setChildren(element, layout);
    const methods = query.methods.filter(({ indexed }) => indexed);
    const missing = query.methods.filter(
      ({ indexed, words }) => !indexed && (words || query.values.like.length),
    );
    const [names, partial] = [methods.map(({ name }) => name), describePartial()];
    for (const name of names)
      if (!rows.has(name)) rows.set(name, new MethodRow(name, (hit) => panel.showMatch(hit)));
    keepPosition(() => {
      panel.update(query, { comparing: true });
      renderIfChanged(bar, [`${parameters}`, partial], () => [
        h("h1", {}, "Compare methods"),
        renderPartialLabel(partial),
        renderViewSwitch(),
      ]);
      renderIfChanged(list, names, () => names.map((name) => rows.get(name).element));
      renderIfChanged(others, missing, () => missing.length > 0 && renderMissingMethods(missing));
    });
    await Promise.all(methods.map((method) => rows.get(method.name).update(method, query, isCurrent)));
  }

  return { element, update, getScrollKey: (parameters) => parameters.get("like") ?? "" };
}
