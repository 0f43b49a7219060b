// The progress of the server's current job.

import { setChildren, h } from "./dom.js";
import { formatNumber, capitalize } from "./format.js";
import { isBusy, store } from "./store.js";

/** A line of text over a bar, which follows the job until `signal` aborts. */
export function renderProgressBar(signal) {
  const [stage, counter] = [h("span.stage-name"), h("span.muted")];
  const bar = h("progress", { "aria-label": "Progress" });
  const element = h("div.progress", {}, h("div", {}, stage, counter), bar);
  function render() {
    element.hidden = !isBusy();
    if (element.hidden) return;
    const { job } = store;
    // A stage may end in its unit, as "Downloading a model (MB)" does. That belongs with the numbers.
    const [, stageName, unit = ""] = job.stage.match(/^(.*?)(?: \((.B)\))?$/s);
    setChildren(stage, (stage.title = capitalize(stageName)));
    const done = job.total
      ? `${formatNumber(job.done)} of ${formatNumber(job.total)}`
      : job.done
        ? formatNumber(job.done)
        : "";
    setChildren(counter, `${done} ${unit}`.trim());
    if (job.total) bar.value = job.done / job.total;
    else bar.removeAttribute("value");
  }
  store.addEventListener("progress", render, { signal });
  render();
  return element;
}
