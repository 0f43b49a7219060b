// The results of a search.

import { setChildren, h, renderIfChanged } from "../base/dom.js";
import { capitalize } from "../base/format.js";
import { keepPosition } from "../base/position.js";
import { getRoute } from "../base/router.js";
import { isBusy, store } from "../base/store.js";
import { renderButton, renderNotice } from "../base/widgets.js";
import { Grid } from "../images/grid.js";
import { enableColorSearch, showModelDialog } from "../search/methods.js";
import { QueryPanel, renderViewSwitch } from "../search/query-panel.js";
import {
  addExample,
  clearFilters,
  FILTER_NAMES,
  hasColorOption,
  OPTION_NAMES,
  pickValues,
  selectMethods,
} from "../search/query.js";
import { describePartial, loadQueryOrShowNotice, renderPartialLabel } from "./notices.js";

const renderTextSearchOff = () =>
  isBusy()
    ? renderNotice(
        "sparkle",
        "Getting ready for words",
        "Results appear here as soon as the first images are described.",
      )
    : renderNotice(
        "sparkle",
        "Search by words is off",
        capitalize(store.failure?.error ?? ""),
        renderButton(null, "Turn on…", () => showModelDialog(({ words }) => words), ".primary"),
      );

const renderColorSearchOff = () =>
  store.indexing === "running"
    ? renderNotice(
        "sparkle",
        "Describing the patterns",
        "Results appear here as soon as the first images are described.",
      )
    : renderNotice(
        "sparkle",
        "Search by pattern is off",
        "Turning it on reads every image once more, in the background.",
        renderButton(null, "Turn on", enableColorSearch, ".primary"),
      );

function renderNoResults() {
  const { parameters } = getRoute();
  const clearButton = renderButton(null, "Clear filters", clearFilters);
  if (parameters.has("verified"))
    return renderNotice(
      "filter",
      "No verified match",
      "No image here shares a part with the example.",
      clearButton,
    );
  if ([...FILTER_NAMES, "significance"].some((name) => parameters.has(name)))
    return renderNotice("filter", "No results", "No image passes these filters.", clearButton);
  const reason =
    store.indexing === "running"
      ? "Indexing has only just begun."
      : "There are no other images to search in.";
  return renderNotice("search", "No results", reason);
}

export default function createSearchScreen(signal) {
  const panel = new QueryPanel();
  const grid = new Grid({
    label: "Results",
    signal,
    mark: addExample,
    point: (hit) => hit.match && panel.showMatch(hit),
    empty: renderNoResults,
    section: (hit) =>
      hit.match
        ? "Verified: these share a part with the example"
        : grid.images[0].match
          ? "Similar, but not verified"
          : undefined,
    title: (text) => text,
  });
  const [bar, notice] = [h("div.results-bar"), h("div")];
  const layout = h("div.search", {}, panel.element, h("div.results", {}, bar, grid.element, notice));
  const element = h("div");

  function showPlaceholder(content) {
    grid.clear();
    setChildren(element, h("h1.visually-hidden", {}, "Search"), content);
  }

  async function update(parameters, isCurrent) {
    const query = await loadQueryOrShowNotice(parameters, isCurrent, showPlaceholder);
    if (!query) return;
    const { text } = query.values;
    if (text && !query.methods.some(({ words, indexed }) => words && indexed))
      return showPlaceholder(renderTextSearchOff());

    if (!layout.isConnected) setChildren(element, layout);
    const methods = selectMethods(query);
    const partial = describePartial(methods);
    keepPosition(() => {
      panel.update(query, { comparing: false });
      renderIfChanged(bar, [`${parameters}`, partial], () => [
        h("h1", {}, "Similar images"),
        renderPartialLabel(partial),
        renderViewSwitch(),
      ]);
    });
    const isColorSearchOff = hasColorOption(query) && !methods.length;
    renderIfChanged(
      notice,
      isColorSearchOff && store.indexing,
      () => isColorSearchOff && renderColorSearchOff(),
    );
    if (isColorSearchOff) return grid.clear();
    const values = {
      ...query.values,
      ...pickValues(parameters, text ? [] : OPTION_NAMES),
      method: parameters.get("method"),
      significance: methods.some(({ significance }) => significance) ? parameters.get("significance") : null,
    };
    await grid.show({ path: "search", values }, isCurrent);
    if (!isCurrent()) return;
    grid.exampleIds = values.like;
    panel.showMatch(grid.images[0]);
  }

  // Marking a result refines the list in place; a new example starts at the top.
  const getScrollKey = (parameters) => ["like", "text", "region"].map((name) => parameters.get(name)).join();
  return { element, update, getScrollKey };
}
