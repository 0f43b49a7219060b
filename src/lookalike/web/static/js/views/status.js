// What the index holds, what it could not read, what it is doing, and what has been removed.

import { sendDelete } from "../base/api.js";
import { setChildren, h, renderIfChanged } from "../base/dom.js";
import { formatBytes, formatCount, formatNumber, formatPercent, capitalize } from "../base/format.js";
import { renderIcon } from "../base/icons.js";
import { keepPosition } from "../base/position.js";
import { renderProgressBar } from "../base/progress.js";
import { buildUrl } from "../base/router.js";
import { isBusy, fetchCached, runMutation, store } from "../base/store.js";
import { withErrorToast, renderButton, renderError, renderHeading, renderSpinner } from "../base/widgets.js";
import { PagedList, createDisclosure, renderPill, renderRow, renderStatistic } from "../review/paged-list.js";
import { createRemovalsPanel } from "../review/removals.js";
import { indexWith, fetchMethods, enableMethod } from "../search/methods.js";

const MAX_DIRECTORY_COUNT = 50;

const renderPanel = (title, ...content) =>
  h("section.panel", { "data-item": title }, h("h2", {}, title), content);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const stopJob = withErrorToast(() => runMutation(() => sendDelete("progress")));

function renderHeader() {
  const [icon, label, action] = isBusy()
    ? ["close", "Stop", stopJob]
    : ["refresh", "Look for changes", () => indexWith([])];
  const subtitle = isBusy()
    ? "Working. What is indexed so far can be searched."
    : capitalize(store.job?.summary ?? "Ready.");
  return renderHeading(
    "Status",
    subtitle,
    renderButton(icon, label, action, "", { "data-key": "tool", "data-subject": label }),
  );
}

function renderDirectory({ key, path, images, offline }) {
  const status = !offline ? null : offline === images ? "Offline" : `${formatNumber(offline)} offline`;
  return renderRow(
    renderIcon("folder"),
    h("a", { href: buildUrl("folders", { folder: key }), "data-key": key }, path),
    formatCount(images, "image"),
    status && renderPill(status, ".warn"),
  );
}

/** Those that are offline come first, since a long list is truncated. */
function renderDirectories(directories) {
  const shown = directories
    .toSorted((a, b) => Boolean(b.offline) - Boolean(a.offline))
    .slice(0, MAX_DIRECTORY_COUNT);
  const restCount = directories.length - shown.length;
  const rest =
    restCount > 0 &&
    renderRow(null, h("a", { href: buildUrl("folders") }, `${formatNumber(restCount)} more`));
  return directories.length
    ? h("ul.item-list", {}, shown.map(renderDirectory), rest)
    : h("p.muted", {}, "None yet.");
}

const renderOverview = (status) => [
  h(
    "ul.statistics",
    {},
    renderStatistic(formatNumber(status.images), "images"),
    renderStatistic(formatNumber(sum(status.folders.map(({ offline }) => offline))), "offline"),
    renderStatistic(formatNumber(sum(Object.values(status.skipped))), "skipped"),
    renderStatistic(formatBytes(status.size), "of index"),
  ),
  renderPanel("Folders", renderDirectories(status.folders)),
];

function renderMethod(method) {
  const { name, about, indexed, coverage } = method;
  const attributes = { "aria-label": `Turn on ${name}`, "data-key": name };
  const state = !indexed
    ? renderButton(null, "Turn on", () => enableMethod(method), "", attributes)
    : coverage < 1
      ? renderPill(`${formatPercent(Math.min(coverage, 0.99))} done`)
      : renderPill("On", ".success");
  return renderRow(null, h("b", {}, name), about, state);
}

const renderFooter = (methods, { version, path }) => [
  renderPanel("Methods", h("ul.item-list", {}, methods.map(renderMethod))),
  h(
    "p.muted.footnote",
    {},
    `lookalike ${version}. The index is at `,
    h("code", {}, path),
    ". ",
    h("a", { href: buildUrl("api"), "data-key": "api" }, "HTTP API"),
  ),
];

export default function createStatusScreen(signal) {
  const [header, overview, skippedPanel, footer] = [
    h("div"),
    h("div.stack", {}, renderSpinner()),
    h("div"),
    h("div.stack"),
  ];
  const removals = createRemovalsPanel();
  const panels = h(
    "div.stack",
    {},
    renderProgressBar(signal),
    overview,
    skippedPanel,
    removals.element,
    footer,
  );
  const element = h("div.document", {}, header, panels);
  const disclosures = new Map(); // of skipped files, by reason, so that an open one stays open

  function updateSkipped([reason, count]) {
    if (!disclosures.has(reason)) {
      const renderFile = ({ path, detail }) => renderRow(null, h("code", {}, path), detail);
      const files = new PagedList(
        (range) => fetchCached("skipped", { reason, ...range }),
        "files",
        renderFile,
      );
      disclosures.set(reason, createDisclosure(files, reason));
    }
    return disclosures.get(reason).update(h("span", {}, capitalize(reason)), renderPill(formatNumber(count)));
  }

  function renderPanels(status, methods) {
    const { images, folders, skipped, size, version, path } = status;
    renderIfChanged(overview, [images, folders, skipped, size], () => renderOverview(status));
    const lists = Object.entries(skipped).map(updateSkipped);
    renderIfChanged(skippedPanel, Object.keys(skipped), () =>
      renderPanel(
        "Skipped files",
        lists.length ? lists : h("p.muted", {}, "Every image file could be read."),
      ),
    );
    renderIfChanged(footer, [methods, version, path], () => renderFooter(methods, status));
  }

  async function update(parameters, isCurrent) {
    renderIfChanged(header, [isBusy(), store.job?.summary], renderHeader);
    try {
      const [status, methods] = await Promise.all([fetchCached("status"), fetchMethods(), removals.update()]);
      if (!isCurrent()) return;
      if (!panels.isConnected) setChildren(element, header, panels);
      keepPosition(() => renderPanels(status, methods));
    } catch (error) {
      if (isCurrent()) setChildren(element, header, renderError(error));
    }
  }
  return { element, update };
}
