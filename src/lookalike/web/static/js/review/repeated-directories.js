// The directories that repeat another. One decision settles all copies between two of them.

import { h, setChildren } from "../base/dom.js";
import { formatBytes, formatCount, formatNumber } from "../base/format.js";
import { buildUrl } from "../base/router.js";
import { fetchCached } from "../base/store.js";
import { renderButton, renderNotice, renderSpinner } from "../base/widgets.js";
import { listChosenHashes } from "./choices.js";
import { formatUnchecked } from "./group-list.js";
import { PagedList, renderPill } from "./paged-list.js";
import { showPlanDialog } from "./plan-dialog.js";

const MAX_PAIR_COUNT = 10_000; // Each request reads the disk, so one request gets all pairs.
const RELATION_LABELS = {
  equal: "Equal",
  contained: "The first is contained in the second",
  overlapping: "Overlapping",
};

function renderPair(pair) {
  const sides = [
    { path: pair.path, key: pair.key, count: pair.file_count },
    { path: pair.other_path, key: pair.other_key, count: pair.other_file_count },
  ];
  function renderSide({ path, key, count }, index) {
    const other = sides[1 - index];
    const subtitle = `Only files in ${path} that have a copy in ${other.path}, which stays as it is.`;
    const showPlan = () =>
      showPlanDialog("Copies between two folders", subtitle, {
        folder: key,
        against: other.key,
        skip: listChosenHashes(),
      });
    return h(
      "div.side",
      {},
      h("a", { href: buildUrl("folders", { folder: key }) }, path),
      h("span.muted", {}, formatCount(count, "file")),
      renderButton(null, "Clear copies here…", showPlan, "", {
        "aria-label": `Clear copies here: ${path}`,
        "data-key": `${key}\n${other.key}`,
      }),
    );
  }
  const subject = JSON.stringify([pair.key, pair.other_key]);
  const shared = `${formatNumber(pair.shared_file_count)} shared, ${formatBytes(pair.size)}`;
  return h(
    "li.directory-pair",
    { "data-item": subject, "data-subject": subject },
    h("div.side", {}, h("h2", {}, RELATION_LABELS[pair.relation]), renderPill(shared)),
    sides.map(renderSide),
  );
}

export function createRepeatedDirectoriesView() {
  async function loadPage({ offset, n }) {
    const page = await fetchCached("repeated-folders", { n: MAX_PAIR_COUNT });
    const next = offset + n < page.folders.length ? offset + n : null;
    return { ...page, folders: page.folders.slice(offset, offset + n), next };
  }
  const list = new PagedList(loadPage, "folders", renderPair);
  const summary = h("div", {}, renderSpinner("Comparing folders"));

  async function update(parameters, isCurrent) {
    const page = await list.update();
    if (!isCurrent()) return;
    const text = `${formatCount(page.total, "pair")} of folders, with ${formatBytes(page.gain)} at stake. Files that are not images count too, but only images and videos are removed. `;
    setChildren(
      summary,
      page.total
        ? h("p.muted", {}, text, formatUnchecked(page))
        : renderNotice("check", "No repeated folders", formatUnchecked(page) || "No folder repeats another."),
    );
  }
  return { element: h("div.document", {}, summary, list.element), update };
}
