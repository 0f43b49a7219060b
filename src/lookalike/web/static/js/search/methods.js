// The search methods, and enabling those that the index does not hold yet.

import { get, post } from "../base/api.js";
import { setChildren, h } from "../base/dom.js";
import { formatBytes, capitalize } from "../base/format.js";
import { renderProgressBar } from "../base/progress.js";
import { fetchCached, runMutation } from "../base/store.js";
import { withErrorToast, renderButton, showDialog, renderError, renderSpinner } from "../base/widgets.js";

export const fetchMethods = () => fetchCached("methods");

export const supportsTextSearch = async () =>
  (await fetchMethods()).some(({ words, indexed }) => words && indexed);

/** Resolves to true if the job was queued. */
export const indexWith = withErrorToast(async (names, download = false) => {
  await runMutation(() => post("index", { methods: names, download }));
  return true;
});

/** Turn on the method that tells pattern from color, unless it is on. */
export const enableColorSearch = withErrorToast(async () => {
  const method = (await fetchMethods()).find(({ colors }) => colors);
  if (!method.indexed) await indexWith([method.name]);
});

/** Index with a method. One that needs a model first says what would be downloaded. */
export const enableMethod = (method) =>
  method.learned ? showModelDialog(({ name }) => name === method.name) : indexWith([method.name]);

/** `isPreselected(method)` checks a model's box at first. `onstart` is called if the user agrees. */
export async function showModelDialog(isPreselected = () => true, onstart = () => {}) {
  const body = h("div.stack", {}, renderSpinner());
  const element = showDialog("Search by meaning and by words", body);
  const abortController = new AbortController();
  element.addEventListener("close", () => abortController.abort());
  let models, methods;
  try {
    [models, methods] = await Promise.all([get("models"), fetchMethods()]);
  } catch (error) {
    return setChildren(
      body,
      renderError(error, () => (element.close(), showModelDialog(isPreselected, onstart))),
    );
  }
  const findMethod = (name) => methods.find((method) => method.name.split(":")[0] === name);
  const checkboxes = models.map(({ method, indexed, problem }) =>
    h("input", {
      type: "checkbox",
      checked: indexed || (isPreselected(findMethod(method)) && !problem),
      disabled: indexed || Boolean(problem),
      onchange: updateStartButton,
    }),
  );
  const getSelectedModels = () =>
    models.filter((model, index) => checkboxes[index].checked && !model.indexed);
  const startButton = renderButton(null, "", startIndexing, ".primary");

  async function startIndexing() {
    element.close();
    const names = getSelectedModels().map(({ method }) => method);
    if (await indexWith(names, true)) onstart();
  }

  function updateStartButton() {
    const size = getSelectedModels().reduce((sum, model) => sum + model.download, 0);
    setChildren(startButton, size ? `Download ${formatBytes(size)} and turn on` : "Turn on");
    startButton.disabled = !getSelectedModels().length;
  }

  const describeModel = (model) =>
    model.indexed
      ? "On."
      : model.download
        ? `Downloads ${formatBytes(model.download)} from ${model.source}, once.`
        : "The model is on this computer already.";
  const problems = new Set(models.map(({ problem }) => problem).filter(Boolean));
  updateStartButton();
  setChildren(
    body,
    h(
      "p.muted",
      {},
      "These use learned models that run on this computer. Your images and your words never leave it.",
    ),
    models.map((model, index) =>
      h(
        "label.option",
        {},
        checkboxes[index],
        h(
          "span",
          {},
          h("b", {}, findMethod(model.method).words ? "Search by words" : "Search by meaning"),
          h("span", {}, model.about),
          h("span.muted", {}, describeModel(model)),
        ),
      ),
    ),
    [...problems].map((problem) => h("p.warning", {}, capitalize(problem))),
    h(
      "p.muted",
      {},
      "Every image is then described once more, in the background. You can go on searching meanwhile.",
    ),
    renderProgressBar(abortController.signal),
    h(
      "div.tools.end",
      {},
      renderButton(null, "Not now", () => element.close()),
      startButton,
    ),
  );
}
