// The layout around every screen: the navigation, the search box, and the progress of indexing.

import { setChildren, h, createKeyHandler, renderIfChanged } from "./base/dom.js";
import { capitalize } from "./base/format.js";
import { renderIcon } from "./base/icons.js";
import { renderProgressBar } from "./base/progress.js";
import { updateRoute, navigateTo, isSearching, buildUrl, getRoute } from "./base/router.js";
import { getChoice, setChoice, store } from "./base/store.js";
import { withErrorToast, renderIconButton, toastContainer } from "./base/widgets.js";
import { showHelp } from "./help.js";
import { listenForImages, pickImages } from "./search/uploads.js";
import { showModelDialog, supportsTextSearch } from "./search/methods.js";

const NAVIGATION_LINKS = [
  ["photos", "photo", "Photos"],
  ["folders", "folder", "Folders"],
  ["looks", "looks", "Looks"],
  ["duplicates", "copies", "Duplicates"],
  ["status", "status", "Status"],
];

export function applyTheme(theme = localStorage.getItem("theme")) {
  if (theme) document.documentElement.dataset.theme = theme;
  else delete document.documentElement.dataset.theme;
}

/** Switch to the other theme. Choosing the system's theme clears the stored preference. */
function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (localStorage.getItem("theme") ?? system) === "dark" ? "light" : "dark";
  if (next === system) localStorage.removeItem("theme");
  else localStorage.setItem("theme", next);
  applyTheme();
}

function renderSearchBox() {
  const input = h("input", {
    type: "search",
    placeholder: "Describe a picture, or drop one here",
    "aria-label": "Search by words",
    maxlength: 500,
  });
  const submit = withErrorToast(async (event) => {
    event.preventDefault();
    const text = input.value.trim();
    const runSearch = () =>
      isSearching()
        ? updateRoute({ text, method: null, significance: null })
        : text && navigateTo(buildUrl("search", { text }));
    if (!text || (await supportsTextSearch())) runSearch();
    else showModelDialog(({ words }) => words, runSearch);
  });
  let routeText = null;
  function showRouteText() {
    const text = getRoute().parameters.get("text") ?? "";
    if (text !== routeText) input.value = routeText = text;
  }
  addEventListener("popstate", showRouteText);
  showRouteText();
  const pickButton = h(
    "button.file-picker",
    { type: "button", "aria-label": "Search with an image", onclick: () => pickImages() },
    renderIcon("upload"),
    h("span", {}, "Image"),
  );
  return {
    input,
    element: h(
      "form.search-box",
      { role: "search", onsubmit: submit },
      renderIcon("search"),
      input,
      pickButton,
    ),
  };
}

/** Shows a lost connection while it lasts, and a failed job until it is dismissed or run again. */
function renderErrorBanner() {
  const element = h("div.banner", { role: "alert" });
  function render() {
    const failureKey = JSON.stringify(store.failure);
    const dismiss = () => (setChoice("dismissed failure", failureKey), render());
    const text =
      store.error?.message ?? (getChoice("dismissed failure") !== failureKey && store.failure?.error);
    element.hidden = !text;
    renderIfChanged(element, [text, failureKey], () => [
      text && h("span", {}, capitalize(text)),
      text && !store.error && renderIconButton("close", "Dismiss", dismiss),
    ]);
  }
  store.addEventListener("progress", render);
  render();
  return element;
}

/** Build the page. Returns the element that holds the screen. */
export function buildShell() {
  const main = h("main", { tabindex: -1 });
  const box = renderSearchBox();
  // The focus leaves the link, so that Enter reaches the screen and does not follow the link again.
  const renderLink = ([name, iconName, label]) =>
    h(
      "a",
      { href: buildUrl(name), "data-screen-link": name, onclick: () => main.focus({ preventScroll: true }) },
      h("span", {}, renderIcon(iconName)),
      label,
    );
  const nav = h(
    "nav.navigation",
    { "aria-label": "Main" },
    NAVIGATION_LINKS.map(renderLink),
    renderLink(["api", "code", "API"]),
  );
  const markCurrentLink = () => {
    for (const anchor of nav.children)
      anchor.ariaCurrent = anchor.dataset.screenLink === getRoute().name ? "page" : null;
  };
  setChildren(
    document.body,
    h(
      "header.app-bar",
      {},
      h(
        "button.skip-link",
        { type: "button", onclick: () => (main.querySelector(".tile a[tabindex='0']") ?? main).focus() },
        "Skip to the content",
      ),
      h(
        "a.brand",
        { href: buildUrl("photos"), "aria-label": "lookalike" },
        h("img", { src: "/icon.svg", alt: "" }),
        h("span", {}, "lookalike"),
      ),
      box.element,
      h(
        "div.app-bar-tools",
        {},
        renderProgressBar(),
        renderIconButton("keyboard", "Keys", showHelp, { class: "icon-button with-keyboard" }),
        renderIconButton("theme", "Switch between light and dark", switchTheme),
      ),
    ),
    nav,
    renderErrorBanner(),
    main,
    toastContainer,
  );
  listenForImages();
  addEventListener(
    "keydown",
    createKeyHandler({ "/": () => box.input.select(), o: () => pickImages(), "?": showHelp }),
  );
  addEventListener("popstate", markCurrentLink);
  markCurrentLink();
  return main;
}
