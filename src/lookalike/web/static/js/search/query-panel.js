// The side panel of a search: its examples, its method and its filters.

import { isVideo } from "../base/api.js";
import { setChildren, h, renderIfChanged } from "../base/dom.js";
import { renderIcon } from "../base/icons.js";
import { updateRoute, buildUrlWithChanges, getRoute } from "../base/router.js";
import { renderButton } from "../base/widgets.js";
import { renderOutline } from "../images/outline.js";
import { ColorField } from "./color-field.js";
import { renderExamples } from "./examples.js";
import { DateField, MEDIA_LABELS, renderCheckbox, renderDirectoryField, renderSelect } from "./filters.js";
import { showModelDialog } from "./methods.js";
import { clearFilters, clearValues, FILTER_NAMES, OPTION_NAMES, selectMethods } from "./query.js";

/** Switches between one ranking and one row per method. */
export function renderViewSwitch() {
  const renderOption = (name, iconName, label) =>
    h(
      "a",
      {
        href: buildUrlWithChanges({}, name),
        "aria-current": getRoute().name === name && "true",
        "data-key": name,
      },
      renderIcon(iconName),
      label,
    );
  return h(
    "div.segments",
    {},
    renderOption("search", "grid", "Results"),
    renderOption("compare", "rows", "Compare methods"),
  );
}

const SIGNIFICANCE_LEVELS = [
  "0",
  "1e-12",
  "1e-9",
  "1e-6",
  "0.00001",
  "0.0001",
  "0.001",
  "0.01",
  "0.05",
  "0.1",
  "0.5",
];

/** A method with a significance test keeps an image if its p-value is at least the level. */
export function renderSignificanceSlider(parameters) {
  const formatLevel = (level) => (Number(level) ? `p ≥ ${level}` : "off");
  const level = parameters.get("significance") ?? "0";
  const levelLabel = h("span.level", { "aria-hidden": "true" }, formatLevel(level));
  const input = h("input", {
    type: "range",
    max: SIGNIFICANCE_LEVELS.length - 1,
    value: SIGNIFICANCE_LEVELS.findLastIndex((step) => Number(step) <= Number(level)),
    "aria-valuetext": formatLevel(level),
    "data-key": "significance",
    oninput: () =>
      setChildren(levelLabel, (input.ariaValueText = formatLevel(SIGNIFICANCE_LEVELS[input.value]))),
    onchange: () =>
      updateRoute(
        { significance: Number(input.value) ? SIGNIFICANCE_LEVELS[input.value] : null },
        { replace: true },
      ),
  });
  return h("label.slider", { title: "A higher level keeps fewer images" }, "Significance", input, levelLabel);
}

/** A search by words offers only the methods that take them. */
function renderMethodField({ parameters, methods, values }) {
  const selected = parameters.get("method") ?? "";
  const usable = methods.filter(({ indexed, words }) => indexed && (words || !values.text));
  const names = new Set(["", ...usable.map(({ name }) => name), selected]);
  const options = [...names].map((name) => [name, name || "Automatic"]);
  return [
    Boolean(selected || names.size > 2) &&
      renderSelect("Method", "method", options, clearValues(["significance", ...OPTION_NAMES])),
    methods.find(({ name }) => name === selected)?.significance && renderSignificanceSlider(parameters),
  ];
}

export class QueryPanel {
  #examples = h("div.examples");
  #overlay = h("div");
  #upperFields = h("div.pair");
  #lowerFields = h("div.fields-group");
  #dateFields = [new DateField("Taken from", "after"), new DateField("Taken before", "before")];
  #colorField = new ColorField();
  #toggle = renderButton("filter", "Filters", () => this.#toggleFilters(), ".filter-toggle", {
    "aria-expanded": "false",
  });
  element = h(
    "section.query",
    { "aria-label": "The search" },
    this.#examples,
    this.#toggle,
    h(
      "div.options",
      {},
      this.#upperFields,
      h(
        "div.pair",
        {},
        this.#dateFields.map(({ element }) => element),
      ),
      this.#colorField.element,
      this.#lowerFields,
    ),
  );
  #firstExample = null;

  #toggleFilters() {
    this.#toggle.ariaExpanded = this.element.classList.toggle("expanded");
  }

  /** Draw on the first example the region that it shares with `hit`. */
  showMatch(hit) {
    const example = this.#firstExample;
    const isDrawable =
      example && !example.goneReason && !isVideo(example) && hit?.match && !hit.match.example_index;
    setChildren(this.#overlay, isDrawable && renderOutline(example, hit.match.query_polygon));
  }

  /** `query` is from `loadQuery`. */
  update(query, { comparing }) {
    const { parameters, like, unlike, methods, counts, values } = query;
    if (this.#firstExample?.id !== like[0]?.image.id) this.showMatch(null);
    this.#firstExample = like[0]?.image;
    renderIfChanged(this.#examples, [like, unlike, values.text, values.region], () =>
      renderExamples(query, this.#overlay),
    );

    const hasMediaField = parameters.has("media") || (counts.images > 0 && counts.videos > 0);
    const isFiltered = [...FILTER_NAMES, "verified"].some((name) => parameters.has(name));
    const indexedMethods = methods.filter(({ indexed }) => indexed);
    const canVerify = selectMethods(query).some(({ verifies }) => verifies) && !comparing;
    const data = [`${parameters}`, indexedMethods.map(({ name }) => name), hasMediaField];
    this.#toggle.classList.toggle("active", isFiltered || OPTION_NAMES.some((name) => parameters.has(name)));
    renderIfChanged(this.#upperFields, data, () => [
      !comparing && renderMethodField(query),
      renderDirectoryField(parameters),
      hasMediaField && renderSelect("Kind", "media", MEDIA_LABELS),
    ]);
    for (const field of [...this.#dateFields, this.#colorField]) field.update(query);
    this.#colorField.element.hidden = Boolean(values.text);
    renderIfChanged(this.#lowerFields, data, () => [
      canVerify && renderCheckbox("Verified matches only", "verified", "true"),
      renderCheckbox("One result per folder", "max_per_directory", "1"),
      isFiltered && renderButton("close", "Clear filters", clearFilters, ".plain", { "data-key": "clear" }),
      methods.some(({ learned, indexed }) => learned && !indexed) &&
        renderButton("sparkle", "Search by meaning…", () => showModelDialog(), ".plain", {
          "data-key": "learned",
        }),
    ]);
  }
}
