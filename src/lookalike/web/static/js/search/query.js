// A search as the URL states it, resolved against what the index holds now.

import { getRoute, updateRoute } from "../base/router.js";
import { fetchCached } from "../base/store.js";
import { fetchImage } from "../images/details.js";
import { fetchMethods } from "./methods.js";

/** The URL parameters that every method takes, and those that only some do. */
export const FILTER_NAMES = ["folder", "after", "before", "media", "max_per_directory"];
export const COLOR_NAMES = ["ignore_color", "match_color", "match_color_of"];
export const OPTION_NAMES = ["verified", ...COLOR_NAMES];

export const pickValues = (parameters, names) =>
  Object.fromEntries(names.map((name) => [name, parameters.getAll(name)]));

export const clearValues = (names) => Object.fromEntries(names.map((name) => [name, null]));

export const hasQuery = (parameters) => parameters.has("like") || parameters.has("text");

/**
 * Each example is `{ reference, image }`, where `reference` is its id in the URL. `values` are the server's
 * parameters, without the examples that are gone.
 */
export async function loadQuery(parameters) {
  const loadExamples = (role) =>
    Promise.all(
      parameters.getAll(role).map(async (reference) => ({ reference, image: await fetchImage(reference) })),
    );
  const [like, unlike, [colorExample], methods, counts] = await Promise.all([
    loadExamples("like"),
    loadExamples("unlike"),
    loadExamples("match_color_of"),
    fetchMethods(),
    fetchCached("counts"),
  ]);
  const listPresent = (examples) =>
    examples.filter(({ image }) => !image.goneReason).map(({ reference }) => reference);
  const values = {
    ...pickValues(parameters, FILTER_NAMES),
    like: listPresent(like),
    unlike: listPresent(unlike),
    text: parameters.get("text"),
    region: like[0]?.image.goneReason ? null : parameters.get("region"),
  };
  const isGone = !values.like.length && !values.text;
  return { parameters, like, unlike, colorImage: colorExample?.image, methods, counts, values, isGone };
}

/** An example has one role, so marking it again changes that. */
export function addExample(image, role) {
  const listOthers = (name) =>
    getRoute()
      .parameters.getAll(name)
      .filter((id) => id !== String(image.id));
  const [like, unlike] = [listOthers("like"), listOthers("unlike")];
  (role === "like" ? like : unlike).push(image.id);
  updateRoute({ like, unlike });
}

export function removeExample(reference, role) {
  const references = getRoute().parameters.getAll(role);
  const region = role === "like" && references[0] === reference ? { region: null } : {};
  updateRoute({ [role]: references.filter((other) => other !== reference), ...region });
}

export const clearFilters = () => updateRoute(clearValues([...FILTER_NAMES, "verified", "significance"]));

export const hasColorOption = ({ parameters, values }) =>
  !values.text && COLOR_NAMES.some((name) => parameters.has(name));

/** The indexed methods that the server uses for `query`. */
export function selectMethods(query) {
  const { parameters, methods, values } = query;
  const capability = values.text ? "words" : hasColorOption(query) ? "colors" : "default";
  const names = parameters.get("method")?.split("+");
  const isUsed = (method) => (names ? names.includes(method.name) : method[capability]);
  return methods.filter((method) => method.indexed && isUsed(method));
}
