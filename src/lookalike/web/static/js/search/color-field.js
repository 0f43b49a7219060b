// The control that makes a search ignore colors, or match a name, a hex value or an image's colors.

import { h, renderIfChanged } from "../base/dom.js";
import { renderIcon } from "../base/icons.js";
import { updateRoute } from "../base/router.js";
import { renderIconButton } from "../base/widgets.js";
import { renderThumbnail } from "../images/thumbnail.js";
import { renderField } from "./filters.js";
import { enableColorSearch } from "./methods.js";
import { clearValues, OPTION_NAMES } from "./query.js";
import { pickColorImage } from "./uploads.js";

const DEFAULT_COLOR = "#c0392b";

/** `values` replace the other options and the method, which may not support colors. */
function applyColorOption(values) {
  if (Object.values(values).some(Boolean)) enableColorSearch();
  updateRoute({ ...clearValues([...OPTION_NAMES, "method"]), ...values });
}

export class ColorField {
  #select = h(
    "select",
    { onchange: ({ target }) => applyColorOption(Object.fromEntries(new URLSearchParams(target.value))) },
    h("option", { value: "" }, "As in the example"),
    h("option", { value: "ignore_color=true" }, "Ignore color"),
    h("option", { value: new URLSearchParams({ match_color: DEFAULT_COLOR }) }, "Match a color"),
  );
  #textInput = h("input", {
    maxlength: 100,
    spellcheck: "false",
    "aria-label": "Color name or hex value",
    onchange: ({ target }) => applyColorOption({ match_color: target.value.trim() }),
  });
  #picker = h("input", {
    type: "color",
    title: "Pick a color",
    onchange: ({ target }) => applyColorOption({ match_color: target.value }),
  });
  #imageButton = renderIconButton("photo", "Take the colors from an image", () =>
    pickColorImage((id) => applyColorOption({ match_color_of: id })),
  );
  #inputs = h("div.color-inputs", {}, h("div.field", {}, this.#textInput), this.#picker, this.#imageButton);
  element = h("div.color-field", {}, renderField("Color", this.#select), this.#inputs);
  #routeValues = null;

  /** `query` is from `loadQuery`. Input in progress stays until the URL's color changes. */
  update({ parameters, colorImage }) {
    const [color, isIgnored] = [parameters.get("match_color") ?? "", parameters.has("ignore_color")];
    renderIfChanged(this.#imageButton, colorImage, () =>
      colorImage && !colorImage.goneReason ? renderThumbnail(colorImage) : renderIcon("photo"),
    );
    const routeValues = JSON.stringify([color, isIgnored, colorImage?.name ?? colorImage?.goneReason]);
    if (routeValues === this.#routeValues) return;
    this.#routeValues = routeValues;
    this.#inputs.hidden = !color && !colorImage;
    this.#select.selectedIndex = this.#inputs.hidden ? Number(isIgnored) : 2;
    this.#textInput.value = color;
    this.#textInput.placeholder = colorImage?.name ?? "Name or hex value";
    const hexDigits = color.match(/^#?([0-9a-f]{6})$/i)?.[1];
    this.#picker.classList.toggle("unset", !hexDigits);
    if (hexDigits) this.#picker.value = `#${hexDigits}`;
  }
}
