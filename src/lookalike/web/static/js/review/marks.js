// The list of marks that files are not copies, each of which can be taken back.

import { h, setChildren } from "../base/dom.js";
import { formatNumber } from "../base/format.js";
import { fetchCached } from "../base/store.js";
import { renderButton, renderNotice } from "../base/widgets.js";
import { renderThumbnail } from "../images/thumbnail.js";
import { removeMark } from "./actions.js";
import { PagedList, renderRow } from "./paged-list.js";

function renderMark({ key, separated, files, count }) {
  const shown = separated ? [separated, ...files] : files;
  const names =
    files.map((file) => file.name).join(", ") +
    (count > files.length ? ` and ${formatNumber(count - files.length)} more` : "");
  const title = separated
    ? `${separated.name} is not a copy of ${names}`
    : `Not copies of each other: ${names}`;
  const row = renderRow(
    shown.slice(0, 2).map((file) => h("span.cover", {}, renderThumbnail(file, "", { lazy: true }))),
    h("b", {}, title),
    shown.map((file) => h("span.line", {}, file.path)),
    renderButton("undo", "Take back", () => removeMark(key), "", {
      "aria-label": `Take back: ${title}`,
      "data-key": key,
    }),
  );
  Object.assign(row.dataset, { item: key, subject: key });
  return row;
}

export function createMarksView() {
  const list = new PagedList((range) => fetchCached("marks", range), "marks", renderMark);
  const emptyNotice = renderNotice(
    "unequal",
    "No marks",
    "Files that you mark as not copies are listed here.",
  );
  const element = h("div.document");

  async function update(parameters, isCurrent) {
    const content = (await list.update()).total ? list.element : emptyNotice;
    if (isCurrent() && !content.isConnected) setChildren(element, content);
  }
  return { element, update };
}
