// The large view of one image, with its details. It is in the URL, so Back closes it.

import { isVideo } from "../base/api.js";
import { h, createKeyHandler, renderIfChanged } from "../base/dom.js";
import { capitalize } from "../base/format.js";
import { updateRoute, navigateTo, getRoute, buildSearchUrl } from "../base/router.js";
import { withErrorToast, renderIconButton, toastContainer } from "../base/widgets.js";
import { copyPath, fetchImage, renderImageDetails } from "./details.js";
import { renderVideo } from "./video.js";
import { renderUnavailable, Zoom } from "./zoom.js";

let list = null;
let currentImage = null;
let neighbors = {}; // by step, −1 or 1; they outlast the deletion of the current image
let latestSyncId = 0;

const renderControl = (name, label, action) => renderIconButton(name, label, action, { "data-key": name });
const previousButton = renderControl("left", "Previous", () => stepImage(-1));
const nextButton = renderControl("right", "Next", () => stepImage(1));
const content = h("div.viewer-content");
const stage = h(
  "div.viewer-stage",
  {},
  content,
  renderControl("close", "Close", closeViewer),
  previousButton,
  nextButton,
);
const panel = h("div.viewer-panel");
const zoom = new Zoom(stage);
const createArrowHandler = (step) => (event) =>
  zoom.scale > 1 && event.shiftKey ? zoom.pan(step / 5, 0) : stepImage(step);
const element = h(
  "dialog.viewer",
  {
    "aria-label": "Large view",
    tabindex: -1,
    oncancel: (event) => (event.preventDefault(), closeViewer()),
    onkeydown: createKeyHandler({
      ArrowLeft: createArrowHandler(-1),
      ArrowRight: createArrowHandler(1),
      ArrowUp: () => zoom.pan(0, -0.2),
      ArrowDown: () => zoom.pan(0, 0.2),
      " ": (event) => event.repeat || closeViewer(),
      Enter: () => currentImage.goneReason || navigateTo(buildSearchUrl(currentImage.id)),
      c: () => copyPath(currentImage),
      "+": () => zoom.zoomBy(1.5),
      "=": () => zoom.zoomBy(1.5),
      "-": () => zoom.zoomBy(1 / 1.5),
      0: () => zoom.reset(),
    }),
  },
  stage,
  panel,
);

/**
 * Until `signal` aborts, Previous and Next step through `newList.images`, and call its `reveal`.
 * A list of search results also has the `exampleIds` that its matches refer to.
 */
export function setViewerList(newList, signal) {
  list = newList;
  signal.addEventListener("abort", () => list === newList && (list = null));
}

/** `state` is stored in the history entry, for the list. */
export const openViewer = (image, state) =>
  updateRoute({ view: image.id }, { state: { ...state, isViewer: true } });

function closeViewer() {
  if (!history.state?.isViewer) return updateRoute({ view: null }, { replace: true });
  if (element.inert) return; // Going back twice would leave the screen.
  element.inert = true;
  history.back();
}

function stepImage(step) {
  if (neighbors[step]) updateRoute({ view: neighbors[step].id }, { replace: true });
}

function hideViewer() {
  element.close();
  document.body.append(toastContainer);
  element.remove();
  renderIfChanged(content, null, () => null);
  list?.reveal(currentImage, { focus: true });
  [currentImage, neighbors] = [null, {}];
}

/** Open, change or close the view, to match the URL and the list. */
export const syncViewer = withErrorToast(async () => {
  const [syncId, { parameters }] = [++latestSyncId, getRoute()];
  const id = parameters.get("view");
  element.inert = false;
  if (!id) return currentImage && hideViewer();
  const findListed = (id) => list?.images.find((image) => String(image.id) === String(id));
  const details = findListed(id) ?? (await fetchImage(id));
  const image = findListed(details.id) ?? details;
  if (syncId !== latestSyncId) return;
  renderStage(image);
  if (!element.open) (document.body.appendChild(element).showModal(), element.focus());
  if (!element.contains(document.activeElement) || document.activeElement.hidden) element.focus();

  const exampleId = image.match && list.exampleIds?.[image.match.example_index ?? 0];
  const example = exampleId && (await fetchImage(exampleId));
  if (syncId !== latestSyncId) return;
  renderIfChanged(panel, [image, example, `${parameters}`], () =>
    image.goneReason
      ? h("h2", {}, "No longer here")
      : renderImageDetails(image, example?.goneReason ? null : example),
  );
});

function renderStage(image) {
  const index = list?.images.indexOf(image) ?? -1;
  if (index >= 0) neighbors = { [-1]: list.images[index - 1], 1: list.images[index + 1] };
  else if (!image.goneReason) neighbors = {};
  [previousButton.hidden, nextButton.hidden] = [!neighbors[-1], !neighbors[1]];
  if (image.id !== currentImage?.id) list?.reveal(image, { focus: false });
  currentImage = image;
  const { hash = image.id, offline, time, match, goneReason } = image;
  renderIfChanged(content, [hash, offline, time, match?.polygon, goneReason], () => {
    zoom.reset();
    if (goneReason) return renderUnavailable(image, new Error(capitalize(goneReason)));
    return isVideo(image) ? renderVideo(image, { autoplay: true }) : zoom.renderPane([image]);
  });
}
