// The URL fragment holds each screen's state, so that history, reloads and bookmarks preserve it.

import { encodeQuery } from "./api.js";

export function getRoute() {
  const [, name = "", parameters = ""] = location.hash.match(/^#\/([^?]*)\??(.*)$/) ?? [];
  return { name: name || "photos", parameters: new URLSearchParams(parameters) };
}

export function buildUrl(name, values = {}) {
  const text = encodeQuery(values).toString();
  return `#/${name}${text && `?${text}`}`;
}

/** The current URL with some parameters changed. Null removes one. */
export function buildUrlWithChanges(changes, name = getRoute().name) {
  const { parameters } = getRoute();
  const values = Object.fromEntries([...parameters.keys()].map((key) => [key, parameters.getAll(key)]));
  return buildUrl(name, { ...values, view: null, ...changes });
}

export function navigateTo(url, { replace = false, state = null } = {}) {
  if (replace || url === location.hash) history.replaceState({ ...history.state, ...state }, "", url);
  else history.pushState(state, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

export const updateRoute = (changes, options) => navigateTo(buildUrlWithChanges(changes), options);

export const isSearching = () => ["search", "compare"].includes(getRoute().name);

/** A new search for one image. The method and the filters of a search in progress stay. */
export const buildSearchUrl = (id) =>
  isSearching()
    ? buildUrlWithChanges({ like: id, unlike: null, region: null, text: null })
    : buildUrl("search", { like: id });
