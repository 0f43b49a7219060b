// Widgets that several screens use.

import { setChildren, h } from "./dom.js";
import { capitalize } from "./format.js";
import { renderIcon } from "./icons.js";
import { invalidateStore } from "./store.js";

export const renderIconButton = (name, label, onclick, attributes = {}) =>
  h(
    "button.icon-button",
    { type: "button", "aria-label": label, title: label, onclick, ...attributes },
    renderIcon(name),
  );

/** `classes` is a selector suffix, such as ".primary". */
export const renderButton = (name, label, onclick, classes = "", attributes = {}) =>
  h(`button.button${classes}`, { type: "button", onclick, ...attributes }, name && renderIcon(name), label);

export const renderHeading = (title, subtitle, ...tools) =>
  h(
    "div.heading",
    {},
    h("div", {}, h("h1", {}, title), h("p.muted", {}, subtitle)),
    h("div.tools", {}, tools),
  );

/** A placeholder for content: an empty state, an error or a prompt. */
export const renderNotice = (name, title, text, ...actions) =>
  h(
    "div.notice",
    {},
    h("div.notice-icon", {}, renderIcon(name)),
    h("h2", {}, title),
    h("p", {}, text),
    h("div.tools", {}, actions),
  );

export function renderError(error, retry = invalidateStore) {
  const retryButton = renderButton("refresh", "Try again", retry);
  const element = renderNotice("warning", "That did not work", capitalize(error.message), retryButton);
  element.role = "alert";
  return element;
}

export const renderSpinner = (label = "Loading") =>
  h("div.loading", { role: "status" }, h("span.spinner"), label);

export const renderDetails = (rows) =>
  h(
    "dl.properties",
    {},
    rows.filter((row) => row?.[1]).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );

export const toastContainer = h("div.toasts", { role: "status" });
let toastTimer;

/** A temporary message, with a button if `action` is `[label, function]`. */
export function showToast(text, action) {
  const close = () => setChildren(toastContainer);
  const actionButton = action && renderButton(null, action[0], () => (close(), action[1]()), ".plain");
  (document.querySelector("dialog[open]") ?? document.body).append(toastContainer);
  setChildren(toastContainer, h("div.toast", {}, h("span", {}, capitalize(text)), actionButton));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(close, Math.max(action ? 8000 : 4000, text.length * 70));
}

/** Wrap `action` so that its error is shown as a toast. */
export const withErrorToast =
  (action) =>
  async (...values) => {
    try {
      return await action(...values);
    } catch (error) {
      showToast(error.message);
    }
  };

export const copyText = withErrorToast(async (text) => {
  await navigator.clipboard.writeText(text);
  showToast("Copied");
});

export function showDialog(title, ...content) {
  const element = h(
    "dialog.dialog",
    {
      "aria-label": title,
      onclose: () => element.remove(),
      onclick: (event) => event.target === element && element.close(),
    },
    h(
      "div.dialog-body",
      {},
      h(
        "div.dialog-head",
        {},
        h("h2", {}, title),
        renderIconButton("close", "Close", () => element.close()),
      ),
      content,
    ),
  );
  document.body.appendChild(element).showModal();
  return element;
}
