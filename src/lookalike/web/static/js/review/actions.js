// Sending the actions that change files, and reporting their results.

import { post, sendDelete } from "../base/api.js";
import { capitalize, formatCount } from "../base/format.js";
import { runMutation } from "../base/store.js";
import { showToast, withErrorToast } from "../base/widgets.js";

const MAX_REASON_COUNT = 2; // in one toast

/** `undo(decisionId)` is offered if the result has a decision. */
export function showResult({ message, left, decision }, undo = undoDecision) {
  const reasons = left.slice(0, MAX_REASON_COUNT).map(({ name, reason }) => `${name} was left: ${reason}`);
  const rest = left.length - reasons.length;
  const sentences = [capitalize(message), ...reasons, rest > 0 && `${formatCount(rest, "more file")} too`];
  showToast(sentences.filter(Boolean).join(". "), decision && ["Undo", () => undo(decision)]);
}

/** Send `request` and show its result. A second call for the same `path` is ignored while one is pending. */
function createAction(request) {
  const pendingPaths = new Set();
  return withErrorToast(async (path) => {
    if (pendingPaths.has(path)) return;
    pendingPaths.add(path);
    showResult(await runMutation(() => request(path)).finally(() => pendingPaths.delete(path)));
  });
}

const [postAction, deleteAction] = [post, sendDelete].map(createAction);

const undoDecision = (id) => deleteAction(`decisions/${id}`);
export const undoRun = (id) => postAction(`runs/${id}/undo`);
export const removeMark = (key) => deleteAction(`marks/${key}`);
