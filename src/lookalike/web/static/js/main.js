// Start the page, and synchronize the screen with the URL.
//
// A screen is a function of an AbortSignal, which removes its listeners. It returns its `element`,
// `update(parameters, isCurrent)`, and optionally `getScrollKey(parameters)`: an unchanged key keeps the
// scroll position. `update` runs whenever the URL or the data changes, and stops once `isCurrent()` is false.
// The screens are in views/. They import search/ and review/, these images/, and all base/.

import { hasToken, signIn } from "./base/api.js";
import { setChildren, h } from "./base/dom.js";
import { guardDoubleClicks } from "./base/input.js";
import { enterHistoryEntry, restorePendingPosition, trackPosition } from "./base/position.js";
import { getRoute } from "./base/router.js";
import { pollProgress, startDrawing, store } from "./base/store.js";
import { renderNotice } from "./base/widgets.js";
import { syncViewer } from "./images/viewer.js";
import { applyTheme, buildShell } from "./shell.js";
import createApiScreen from "./views/api.js";
import createCompareScreen from "./views/compare.js";
import createDuplicatesScreen from "./views/duplicates.js";
import createDirectoriesScreen from "./views/directories.js";
import createLooksScreen from "./views/looks.js";
import createPhotosScreen from "./views/photos.js";
import createSearchScreen from "./views/search.js";
import createStatusScreen from "./views/status.js";

const SCREENS = new Map(
  Object.entries({
    photos: createPhotosScreen,
    folders: createDirectoriesScreen,
    looks: createLooksScreen,
    search: createSearchScreen,
    compare: createCompareScreen,
    duplicates: createDuplicatesScreen,
    status: createStatusScreen,
    api: createApiScreen,
  }),
);
let current = {};

function openScreen(main, name) {
  const hadFocus = main.contains(document.activeElement);
  current.abortController?.abort();
  const abortController = new AbortController();
  const screen = (SCREENS.get(name) ?? createPhotosScreen)(abortController.signal);
  Object.assign(current, { name, abortController, screen });
  setChildren(main, screen.element);
  main.dataset.screen = name;
  if (hadFocus) main.focus({ preventScroll: true });
}

async function drawScreen(main, isCurrent) {
  const { name, parameters } = getRoute();
  parameters.delete("view");
  const isNewScreen = name !== current.name;
  const getScrollKey = () => current.screen.getScrollKey?.(parameters) ?? `${parameters}`;
  enterHistoryEntry(isNewScreen || getScrollKey() !== current.scrollKey);
  if (isNewScreen) openScreen(main, name);
  current.scrollKey = getScrollKey();
  syncViewer();
  await current.screen.update(parameters, isCurrent);
  if (!isCurrent()) return;
  restorePendingPosition();
  syncViewer();
  document.title = `${main.querySelector("h1")?.textContent ?? "Photos"} · lookalike`;
}

async function startPage() {
  applyTheme();
  trackPosition();
  guardDoubleClicks();
  await signIn().catch(() => {});
  if (hasToken()) await pollProgress();
  if (!hasToken() || store.error?.status === 401) {
    const advice = [
      "Open the link that ",
      h("code", {}, "lookalike serve"),
      " printed. It carries a key that changes each time the server starts.",
    ];
    return setChildren(
      document.body,
      h(
        "main.standalone",
        {},
        h("h1.visually-hidden", {}, "lookalike"),
        renderNotice("lock", "This page is private", advice),
      ),
    );
  }
  const main = buildShell();
  startDrawing((isCurrent) => drawScreen(main, isCurrent));
}

startPage();
