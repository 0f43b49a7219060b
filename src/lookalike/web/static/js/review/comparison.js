// Compares two copies side by side, by flicker or by difference, with a table of their properties.

import { setChildren, h, setChildrenKeepingFocus } from "../base/dom.js";
import { formatBytes, formatDimensions, formatDateTime, formatDuration, capitalize } from "../base/format.js";
import { renderIconButton } from "../base/widgets.js";
import { Zoom } from "../images/zoom.js";
import { VideoPair } from "./video-pair.js";

const MODES = { side: "Side by side", flicker: "Flicker", difference: "Difference" };

const formatQuality = ({ quality, format }) =>
  quality && (quality === 100 && format !== "JPEG" ? "lossless" : `quality ${quality}`);

// Each row has a name and columns. A column is `[getText, getRank]`; the optional rank is higher for better.
const ROWS = [
  ["Path", [(file) => file.path.slice(0, -file.name.length)], [(file) => file.name]],
  ["Pixels", [formatDimensions, (file) => file.width * file.height]],
  ["Length", [(file) => file.duration && formatDuration(file.duration), (file) => file.duration]],
  [
    "File",
    [(file) => file.format],
    [(file) => formatBytes(file.size)],
    [formatQuality, (file) => file.quality],
  ],
  ["Taken", [(file) => file.taken && formatDateTime(file.taken), (file) => Number(Boolean(file.taken))]],
  ["Modified", [(file) => formatDateTime(file.modified)]],
  ["Only here", [(file) => file.extra_metadata.join(", ")]],
];

const renderTag = (text) => h("span.tag", {}, text);
const getViewKey = (file) => file && JSON.stringify([file.id, file.hash, file.relation, file.alignment]);

function renderValue([text, getRank], file, other) {
  if (!text(file)) return null;
  if (text(file) === text(other)) return h("span", {}, text(file));
  const better = getRank && getRank(other) !== null && getRank(file) > getRank(other);
  return h(better ? "mark.better" : "mark", {}, text(file));
}

export class Comparison {
  stage = h("div.stage");
  tools = h("div.stage-tools");
  table = h("table.differences");
  #zoomLabel = h("span.level.muted", {}, "1×");
  zoom = new Zoom(this.stage, ({ scale }) => setChildren(this.#zoomLabel, `${Number(scale.toFixed(1))}×`));
  #mode = "side";
  #pair = [];
  #videos = null;

  /** `label(file)` gives the element that shows whether a file is kept or removed. */
  show(pair, label, isSecondSelected) {
    const [isSameFirst, isSameSecond] = pair.map(
      (file, index) => getViewKey(file) === getViewKey(this.#pair[index]),
    );
    [this.#pair, this.label] = [pair, label];
    this.stage.dataset.selected = isSecondSelected ? "other" : "canonical";
    if (!isSameFirst) this.zoom.reset();
    if (!isSameFirst || !isSameSecond) {
      this.#videos = pair.every((file) => file.duration && file.is_readable) ? new VideoPair(pair) : null;
      if (this.#videos) this.#renderVideos();
      else this.setMode(this.#mode);
    }
    this.#videos?.setAudible(Number(isSecondSelected));
    this.#renderTable();
  }

  togglePlayback() {
    this.#videos?.togglePlayback();
  }

  #getTitles() {
    const [first, second] = this.#pair;
    const titles = [
      first.relation !== "keep"
        ? first.relation
        : second.relation === "near-duplicate"
          ? "best shot"
          : "suggested keeper",
      second.relation,
    ];
    return titles.map(
      (title, index) => capitalize(title) + (this.#pair[index].corruption === "corrupt" ? ", corrupt" : ""),
    );
  }

  #renderVideos() {
    const titles = this.#getTitles();
    this.stage.dataset.mode = "side";
    setChildren(
      this.stage,
      this.#videos.panes.map((pane, index) => h("div.pane-container", {}, pane, renderTag(titles[index]))),
    );
    setChildren(this.tools, this.#videos.controls);
  }

  setMode(mode) {
    const [canonicalFile, other] = this.#pair;
    if (!canonicalFile || this.#videos) return;
    this.#mode = this.stage.dataset.mode = mode;
    const renderPane = (panes, ...tags) =>
      h(
        "div.pane-container",
        {},
        panes.every((file) => file.is_readable)
          ? this.zoom.renderPane(panes, canonicalFile)
          : h("p.unreadable", {}, "Too damaged to show"),
        tags,
      );
    if (mode === "side")
      setChildren(
        this.stage,
        this.#getTitles().map((title, index) => renderPane([this.#pair[index]], renderTag(title))),
      );
    else if (mode === "flicker")
      setChildren(
        this.stage,
        renderPane([canonicalFile, other], renderTag(canonicalFile.name), renderTag(other.name)),
      );
    else setChildren(this.stage, renderPane([canonicalFile, other], renderTag("Bright where they differ")));
    const renderOption = ([name, label]) =>
      h(
        "button",
        {
          type: "button",
          "aria-pressed": String(name === mode),
          "data-key": name,
          onclick: () => this.setMode(name),
        },
        label,
      );
    setChildrenKeepingFocus(
      this.tools,
      h(
        "div.segments",
        { role: "group", "aria-label": "How to compare" },
        Object.entries(MODES).map(renderOption),
      ),
      renderIconButton("minus", "Zoom out", () => this.zoom.zoomBy(1 / 1.5)),
      this.#zoomLabel,
      renderIconButton("plus", "Zoom in", () => this.zoom.zoomBy(1.5)),
    );
  }

  #renderTable() {
    const renderRow = ([name, ...columns]) => {
      const cells = this.#pair.map((file, index) =>
        columns.map((column) => renderValue(column, file, this.#pair[1 - index])),
      );
      const renderCell = (parts) => h("td", {}, parts.some(Boolean) ? parts : h("span", {}, "none"));
      return (
        cells.flat().some(Boolean) && h("tr", {}, h("th", { scope: "row" }, name), cells.map(renderCell))
      );
    };
    setChildrenKeepingFocus(
      this.table,
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          h("td"),
          this.#pair.map((file) => h("th", { scope: "col" }, this.label(file))),
        ),
      ),
      h("tbody", {}, ROWS.map(renderRow)),
    );
  }
}
