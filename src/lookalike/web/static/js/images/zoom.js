// Zooming and panning, shared by any number of panes so that they all show the same region.

import { findLoadError, getLargeImageUrl, getThumbnailUrl } from "../base/api.js";
import { clamp, h } from "../base/dom.js";
import { capitalize } from "../base/format.js";
import { renderIcon } from "../base/icons.js";
import { renderOutline } from "./outline.js";
import { retryOnInvalidation } from "./thumbnail.js";

const MAX_SCALE = 64;

export class Zoom {
  scale = 1;
  // The image point at the center of each pane, as fractions of its width and height.
  x = 0.5;
  y = 0.5;

  /** The state is set on `root` as CSS variables, which every pane within it follows. */
  constructor(root, onchange = () => {}) {
    Object.assign(this, { root, onchange });
  }

  #setView(scale, x, y) {
    const edge = 0.5 / scale;
    Object.assign(this, { scale, x: clamp(x, edge, 1 - edge), y: clamp(y, edge, 1 - edge) });
    for (const name of ["scale", "x", "y"]) this.root.style.setProperty(`--${name}`, this[name]);
    this.root.classList.toggle("zoomed", scale > 1);
    this.root.classList.toggle("zoomed-far", scale > 6);
    this.onchange(this);
  }

  reset() {
    this.#setView(1, 0.5, 0.5);
  }

  /** Zoom about a point of the picture, which stays where it is. */
  zoomBy(factor, x = this.x, y = this.y) {
    const scale = clamp(this.scale * factor, 1, MAX_SCALE);
    const scaleRatio = this.scale / scale;
    this.#setView(scale, x + (this.x - x) * scaleRatio, y + (this.y - y) * scaleRatio);
  }

  /** Pan by fractions of the visible region. */
  pan(deltaX, deltaY) {
    this.#setView(this.scale, this.x + deltaX / this.scale, this.y + deltaY / this.scale);
  }

  /**
   * A pane that shows these images one over the other. An image with an `alignment` is laid over
   * `reference` by it: at once if it shares the pane, and otherwise when the user zooms in.
   */
  renderPane(images, reference = images[0]) {
    const aspectRatio = reference.width / reference.height;
    const frame = h(
      "div.frame",
      {},
      images.map((image) => renderLayer(image, aspectRatio)),
    );
    frame.style.setProperty("--own-aspect-ratio", images[0].width / images[0].height);
    frame.style.setProperty("--shared-aspect-ratio", aspectRatio);
    const getPointerPosition = ({ clientX, clientY }) => {
      const box = frame.getBoundingClientRect();
      return [(clientX - box.left) / box.width, (clientY - box.top) / box.height];
    };
    const element = h(
      "div.pane",
      {
        onwheel: (event) => {
          event.preventDefault();
          this.zoomBy(1.002 ** -(event.deltaY * (event.deltaMode ? 30 : 1)), ...getPointerPosition(event));
        },
        ondblclick: (event) => (this.scale > 1 ? this.reset() : this.zoomBy(3, ...getPointerPosition(event))),
        onpointerdown: (event) => element.setPointerCapture(event.pointerId),
        onpointermove: (event) => {
          if (!element.hasPointerCapture(event.pointerId)) return;
          const box = frame.getBoundingClientRect();
          this.#setView(
            this.scale,
            this.x - event.movementX / box.width,
            this.y - event.movementY / box.height,
          );
        },
      },
      frame,
    );
    return element;
  }
}

/** Says why an image cannot be shown. `error` is from `findLoadError`. */
export function renderUnavailable(image, error) {
  const reason =
    image.offline && error?.status
      ? "Its drive is offline"
      : (error?.message ?? "This browser cannot show the file");
  return h("p.unavailable", {}, renderIcon("warning"), capitalize(reason));
}

/** The thumbnail shows at once, and the large image replaces it once loaded. */
function renderLayer(image, aspectRatio, { isRetry = false } = {}) {
  const thumbnail = h("img", {
    src: getThumbnailUrl(image),
    alt: "",
    draggable: "false",
    onerror: () => thumbnail.remove(),
  });
  const largeImage = h("img", {
    src: getLargeImageUrl(image),
    alt: image.name,
    draggable: "false",
    onload: () => thumbnail.remove(),
    onerror: async () => {
      const error = await findLoadError(getLargeImageUrl(image));
      if (!error && !isRetry) return element.replaceWith(renderLayer(image, aspectRatio, { isRetry: true }));
      largeImage.replaceWith(renderUnavailable(image, error));
      retryOnInvalidation(element, () => renderLayer(image, aspectRatio));
    },
  });
  const element = h("div.layer", {}, thumbnail, largeImage, renderOutline(image, image.match?.polygon));
  if (image.alignment) {
    const [a, b, c, d, e, f] = image.alignment;
    const matrix = `matrix(${a}, ${d / aspectRatio}, ${b * aspectRatio}, ${e}, 0, 0)`;
    element.style.setProperty("--alignment", `translate(${100 * c}%, ${100 * f}%) ${matrix}`);
  }
  return element;
}
