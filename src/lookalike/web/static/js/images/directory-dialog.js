// A dialog for choosing a directory.

import { setChildren, h } from "../base/dom.js";
import { formatNumber } from "../base/format.js";
import { renderIcon } from "../base/icons.js";
import { renderButton, showDialog, renderError, renderSpinner } from "../base/widgets.js";
import { DirectoryList, fetchDirectory } from "./directory-list.js";

export const getDirectoryName = (key) =>
  key.startsWith("hex:") ? "One folder" : (key.split(/[\\/]/).findLast(Boolean) ?? key);

/** `verb` starts the button's label, as "Search" does. `onSelect` gets a key, or null for all directories. */
export function showDirectoryDialog({ title, initialKey, verb, onSelect }) {
  const body = h("div.stack", {}, renderSpinner());
  const element = showDialog(title, body);
  const selectDirectory = (key) => () => (element.close(), onSelect(key));

  async function openDirectory(key) {
    let listing;
    try {
      listing = await fetchDirectory(key);
    } catch (error) {
      return setChildren(
        body,
        renderError(error, () => openDirectory(null)),
      );
    }
    const renderRow = (directory) =>
      h(
        "li",
        {},
        h(
          "button",
          {
            type: "button",
            "data-subject": directory.key,
            onclick: directory.has_folders
              ? () => openDirectory(directory.key)
              : selectDirectory(directory.key),
          },
          renderIcon("folder"),
          h("span", {}, directory.name),
          h("span.muted", {}, formatNumber(directory.images)),
          directory.has_folders && renderIcon("right"),
        ),
      );
    const renderBreadcrumb = (name, key) =>
      h("button", { type: "button", onclick: () => openDirectory(key) }, name);
    const last = listing.trail.at(-1);
    const list = new DirectoryList(h("ul.directory-list"), renderRow);
    await list.show(last?.key);
    setChildren(
      body,
      h(
        "div.breadcrumbs",
        {},
        renderBreadcrumb("All folders", null),
        listing.trail.map(({ name, key }) => [renderIcon("right"), renderBreadcrumb(name, key)]),
      ),
      list.element,
      h(
        "div.tools.end",
        {},
        renderButton(null, "Everywhere", selectDirectory(null)),
        last && renderButton(null, `${verb} in ${last.name}`, selectDirectory(last.key), ".primary"),
      ),
    );
    body.querySelector(".directory-list button, .primary")?.focus();
  }
  openDirectory(initialKey);
}
