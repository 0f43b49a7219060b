// The duplicates screen, with a tab each for groups of copies, repeated directories and not-copies marks.

import { setChildren, h } from "../base/dom.js";
import { buildUrl } from "../base/router.js";
import { renderError } from "../base/widgets.js";
import { createGroupsView } from "../review/groups.js";
import { createMarksView } from "../review/marks.js";
import { createRepeatedDirectoriesView } from "../review/repeated-directories.js";

// A view is a function of an AbortSignal. It returns its `element`, `update`, and optionally `tools`.
const TABS = new Map([
  [null, ["Groups", createGroupsView]],
  ["folders", ["Repeated", createRepeatedDirectoriesView]],
  ["marks", ["Marks", createMarksView]],
]);

export default function createDuplicatesScreen(signal) {
  const links = new Map(
    [...TABS].map(([tab, [label]]) => [tab, h("a", { href: buildUrl("duplicates", { tab }) }, label)]),
  );
  const tabs = h("nav.segments", { "aria-label": "Kinds of duplicates" }, [...links.values()]);
  const [tools, body] = [h("div"), h("div.review-body")];
  const element = h(
    "div.duplicates",
    {},
    h("div.duplicates-head", {}, h("h1", {}, "Duplicates"), tabs, tools),
    body,
  );
  let current = null;

  function openTab(tab) {
    current?.abortController.abort();
    const abortController = new AbortController();
    current = {
      tab,
      abortController,
      ...TABS.get(tab)[1](AbortSignal.any([signal, abortController.signal])),
    };
    for (const [name, link] of links) link.ariaCurrent = name === tab ? "page" : null;
    setChildren(tools, current.tools);
    setChildren(body, current.element);
    // Enter must not follow the tab's link again.
    if (tabs.contains(document.activeElement)) element.closest("main").focus({ preventScroll: true });
  }

  async function update(parameters, isCurrent) {
    const tab = TABS.has(parameters.get("tab")) ? parameters.get("tab") : null;
    if (tab !== current?.tab) openTab(tab);
    try {
      await current.update(parameters, isCurrent);
      if (isCurrent() && !body.contains(current.element)) setChildren(body, current.element);
    } catch (error) {
      if (isCurrent()) setChildren(body, renderError(error));
    }
  }
  return { element, update, getScrollKey: (parameters) => parameters.get("tab") ?? "" };
}
