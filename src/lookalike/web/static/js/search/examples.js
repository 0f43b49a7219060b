// The examples and the words of a search.

import { isVideo } from "../base/api.js";
import { h } from "../base/dom.js";
import { renderIcon } from "../base/icons.js";
import { updateRoute } from "../base/router.js";
import { renderIconButton } from "../base/widgets.js";
import { renderThumbnail } from "../images/thumbnail.js";
import { openViewer } from "../images/viewer.js";
import { removeExample } from "./query.js";
import { renderRegionPicker } from "./region.js";
import { pickImages } from "./uploads.js";

function renderFirstExample({ reference, image }, region, overlay) {
  const setRegion = (next) => updateRoute({ region: next?.join(",") });
  const centerRegion = [1 / 4, 1 / 4, 1 / 2, 1 / 2].map((fraction, i) =>
    Math.max(Math.floor(fraction * (i % 2 ? image.height : image.width)), i >> 1),
  );
  const regionHint = region ? "Searching for the part in the box." : "Drag a box to search for a part.";
  const picker = renderRegionPicker(image, region, setRegion, overlay);
  picker.inert = isVideo(image);
  return h(
    "div.first-example",
    { "data-subject": `example ${reference}` },
    picker,
    h(
      "div.example-bar",
      {},
      h("span", { title: image.path ?? image.name }, image.name),
      !isVideo(image) &&
        renderIconButton(
          "crop",
          region ? "Use the whole image" : "Search for a part",
          () => setRegion(region ? null : centerRegion),
          {
            "data-key": "crop",
            class: `icon-button${region ? " active" : ""}`,
          },
        ),
      renderIconButton("expand", "Large view of the example", () => openViewer(image), {
        "data-key": "view",
      }),
      renderIconButton("close", "Remove the example", () => removeExample(reference, "like")),
    ),
    h("p.hint", {}, isVideo(image) ? "Searching with frames from the whole video." : regionHint),
  );
}

const renderText = (text) =>
  h(
    "div.query-text",
    {},
    h("q", {}, text),
    renderIconButton("close", "Remove the words", () => updateRoute({ text: null })),
  );

function renderMarks(title, role, examples) {
  const renderChip = ({ reference, image }) =>
    h(
      "button.mark",
      {
        type: "button",
        title: "Remove this mark",
        "aria-label": `Remove ${image.name ?? "a missing image"} from “${title}”`,
        "data-subject": `example ${reference}`,
        "data-key": reference,
        onclick: () => removeExample(reference, role),
      },
      image.goneReason ? renderIcon("warning") : renderThumbnail(image),
      h("span", {}, renderIcon("close")),
    );
  const addButton =
    role === "like" &&
    renderIconButton("plus", "Add an example from a file", () => pickImages(true), { class: "mark add" });
  const hint = !examples.length && h("p.hint", {}, "Mark results with + or −, and the ranking follows.");
  return h(
    `div.marks.${role}`,
    {},
    h("h2", {}, title),
    h("div", {}, examples.map(renderChip), addButton, hint),
  );
}

/** `overlay` is drawn over the first example. */
export function renderExamples({ like, unlike, values: { text, region } }, overlay) {
  const hasFirst = like.length > 0 && !like[0].image.goneReason;
  const goneReason = [...like, ...unlike].map(({ image }) => image.goneReason).find(Boolean);
  return [
    hasFirst && renderFirstExample(like[0], region?.split(",").map(Number), overlay),
    text && renderText(text),
    goneReason && h("p.warning", {}, `An example is left out: ${goneReason}.`),
    renderMarks("More like", "like", like.slice(hasFirst ? 1 : 0)),
    unlike.length > 0 && renderMarks("Less like", "unlike", unlike),
  ];
}
