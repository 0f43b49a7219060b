// Uploading query images that were picked, dropped or pasted.

import { uploadFile } from "../base/api.js";
import { h } from "../base/dom.js";
import { renderIcon } from "../base/icons.js";
import { updateRoute, navigateTo, getRoute, buildSearchUrl } from "../base/router.js";
import { withErrorToast, showToast } from "../base/widgets.js";

const MAX_FILE_COUNT = 8;

/** The upload of an unreadable file would fail just as one to a stopped server does. */
async function requireReadable(file) {
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    throw new Error(`Cannot read “${file.name}”. It is a folder, or it has been moved or changed.`);
  }
  return file;
}

const startSearch = (ids) => navigateTo(buildSearchUrl(ids));
const addExamples = (ids) =>
  updateRoute({ like: [...new Set([...getRoute().parameters.getAll("like"), ...ids])] });

/** `onUpload` receives the ids of `files`. */
const uploadFiles = withErrorToast(async (files, onUpload = startSearch) => {
  if (!files.length) return;
  if (files.length > MAX_FILE_COUNT) throw new Error(`Give at most ${MAX_FILE_COUNT} images at a time.`);
  const ids = [];
  document.body.classList.add("uploading");
  try {
    for (const file of files) ids.push((await uploadFile(await requireReadable(file))).id);
  } finally {
    document.body.classList.remove("uploading");
  }
  onUpload(ids);
});

let onPick = startSearch;
const input = h("input", {
  type: "file",
  hidden: true,
  multiple: true,
  onchange: () => {
    uploadFiles([...input.files], onPick);
    input.value = "";
  },
});

function pickFiles(onUpload, { multiple }) {
  [onPick, input.multiple] = [onUpload, multiple];
  input.click();
}

/** Ask for images: for a new search, or to `add` to the examples of this one. */
export const pickImages = (add = false) => pickFiles(add ? addExamples : startSearch, { multiple: true });

export const pickColorImage = (onUpload) => pickFiles(([id]) => onUpload(id), { multiple: false });

export function listenForImages() {
  const overlay = h(
    "div.drop-overlay",
    { hidden: true },
    h("div", {}, renderIcon("upload"), "Drop to find similar images"),
  );
  document.body.append(input, overlay);
  let dragDepth = 0;
  const trackDragDepth = (delta) => (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    dragDepth = Math.max(dragDepth + delta, 0);
    overlay.hidden = !dragDepth;
  };
  addEventListener("dragenter", trackDragDepth(1));
  addEventListener("dragleave", trackDragDepth(-1));
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    if (event.target.closest?.("input") && !event.dataTransfer.files.length) return;
    event.preventDefault();
    [dragDepth, overlay.hidden] = [0, true];
    if ([...event.dataTransfer.items].some((item) => item.webkitGetAsEntry()?.isDirectory))
      showToast("That is a folder. Drop an image to search with, or name the folder in lookalike serve.");
    else if (event.dataTransfer.files.length) uploadFiles([...event.dataTransfer.files]);
    else if (!event.dataTransfer.getData("text/uri-list").startsWith(location.origin)) {
      showToast("That is not a file. Save or copy the image itself, then drop or paste it.");
    }
  });
  addEventListener("paste", (event) => {
    if (!event.clipboardData.files.length) return;
    event.preventDefault();
    uploadFiles([...event.clipboardData.files]);
  });
}
