// Reviewing groups of copies, one after another.

import { encodeQuery, get, getLargeImageUrl, post, sendDelete } from "../base/api.js";
import { clamp, h, createKeyHandler, renderIfChanged } from "../base/dom.js";
import { renderProgressBar } from "../base/progress.js";
import { updateRoute, getRoute, buildUrl } from "../base/router.js";
import { invalidateStore, isBusy, runMutation, store } from "../base/store.js";
import { withErrorToast, renderButton, renderNotice, renderSpinner, showToast } from "../base/widgets.js";
import { showResult } from "./actions.js";
import { GroupList, formatUnchecked } from "./group-list.js";
import { GroupReview } from "./group-review.js";
import { Toolbar, getFilter } from "./toolbar.js";

const PAGE_SIZE = 50;
// Milliseconds. Input that follows a new group or plan sooner than a person can react was meant for the old one.
const REACTION_TIME = 300;
// Milliseconds between checks for what the index's revision does not show, such as a file that is not watched.
const CHECK_INTERVAL = 2000;

const startScan = withErrorToast((options = {}) =>
  runMutation(() => post(`duplicates?${encodeQuery(options)}`)),
);

/** The server compares a group's files at full size when it is first opened. Prefetch it. */
async function prefetchGroup(id) {
  const group = await get(`duplicates/${id}`).catch(() => null);
  for (const file of group?.outcome === null ? group.files.slice(0, 2) : [])
    if (file.is_readable && !file.duration) new Image().src = getLargeImageUrl(file);
}

function renderEmptyState(page, isFiltered, signal) {
  const renderScanButton = (label, kind) => renderButton("search", label, () => startScan(), kind);
  if (page.state === "scanning" || page.updating)
    return renderNotice(
      "copies",
      "Looking for copies",
      "You can go on using the page meanwhile.",
      renderProgressBar(signal),
    );
  if (page.state === "done" && isFiltered)
    return renderNotice(
      "filter",
      "No such groups",
      "No group passes the filters.",
      h("a.button", { href: buildUrl("duplicates") }, "Show all groups"),
    );
  if (page.state === "done")
    return renderNotice(
      "check",
      "No duplicates",
      formatUnchecked(page) || "Every picture is here once.",
      renderScanButton("Look again"),
    );
  const about =
    "Finds identical files, resized or recompressed copies, and edits. Nothing is removed until you say so.";
  return renderNotice("copies", "Find duplicates", about, renderScanButton("Look for copies", ".primary"));
}

export function createGroupsView(signal) {
  const review = new GroupReview({
    remove: () => submitDecision(() => review.getRemoval()),
    separate: () => submitDecision(() => review.getSeparation()),
    undo: () => sendUndo(() => `duplicates/${review.group.id}/decision`),
    onPlanChange: () => delayInput(),
  });
  const list = new GroupList({
    goTo: (index) => goToIndex(index),
    undo: () => undoLast(),
    scan: () => startScan({ near_duplicates: query.relation === "near_duplicate" }),
  });
  const toolbar = new Toolbar((rule) => ((requestedKeepRule = rule), invalidateStore()));
  const layout = h("div.review", {}, list.element, review.element);
  const element = h("div.review-body", {}, renderSpinner());
  let page = null; // the server's page of groups, for `query`
  let [query, index, lastDecisionId] = [null, 0, null];
  let [requestedKeepRule, hasRequestedBursts] = [null, false];
  let pendingAction = null; // a promise, while a decision or an undo is on its way
  let isStale = false; // whether the group on screen is from before the last action
  let [automaticPosition, delayTimer] = [null, null]; // The page, not the user, went to that position.

  const getPosition = () => Math.trunc(Number(getRoute().parameters.get("group"))) || null;
  const goToPosition = (position) => signal.aborted || updateRoute({ group: position }, { replace: true });
  const updateLock = () =>
    review.setLocked(
      Boolean(pendingAction || delayTimer) || isStale || review.group?.position !== getPosition(),
    );

  function delayInput() {
    clearTimeout(delayTimer);
    delayTimer = setTimeout(() => ((delayTimer = null), updateLock()), REACTION_TIME);
    updateLock();
  }

  const goToIndex = withErrorToast(async (requestedIndex) => {
    if (!layout.isConnected) return;
    const offset = (index = clamp(requestedIndex, 0, page.total - 1));
    const group =
      page.groups[offset - page.offset] ??
      (await get("duplicates", { ...query, position: null, offset, n: 1 })).groups[0];
    if (group && offset === index) goToPosition(group.position);
  });

  /** Bring the scan in line with the disk and with the toolbar. After Stop or a failure, only the user does. */
  function updateScan() {
    const needsBursts = query.relation === "near_duplicate" && !page.near_duplicates && !hasRequestedBursts;
    if (query.relation !== "near_duplicate") hasRequestedBursts = false;
    const mayStart = !isBusy() && !["stopped", "failed"].includes(store.job?.state);
    if (page.state !== "done" || page.updating) return;
    if (requestedKeepRule || needsBursts || (page.outdated && mayStart)) {
      hasRequestedBursts ||= needsBursts;
      startScan({ resume: true, keep: requestedKeepRule, near_duplicates: needsBursts || null });
      [page.updating, page.keep, requestedKeepRule] = [true, requestedKeepRule ?? page.keep, null];
    }
  }

  async function update(parameters, isCurrent) {
    updateLock();
    const [filter, position] = [getFilter(parameters), getPosition()];
    const newQuery = { ...filter, position: position ?? 1, n: PAGE_SIZE };
    const newPage = await get("duplicates", newQuery);
    if (!isCurrent()) return;
    [page, query] = [newPage, newQuery];
    if (!pendingAction) lastDecisionId = page.last_decision?.id;
    updateScan();
    toolbar.element.hidden = page.state !== "done";
    toolbar.show(filter, requestedKeepRule ?? page.keep, page.open > 0 && !page.updating);
    const isFiltered = Object.values(filter).some(Boolean);
    if (!page.total)
      return renderIfChanged(element, [page, isFiltered], () => renderEmptyState(page, isFiltered, signal));
    const rowIndex = page.groups.findIndex((group) => group.position === position);
    if (rowIndex < 0) {
      const nearest = page.groups.find((group) => group.position > position) ?? page.groups.at(-1);
      return goToPosition((automaticPosition = (!position && page.first_open) || nearest.position));
    }
    index = page.offset + rowIndex;
    if (layout.isConnected) list.show(page, index);
    review.element.ariaBusy = String(review.group?.position !== position);
    const group = await get(`duplicates/${page.groups[rowIndex].id}`).catch((error) => {
      if (error.status !== 404) throw error;
      invalidateStore(); // A scan has just replaced the group.
    });
    if (!group || !isCurrent()) return;
    renderIfChanged(element, null, () => layout);
    list.show(page, index);
    showGroup(group, page.groups[rowIndex + 1]);
  }

  function showGroup(group, nextGroup) {
    const previous = review.group;
    const isUnexpected =
      previous?.position === group.position
        ? previous.id !== group.id || previous.version !== group.version
        : group.position === automaticPosition;
    if (previous?.position !== group.position)
      [automaticPosition, delayTimer] = [null, clearTimeout(delayTimer)];
    isStale = false;
    review.show(group);
    review.element.ariaBusy = "false";
    if (isUnexpected) delayInput();
    updateLock();
    if (nextGroup && previous?.id !== group.id)
      setTimeout(() => review.group.id === group.id && !signal.aborted && prefetchGroup(nextGroup.id), 300);
  }

  /** Run `action` after any pending one, and ignore the keys that mark or decide meanwhile. */
  function runExclusively(action) {
    const promise = Promise.resolve(pendingAction)
      .then(withErrorToast(action))
      .then(() => {
        if (pendingAction === promise) pendingAction = null;
        updateLock();
      });
    pendingAction = promise;
    updateLock();
  }

  function submitDecision(getBody) {
    if (!review.isReady) return;
    const [{ id, position }, pendingBody] = [review.group, getBody()];
    runExclusively(async () => {
      const body = await pendingBody;
      if (!body) return showToast("This would do more or less than you marked. Check the plan first.");
      const filter = encodeQuery(getFilter(getRoute().parameters));
      await runMutation(async () => {
        const result = await post(`duplicates/${id}/decision?${filter}`, body);
        lastDecisionId = result.decision ?? lastDecisionId;
        showResult(result, (decisionId) => sendUndo(() => `decisions/${decisionId}`));
        if (result.next && !result.left.length && getPosition() === position)
          goToPosition((automaticPosition = result.next_position));
      }).finally(() => (isStale = true));
    });
  }

  /** `getPath()` is called once the pending decision has ended, so that U undoes that one. */
  function sendUndo(getPath) {
    runExclusively(async () => {
      const [path, position] = [getPath(), getPosition()];
      if (!path) return showToast("There is nothing to undo. Status lists earlier removals.");
      await runMutation(async () => {
        const result = await sendDelete(path);
        showResult(result);
        if (result.changed && result.next && getPosition() === position) goToPosition(result.next_position);
        lastDecisionId = (await get("duplicates", { n: 1 })).last_decision?.id;
      }).finally(() => (isStale = true));
    });
  }

  const undoLast = () => sendUndo(() => lastDecisionId && `decisions/${lastDecisionId}`);

  async function checkForChanges() {
    if (document.hidden || pendingAction || page?.state !== "done") return;
    const shown = page;
    const fresh = await get("duplicates", query).catch(() => shown);
    if (shown === page && JSON.stringify(fresh) !== JSON.stringify(shown)) invalidateStore();
  }
  const checkTimer = setInterval(checkForChanges, CHECK_INTERVAL);
  signal.addEventListener("abort", () => clearInterval(checkTimer));

  const { comparison } = review;
  const whenReady = (action) => () => review.isReady && action();
  const whenIdle = (action) => () => pendingAction || action();
  const ignoreRepeat = (action) => (event) => event.repeat || action();
  const createArrowHandler = (deltaX, deltaY, action) => (event) =>
    event.shiftKey ? comparison.zoom.pan(deltaX / 5, deltaY / 5) : action();
  const handleKey = createKeyHandler({
    ArrowUp: createArrowHandler(
      0,
      -1,
      whenIdle(() => goToIndex(index - 1)),
    ),
    ArrowDown: createArrowHandler(
      0,
      1,
      whenIdle(() => goToIndex(index + 1)),
    ),
    PageUp: whenIdle(() => goToIndex(index - PAGE_SIZE)),
    PageDown: whenIdle(() => goToIndex(index + PAGE_SIZE)),
    ArrowLeft: createArrowHandler(
      -1,
      0,
      whenReady(() => review.select(-1)),
    ),
    ArrowRight: createArrowHandler(
      1,
      0,
      whenReady(() => review.select(1)),
    ),
    x: whenReady(() => review.toggle()),
    k: whenReady(() => review.keepOnlySelected()),
    Enter: ignoreRepeat(review.remove),
    n: ignoreRepeat(review.separate),
    u: ignoreRepeat(undoLast),
    a: whenIdle(() => toolbar.showPlan()),
    " ": () => comparison.togglePlayback(),
    s: () => comparison.setMode("side"),
    f: () => comparison.setMode("flicker"),
    d: () => comparison.setMode("difference"),
    "+": () => comparison.zoom.zoomBy(1.5),
    "=": () => comparison.zoom.zoomBy(1.5),
    "-": () => comparison.zoom.zoomBy(1 / 1.5),
    0: () => comparison.zoom.reset(),
  });
  addEventListener("keydown", (event) => element.isConnected && handleKey(event), { signal });
  // After a click, Enter should still submit the marks, and not press the same control again.
  element.addEventListener("click", ({ detail, target }) => {
    if (detail && !target.closest("input")) element.closest("main")?.focus({ preventScroll: true });
  });
  return { element, tools: toolbar.element, update };
}
