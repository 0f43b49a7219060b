// The page's state: the server's data, which `invalidateStore` drops, and the user's choices, which it keeps.
//
// A screen draws itself from the URL and from `fetchCached`. It is drawn again after every invalidation.

import { connection, encodeQuery, get } from "./api.js";

const POLL_MILLISECONDS = 500;
const HIDDEN_POLL_MILLISECONDS = 5000;
const IDLE_TIME_RATIO = 4; // the pause after drawing, as a multiple of its duration, while a job needs the CPU
const MAX_CACHED_RESPONSES = 300;

/** The fields of `/api/progress`, and the last poll's `error`. Fires "progress" and "invalidate". */
export const store = Object.assign(new EventTarget(), {
  job: null,
  revision: null,
  indexing: null,
  failure: null,
  error: null,
});
export const isBusy = () => store.job?.state === "running";

const responses = new Map(); // by URL, the oldest first
let drawScreen = null;
let [latestDrawId, nextDrawTime, drawnSignature] = [0, 0, null];
let [latestPollId, pollTimer] = [0, null];

// The next successful poll redraws after any connection error, also one that occurred between two polls.
connection.addEventListener("error", () => (drawnSignature = null));

/** A GET request whose response is shared until the next invalidation. A failure is not cached. */
export function fetchCached(path, values = {}) {
  const key = `${path}?${encodeQuery(values)}`;
  if (!responses.has(key)) {
    const response = get(path, values);
    response.catch(() => responses.get(key) === response && responses.delete(key));
    responses.set(key, response);
    if (responses.size > MAX_CACHED_RESPONSES) responses.delete(responses.keys().next().value);
  }
  return responses.get(key);
}

/** Drop all of the server's data, and draw the screen again. */
export function invalidateStore() {
  responses.clear();
  drawnSignature = getSignature();
  store.dispatchEvent(new Event("invalidate"));
  return redrawScreen();
}

/** Run a request that changes something on the server. Even one that fails may have done so. */
export async function runMutation(sendRequest) {
  try {
    return await sendRequest();
  } finally {
    await fetchProgress();
    invalidateStore();
  }
}

/** The user's input under `key`, which lasts as long as the browser's tab. */
export const getChoice = (key) => JSON.parse(sessionStorage.getItem(key)) ?? undefined;

export function setChoice(key, value) {
  if (value === undefined) sessionStorage.removeItem(key);
  else sessionStorage.setItem(key, JSON.stringify(value));
}

/** Call `draw(isCurrent)` now, and whenever the URL or the data changes. A later call supersedes it. */
export function startDrawing(draw) {
  [drawScreen, drawnSignature] = [draw, getSignature()];
  addEventListener("popstate", redrawScreen);
  document.addEventListener("visibilitychange", pollProgress);
  redrawScreen();
}

async function redrawScreen() {
  const [drawId, start] = [++latestDrawId, performance.now()];
  const isCurrent = () => drawId === latestDrawId;
  nextDrawTime = Infinity;
  try {
    await drawScreen?.(isCurrent);
  } finally {
    if (isCurrent()) nextDrawTime = performance.now() + IDLE_TIME_RATIO * (performance.now() - start);
  }
}

const getSignature = () => [store.revision, store.job?.id, store.job?.state, store.indexing].join();

async function fetchProgress() {
  const pollId = ++latestPollId;
  const fields = await get("progress").catch((error) => ({ error }));
  if (pollId !== latestPollId) return;
  Object.assign(store, { error: null }, fields);
  if (store.error) drawnSignature = null; // Other requests may have failed too.
  store.dispatchEvent(new Event("progress"));
}

/** Ask the server what has changed, now and periodically. A draw in progress is left to finish. */
export async function pollProgress() {
  await fetchProgress();
  clearTimeout(pollTimer);
  pollTimer = setTimeout(pollProgress, document.hidden ? HIDDEN_POLL_MILLISECONDS : POLL_MILLISECONDS);
  const canDraw = isBusy() ? performance.now() >= nextDrawTime : nextDrawTime < Infinity;
  if (drawScreen && canDraw && !store.error && getSignature() !== drawnSignature) invalidateStore();
}
