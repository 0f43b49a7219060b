// The files that the user has marked to keep or to remove.
//
// A choice belongs to a file's path and hash, not to a group or a request. So it outlasts navigation, a
// reload, a failed request and a new scan, and never applies to another file.

import { getChoice, setChoice } from "../base/store.js";

const STORAGE_KEY = "review";

export const getFileKey = ({ hash, path }) => `${hash}:${path}`;
const readChoices = () => getChoice(STORAGE_KEY) ?? {};

/** The user's choices among `files`, or else the suggested ones. A file that has joined since then is kept. */
export function getFilesToRemove(files) {
  const choices = readChoices();
  if (!files.some((file) => getFileKey(file) in choices)) return files.filter((file) => file.suggested);
  const marked = files.filter((file) => choices[getFileKey(file)]);
  return marked.length < files.length ? marked : []; // The file that was to stay may be gone.
}

export function setFilesToRemove(files, filesToRemove) {
  const marked = new Set(filesToRemove);
  const choices = Object.fromEntries(files.map((file) => [getFileKey(file), marked.has(file)]));
  setChoice(STORAGE_KEY, { ...readChoices(), ...choices });
}

/** A plan for all groups omits those with these hashes, since it would override the user's choices. */
export const listChosenHashes = () => [
  ...new Set(Object.keys(readChoices()).map((key) => key.split(":")[0])),
];
