// Keeps the second click of a double click from landing on whatever the first one put under the pointer.
//
// The subject of a click is the nearest `data-subject`, link or dialog around its target.

const DOUBLE_CLICK_MILLISECONDS = 900; // the slowest setting on Windows
const DOUBLE_CLICK_PIXELS = 6;

function getSubject({ target }) {
  const element = target.closest?.("[data-subject]") ?? target.closest?.("a, dialog");
  return element && (element.dataset.subject ?? element.href ?? element.ariaLabel);
}

export function guardDoubleClicks() {
  let [accepted, wasDropped] = [null, false];
  const drop = (event) => (event.preventDefault(), event.stopImmediatePropagation());

  function checkClick(event) {
    if (!event.detail) return; // from the keyboard
    const click = { x: event.clientX, y: event.clientY, time: event.timeStamp, subject: getSubject(event) };
    wasDropped =
      accepted !== null &&
      click.subject !== accepted.subject &&
      click.time - accepted.time < DOUBLE_CLICK_MILLISECONDS &&
      Math.hypot(click.x - accepted.x, click.y - accepted.y) < DOUBLE_CLICK_PIXELS;
    if (wasDropped) drop(event);
    else accepted = click;
  }
  addEventListener("click", checkClick, { capture: true });
  addEventListener("dblclick", (event) => wasDropped && drop(event), { capture: true });
}
