// A thumbnail, or the reason why there is none.

import { findLoadError, getThumbnailUrl } from "../base/api.js";
import { h } from "../base/dom.js";
import { renderIcon } from "../base/icons.js";
import { store } from "../base/store.js";

/** Replace the `element` of a failed load by `render()` at the next invalidation, if it is still shown. */
export function retryOnInvalidation(element, render) {
  store.addEventListener("invalidate", () => element.isConnected && element.replaceWith(render()), {
    once: true,
  });
}

function describeFailure(image, { status }) {
  if (!status || status === 401) return "No connection";
  if (image.offline) return "Offline";
  return [404, 410].includes(status) ? "Changed or gone" : "Cannot be read";
}

/** A `lazy` one waits until it is near the viewport. */
export function renderThumbnail(image, alt = "", { lazy = false, isRetry = false } = {}) {
  const [loading, src] = [lazy && "lazy", getThumbnailUrl(image)];
  const element = h("img.picture", { alt, loading, src, draggable: "false" });
  if (element.complete && element.naturalWidth) return element;
  element.classList.add("pending");
  element.onload = () => element.classList.remove("pending");
  element.onerror = async () => {
    const error = await findLoadError(src);
    if (!error && !isRetry) return element.replaceWith(renderThumbnail(image, alt, { isRetry: true }));
    const placeholder = h(
      "span.picture.missing",
      { title: error?.message },
      renderIcon("warning"),
      h("span.visually-hidden", {}, alt),
      describeFailure(image, error ?? { status: 422 }),
    );
    element.replaceWith(placeholder);
    retryOnInvalidation(placeholder, () => renderThumbnail(image, alt));
  };
  return element;
}
