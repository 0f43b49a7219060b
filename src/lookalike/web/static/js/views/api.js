// The API's reference, generated from the server's own OpenAPI description.

import { get } from "../base/api.js";
import { setChildren, h } from "../base/dom.js";
import { capitalize } from "../base/format.js";
import { copyText, renderError, renderHeading, renderIconButton, renderSpinner } from "../base/widgets.js";

/** Text in which `backticks` mark code. */
const renderMarkdown = (text = "") =>
  text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));

const renderSnippet = (text) =>
  h(
    "div.snippet",
    {},
    h("pre", {}, h("code", {}, text)),
    renderIconButton("copies", "Copy the command", () => copyText(text)),
  );

function renderFields(title, rows) {
  const renderRow = ([name, text]) => [h("dt", {}, h("code", {}, name)), h("dd", {}, renderMarkdown(text))];
  return rows.length > 0 && [h("h3", {}, title), h("dl.fields", {}, rows.map(renderRow))];
}

function renderOperation(description, path, method, details) {
  const getProperties = (content) => {
    const schema = content?.["application/json"]?.schema;
    const name = (schema?.$ref ?? schema?.items?.$ref)?.split("/").at(-1);
    return Object.entries(description.components.schemas[name]?.properties ?? {}).map(([key, value]) => [
      key,
      value.description,
    ]);
  };
  const response = Object.entries(details.responses).find(([status]) => status < 300)[1];
  const [summary, ...rest] = details.description.split("\n\n");
  return h(
    "details.operation",
    {},
    h(
      "summary",
      {},
      h(`span.http-method.${method}`, {}, method.toUpperCase()),
      h("code", {}, path),
      h("span.muted", {}, renderMarkdown(summary)),
    ),
    h(
      "div.stack",
      {},
      rest.map((paragraph) => h("p", {}, renderMarkdown(paragraph))),
      renderSnippet(details["x-curl"]),
      renderFields(
        "Parameters",
        (details.parameters ?? []).map(({ name, description }) => [name, description]),
      ),
      renderFields("JSON body", getProperties(details.requestBody?.content)),
      renderFields("Answer", getProperties(response.content)),
    ),
  );
}

export default function createApiScreen() {
  const body = h("div.stack", {}, renderSpinner());
  const element = h(
    "div.document",
    {},
    renderHeading("HTTP API", "All that this page does, for your own programs."),
    body,
  );

  let description;

  async function update() {
    if (description) return; // It never changes, and drawing it again would close its sections.
    try {
      description = await get("openapi.json");
    } catch (error) {
      return setChildren(body, renderError(error));
    }
    const endpoints = Object.entries(description.paths).flatMap(([path, methods]) =>
      Object.entries(methods).map((endpoint) => [path, ...endpoint]),
    );
    setChildren(
      body,
      h(
        "section.panel.stack",
        {},
        description.info.description.split("\n\n").map((paragraph) => h("p", {}, renderMarkdown(paragraph))),
        renderSnippet(`API=${location.origin}/api\nAUTH="Authorization: Bearer $LOOKALIKE_TOKEN"`),
      ),
      [...Map.groupBy(endpoints, ([, , details]) => details.tags[0])].map(([tag, operations]) =>
        h(
          "section.panel",
          {},
          h("h2", {}, capitalize(tag)),
          operations.map((endpoint) => renderOperation(description, ...endpoint)),
        ),
      ),
    );
  }
  return { element, update };
}
