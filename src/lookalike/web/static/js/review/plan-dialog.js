// The dialog that shows the plan for many files, and applies exactly that plan.

import { get, post } from "../base/api.js";
import { h, setChildren } from "../base/dom.js";
import { formatBytes, formatCount, formatNumber, capitalize } from "../base/format.js";
import { runMutation } from "../base/store.js";
import { renderButton, renderError, showDialog, showToast } from "../base/widgets.js";
import { showResult } from "./actions.js";
import { PagedList, createDisclosure, renderPill, renderRow, renderStatistic } from "./paged-list.js";

const PROGRESS_INTERVAL = 500; // milliseconds

/** Show the server's progress in `container` until `request` has ended, and return its result. */
async function showProgress(container, label, request) {
  const [text, bar] = [h("div", { role: "status" }, label), h("progress", { "aria-label": "Progress" })];
  setChildren(container, h("div.progress", {}, text, bar));
  const timer = setInterval(async () => {
    const { stage, done, total } = await get("plans/progress").catch(() => ({}));
    if (!stage) return;
    setChildren(text, capitalize(stage), total ? `: ${formatNumber(done)} of ${formatNumber(total)}` : "");
    if (total) bar.value = done / total;
  }, PROGRESS_INTERVAL);
  return request.finally(() => clearInterval(timer));
}

function renderFile({ path, size, kept_path, is_sidecar, is_unique, reason }) {
  const relation =
    is_sidecar && is_unique
      ? "The kept file has no such sidecar"
      : `${is_unique ? "Differs from" : "Identical to"} ${kept_path ?? "a file that is not served"}`;
  return renderRow(
    null,
    path,
    reason ? `Stays, since ${reason}` : relation,
    !reason && renderPill(formatBytes(size)),
  );
}

function renderFiles(plan, part, title, count, isOpen = false) {
  if (!count) return null;
  const list = new PagedList(
    (range) => get(`plans/${plan.id}/files`, { part, ...range }),
    "files",
    renderFile,
  );
  const element = createDisclosure(list, part).update(h("span", {}, title), renderPill(formatNumber(count)));
  element.open = isOpen;
  return element;
}

function describeCleanup(plan, { action, lossy }) {
  const isLink = action === "link";
  const notes = [
    ...plan.notes,
    plan.skipped_groups > 0 &&
      `It omits ${formatCount(plan.skipped_groups, "group")} in which you have marked files yourself.`,
    plan.emptied_folders > 0 && `It leaves ${formatCount(plan.emptied_folders, "folder")} empty.`,
    plan.lossy_gain > 0 &&
      !isLink &&
      !lossy &&
      `Resized and recompressed copies would free up to ${formatBytes(plan.lossy_gain)} more.`,
  ];
  return {
    label: `${isLink ? "Link" : "Remove"} ${formatCount(plan.count, "file")}, ${formatBytes(plan.size)}`,
    content: [
      h(
        "ul.statistics",
        {},
        renderStatistic(formatNumber(plan.groups), plan.groups === 1 ? "group" : "groups"),
        renderStatistic(
          formatNumber(plan.count),
          (plan.count === 1 ? "file" : "files") +
            (plan.sidecars ? `, with ${formatCount(plan.sidecars, "sidecar")}` : ""),
        ),
        renderStatistic(formatBytes(plan.size), "to gain"),
      ),
      notes.filter(Boolean).map((note) => h("p", {}, note)),
      h(
        "div",
        {},
        renderFiles(plan, "all", isLink ? "Files to replace by links" : "Files to remove", plan.count),
        renderFiles(plan, "left", "Copies that stay", plan.left),
      ),
      h(
        "p.muted",
        {},
        plan.count ? "This is one run, which can be undone as a whole." : "There is nothing to do.",
      ),
    ],
  };
}

function describePurge(plan) {
  const amount = `${formatCount(plan.count, "file")}, ${formatBytes(plan.size)}`;
  const loss = plan.unique
    ? `No identical file is kept for ${formatCount(plan.unique, "file")}. Whatever sets them apart is lost for good.`
    : "Each has an identical file that is kept, so only its path is lost.";
  return {
    label: `Delete ${amount} permanently`,
    content: [
      plan.count
        ? h("p.warning", {}, `This deletes ${amount}, and cannot be undone. ${loss}`)
        : h("p", {}, "There is nothing to delete."),
      h(
        "div",
        {},
        renderFiles(plan, "unique", "Files without an identical copy", plan.unique, true),
        renderFiles(plan, "all", "All files to delete", plan.count, !plan.unique),
        renderFiles(plan, "left", "Files that stay in quarantine", plan.left, !plan.count),
      ),
    ],
  };
}

const OPTIONS = [
  [{}, "Remove exact copies", "Nothing is lost: a kept file has all their pixels and metadata."],
  [{ lossy: true }, "Also remove resized and recompressed copies", "A faint edit may pass for one."],
  [{ action: "link" }, "Replace identical files by links", "Frees the space and keeps every path."],
];

/** `request` is the body for `POST /plans`, and `subtitle` says which files it covers. */
export function showPlanDialog(title, subtitle, request) {
  const isPurge = request.action === "purge";
  const body = h("div.stack");
  let latestRequest;

  async function showPlan(options) {
    const planRequest = (latestRequest = { ...request, ...options });
    try {
      const plan = await showProgress(body, "Checking the files", post("plans", planRequest));
      if (planRequest !== latestRequest) return;
      const { label, content } = (isPurge ? describePurge : describeCleanup)(plan, planRequest);
      const applyButton = renderButton(
        null,
        label,
        () => applyPlan(plan, options),
        isPurge ? ".danger" : ".primary",
      );
      const cancelButton = renderButton(null, "Cancel", () => dialog.close());
      setChildren(
        body,
        content,
        h("div.tools.end", { "data-subject": plan.id }, cancelButton, plan.count > 0 && applyButton),
      );
    } catch (error) {
      if (planRequest === latestRequest)
        setChildren(
          body,
          renderError(error, () => showPlan(options)),
        );
    }
  }

  async function applyPlan(plan, options) {
    fieldset.disabled = true;
    try {
      const result = await showProgress(
        body,
        "Working",
        runMutation(() => post(`plans/${plan.id}/apply`)),
      );
      dialog.close();
      showResult(result);
    } catch (error) {
      fieldset.disabled = false;
      if (dialog.open)
        setChildren(
          body,
          renderError(error, () => showPlan(options)),
        );
      else showToast(error.message);
    }
  }

  const renderOption = ([options, label, about], index) =>
    h(
      "label.option",
      {},
      h("input", {
        type: "radio",
        name: "action",
        checked: !index,
        autofocus: !index,
        onchange: () => showPlan(options),
      }),
      h("span", {}, h("b", {}, label), h("span.muted", {}, about)),
    );
  const fieldset = h("fieldset.plan-options", { "aria-label": "Action" }, OPTIONS.map(renderOption));
  const dialog = showDialog(
    title,
    h("div.stack.plan", {}, h("p.muted", {}, subtitle), !isPurge && fieldset, body),
  );
  dialog.classList.add("wide");
  showPlan({});
}
