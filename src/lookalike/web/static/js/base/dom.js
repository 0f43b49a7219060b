// Building elements. Strings always become text nodes, so a file's name can never be markup.

/** `h("a.button.primary", { href, onclick }, "Label")`. Null and false, as children or values, are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, ...children);
}

export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** Replace an element's children, and restore the focus to the control with the same `data-key`. */
export function setChildrenKeepingFocus(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  setChildren(element, ...children);
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

const renderedData = new WeakMap();

/** Set an element's children to `render()`, unless `data` is as at the last call. Input in progress stays. */
export function renderIfChanged(element, data, render) {
  const text = JSON.stringify(data);
  if (renderedData.has(element) && renderedData.get(element) === text) return;
  renderedData.set(element, text);
  setChildrenKeepingFocus(element, render());
}

export function createSvg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return setChildren(element, ...children);
}

export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

/** A key handler from a map of keys to actions. It leaves typing and the browser's own shortcuts alone. */
export function createKeyHandler(actions) {
  return (event) => {
    const { target } = event;
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (!actions[key] || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    if (target.closest("input, select, textarea, video")) return;
    if (document.querySelector("dialog[open]") && !event.currentTarget.closest?.("dialog")) return;
    if ((key === "Enter" || key === " ") && target.closest("button, summary")) return;
    if (key === "Enter" && target.closest("a")) return;
    event.preventDefault();
    actions[key](event);
  };
}
