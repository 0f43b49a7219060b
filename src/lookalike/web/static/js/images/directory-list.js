// The subdirectories of a directory: paginated and filtered by name, since there may be thousands.

import { h, renderIfChanged } from "../base/dom.js";
import { keepPosition } from "../base/position.js";
import { getChoice, fetchCached, setChoice } from "../base/store.js";
import { withErrorToast, renderButton } from "../base/widgets.js";

const PAGE_SIZE = 60;

/** The first page. If only one directory is served, its listing replaces the top level. */
export async function fetchDirectory(key) {
  const directory = await fetchCached("folders", { folder: key, n: PAGE_SIZE });
  return !key && directory.total === 1 ? fetchDirectory(directory.folders[0].key) : directory;
}

export class DirectoryList {
  #nameInput = h("input", {
    type: "search",
    placeholder: "Find a folder by name",
    "aria-label": "Find a folder by name",
    oninput: () => this.#choose({ name: this.#nameInput.value, pageCount: 1 }),
  });
  #nameField = h("div.field", {}, this.#nameInput);
  #emptyMessage = h("p.muted", {}, "No folder here has such a name.");
  #moreButton = renderButton(null, "More folders", () =>
    this.#choose({ name: this.#nameInput.value, pageCount: this.#shownPageCount + 1 }),
  );
  #key = null;
  #shownPageCount = 1;
  #latestRequestId = 0;

  /** Fills `list` with `renderItem(directory)` for each subdirectory. */
  constructor(list, renderItem) {
    Object.assign(this, { list, renderItem });
    this.element = h("div.directory-pages", {}, this.#nameField, list, this.#emptyMessage, this.#moreButton);
  }

  get #choiceKey() {
    return `${this.list.className} ${this.#key}`;
  }

  #choose = withErrorToast((choice) => {
    setChoice(this.#choiceKey, choice);
    return this.show(this.#key);
  });

  /** Show the subdirectories of `key`, with the filter and the number of pages that the user chose there. */
  async show(key) {
    this.#key = key;
    const requestId = ++this.#latestRequestId;
    const { name = "", pageCount = 1 } = getChoice(this.#choiceKey) ?? {};
    const loadPage = (_, index) =>
      fetchCached("folders", { folder: key, n: PAGE_SIZE, name, offset: index * PAGE_SIZE || null });
    const pages = await Promise.all(Array.from({ length: pageCount }, loadPage));
    if (requestId !== this.#latestRequestId) return;
    const directories = pages.flatMap(({ folders }) => folders);
    this.#shownPageCount = pageCount;
    keepPosition(() => {
      if (this.#nameInput.value !== name) this.#nameInput.value = name;
      this.element.hidden = !name && !directories.length;
      this.#nameField.hidden = !name && pages[0].next === null;
      this.#emptyMessage.hidden = directories.length > 0;
      this.#moreButton.hidden = pages.at(-1).next === null;
      renderIfChanged(this.list, directories, () => directories.map(this.renderItem));
    });
  }
}
