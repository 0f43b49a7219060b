// A video: played by the browser, or shown as a strip of frames where it lacks the codec.

import { findLoadError, getFileUrl, getThumbnailUrl, isUpload } from "../base/api.js";
import { h, setChildren, setChildrenKeepingFocus } from "../base/dom.js";
import { formatDuration } from "../base/format.js";
import { renderThumbnail, retryOnInvalidation } from "./thumbnail.js";
import { renderUnavailable } from "./zoom.js";

const STRIP_FRAME_COUNT = 8;
const LARGE_FRAME_SIZE = 1920; // pixels

/** Frames at equal intervals, and the one at `video.time`. The selected one is enlarged. */
function renderFrames(video) {
  const getTime = (_, index) => Number(((index * video.duration) / STRIP_FRAME_COUNT).toFixed(2));
  const times = [...new Set([video.time ?? 0, ...Array.from({ length: STRIP_FRAME_COUNT }, getTime)])];
  const largeFrame = h("img.large-frame", { alt: video.name });
  const buttons = times
    .sort((a, b) => a - b)
    .map((time) =>
      h(
        "button",
        { type: "button", onclick: () => selectFrame(time) },
        renderThumbnail({ ...video, time }),
        h("span.duration", {}, formatDuration(time)),
      ),
    );
  function selectFrame(time) {
    largeFrame.src = getThumbnailUrl({ ...video, time }, LARGE_FRAME_SIZE);
    buttons.forEach((button, index) => (button.ariaPressed = times[index] === time));
  }
  selectFrame(video.time ?? 0);
  return [
    largeFrame,
    !isUpload(video.id) && h("p", {}, "This browser cannot play the video. These are frames of it."),
    h("div.frame-strip", { role: "group", "aria-label": "Frames" }, buttons),
  ];
}

/** Starts at `video.time`. The element holds a <video> for as long as the browser can play it. */
export function renderVideo(video, { autoplay = false } = {}) {
  if (isUpload(video.id)) return h("div.video", {}, renderFrames(video));
  async function replacePlayer() {
    player.pause();
    const error = await findLoadError(getFileUrl(video));
    if (!error) return setChildrenKeepingFocus(element, renderFrames(video));
    setChildren(element, renderUnavailable(video, error));
    retryOnInvalidation(element, () => renderVideo(video));
  }
  const player = h("video", {
    src: `${getFileUrl(video)}#t=${video.time ?? 0}`,
    poster: getThumbnailUrl(video),
    controls: true,
    playsinline: true,
    autoplay,
    "aria-label": video.name,
    onerror: replacePlayer,
    // A browser that has only the sound's codec reports no error.
    onloadedmetadata: () => player.videoWidth || replacePlayer(),
  });
  const element = h("div.video", {}, player);
  return element;
}
