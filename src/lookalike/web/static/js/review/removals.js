// The panel of removed files: every run that has not been undone, and the space that they gain.

import { buildApiUrl } from "../base/api.js";
import { h, renderIfChanged, setChildren } from "../base/dom.js";
import { formatBytes, formatCount, formatDateTime, formatNumber } from "../base/format.js";
import { renderIcon } from "../base/icons.js";
import { fetchCached } from "../base/store.js";
import { renderButton } from "../base/widgets.js";
import { undoRun } from "./actions.js";
import { PagedList, createDisclosure, renderPill, renderRow, renderStatistic } from "./paged-list.js";
import { showPlanDialog } from "./plan-dialog.js";

const STATE_LABELS = { restored: "Put back", purged: "Deleted", missing: "Missing", linked: "Linked" };

function renderCover(file) {
  const onerror = () => image.replaceWith(renderIcon("photo"));
  const image =
    file?.has_thumbnail &&
    h("img.picture", {
      alt: "",
      loading: "lazy",
      src: buildApiUrl(`removals/${file.hash}/thumbnail`),
      onerror,
    });
  return h("span.cover.removed", {}, image || renderIcon(file?.is_sidecar ? "code" : "trash"));
}

const renderFile = (file) =>
  renderRow(
    renderCover(file),
    file.path,
    [formatBytes(file.size), file.kept_path && `kept ${file.kept_path}`].filter(Boolean).join(" · "),
    STATE_LABELS[file.state] && renderPill(STATE_LABELS[file.state]),
  );

const describeRun = (run) =>
  [
    formatDateTime(run.started),
    run.held && `${formatCount(run.held, "file")} in quarantine, ${formatBytes(run.size)}`,
    run.linked && `${formatCount(run.linked, "file")} linked, ${formatBytes(run.linked_size)}`,
    run.purged && `${formatCount(run.purged, "file")} deleted, ${formatBytes(run.purged_size)}`,
    run.restored && `${formatNumber(run.restored)} put back`,
    run.missing && `${formatNumber(run.missing)} missing from quarantine`,
  ]
    .filter(Boolean)
    .join(" · ");

export function createRemovalsPanel() {
  const disclosures = new Map(); // by run id, so that an open one stays open

  function renderRun(run) {
    if (!disclosures.has(run.id)) {
      const files = new PagedList((range) => fetchCached(`runs/${run.id}/files`, range), "files", renderFile);
      disclosures.set(run.id, createDisclosure(files, `run${run.id}`));
    }
    const restCount = run.held + run.linked + run.purged + run.restored + run.missing - run.files.length;
    const names =
      run.files.map((file) => file.name).join(", ") +
      (restCount > 0 ? ` and ${formatNumber(restCount)} more` : "");
    const title = h("div", {}, h("b", {}, names), h("p.muted", {}, describeRun(run)));
    const label = run.linked ? "Unlink" : "Put back";
    return h(
      "li.run",
      { "data-item": `run${run.id}`, "data-subject": run.id },
      disclosures.get(run.id).update(renderCover(run.files[0]), title),
      run.held + run.linked > 0 &&
        renderButton("undo", label, () => undoRun(run.id), "", {
          "aria-label": `${label} ${names}`,
          "data-key": `undo${run.id}`,
        }),
    );
  }

  const showPurgeDialog = () =>
    showPlanDialog("Empty the quarantine", "A file is deleted only if its kept file is unchanged.", {
      action: "purge",
    });
  const runs = new PagedList((range) => fetchCached("removals", range), "runs", renderRun);
  const [heading, totals] = [h("div.panel-head"), h("ul.statistics")];
  const element = h("section.panel.removals", { hidden: true }, heading, totals, runs.element);

  async function update() {
    const { total, held, size, purged_size, linked_size } = await runs.update();
    element.hidden = !total;
    renderIfChanged(heading, held > 0, () => [
      h("h2", {}, "Removed files"),
      held > 0 &&
        renderButton("trash", "Empty the quarantine…", showPurgeDialog, "", { "data-key": "purge" }),
    ]);
    setChildren(
      totals,
      renderStatistic(
        formatBytes(size + purged_size + linked_size),
        `gained in ${formatCount(total, "run")}`,
      ),
      renderStatistic(formatBytes(size), `still in quarantine, in ${formatCount(held, "file")}`),
      renderStatistic(formatBytes(purged_size + linked_size), "freed on disk"),
    );
  }
  return { element, update };
}
