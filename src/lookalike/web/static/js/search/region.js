// An image on which a box can be drawn, by pointer or by keyboard.

import { clamp, h, createKeyHandler } from "../base/dom.js";
import { renderThumbnail } from "../images/thumbnail.js";

const MIN_DRAG_PIXELS = 8; // screen pixels; anything less was a click

/** `overlay` is drawn over the image. `region` is `[x, y, width, height]` in the image's pixels, or null. `onchange` gets the same. */
export function renderRegionPicker(image, region, onchange, overlay) {
  const size = [image.width, image.height];
  let dragStart = null;
  let timer;

  function setRegion(next) {
    region = next;
    box.hidden = !region;
    if (!region) return;
    ["left", "top", "width", "height"].forEach(
      (side, i) => (box.style[side] = `${(100 * region[i]) / size[i % 2]}%`),
    );
  }

  function getImagePoint({ clientX, clientY }) {
    const { left, top, width, height } = element.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height].map((fraction, i) =>
      Math.round(clamp(fraction, 0, 1) * size[i]),
    );
  }

  function updateDrag(event) {
    const [[x0, y0], [x1, y1]] = [dragStart.point, getImagePoint(event)];
    setRegion([Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)]);
  }

  /** An arrow key moves the box, and with Shift resizes it. */
  const createArrowHandler = (axis, sign) => (event) => {
    const next = [...region];
    const step = Math.ceil(size[axis] / 20);
    if (event.shiftKey) next[axis + 2] = clamp(next[axis + 2] + sign * step, step, size[axis] - next[axis]);
    else next[axis] = clamp(next[axis] + sign * step, 0, size[axis] - next[axis + 2]);
    setRegion(next);
    clearTimeout(timer);
    timer = setTimeout(() => element.isConnected && onchange(region), 300);
  };

  const box = h("div.region", {
    tabindex: 0,
    role: "application",
    "data-key": "region",
    "aria-label": "The part to search for. Arrow keys move it, and with Shift resize it.",
    onkeydown: createKeyHandler({
      ArrowLeft: createArrowHandler(0, -1),
      ArrowRight: createArrowHandler(0, 1),
      ArrowUp: createArrowHandler(1, -1),
      ArrowDown: createArrowHandler(1, 1),
      Escape: () => onchange(null),
    }),
  });
  const element = h(
    "div.region-picker",
    {
      onpointerdown: (event) => {
        if (event.button) return;
        dragStart = { point: getImagePoint(event), region };
        element.setPointerCapture(event.pointerId);
      },
      onpointermove: (event) => dragStart && updateDrag(event),
      onpointerup: (event) => {
        if (!dragStart) return;
        updateDrag(event);
        const drawn =
          Math.min(box.offsetWidth, box.offsetHeight) >= MIN_DRAG_PIXELS && region[2] > 0 && region[3] > 0;
        if (drawn) onchange(region);
        else setRegion(dragStart.region);
        dragStart = null;
      },
      onpointercancel: () => {
        if (dragStart) setRegion(dragStart.region);
        dragStart = null;
      },
    },
    renderThumbnail(image, image.name),
    overlay,
    box,
  );
  element.style.setProperty("--aspect-ratio", clamp(image.width / image.height, 0.2, 5));
  setRegion(region);
  return element;
}
