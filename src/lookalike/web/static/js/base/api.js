// The HTTP API client.
//
// The token lives in localStorage, which belongs to one port. A cookie would also be sent to whatever
// else listens on this host, such as another account's server.

let token = localStorage.getItem("token") ?? "";

/** Exchange the URL's token, which may be permanent, for a session token that expires with the server. */
export async function signIn() {
  const linkToken = new URLSearchParams(location.search).get("token");
  if (!linkToken) return;
  history.replaceState(null, "", `/${location.hash}`);
  token = linkToken;
  ({ token } = await post("session"));
  localStorage.setItem("token", token);
}

export const hasToken = () => token !== "";

addEventListener("storage", (event) => event.key === "token" && location.reload());

/** Parameters from an object. A list repeats its name, and empty values are left out. */
export function encodeQuery(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((item) => [name, item]));
  return new URLSearchParams(pairs.filter(([, value]) => value != null && value !== ""));
}

/** Fires "error" for each request that gets no response. */
export const connection = new EventTarget();

async function sendRequest(method, path, { body, type, range } = {}) {
  const headers = {
    Authorization: `Bearer ${token}`,
    ...(type && { "Content-Type": type }),
    ...(range && { Range: range }),
  };
  const response = await fetch(`/api/${path}`, { method, headers, body }).catch(() => {
    connection.dispatchEvent(new Event("error"));
    throw new Error("The server does not answer. Is lookalike serve still running?");
  });
  const responseBody = await response.json().catch(() => ({}));
  if (response.ok) return responseBody;
  throw Object.assign(new Error(responseBody.detail ?? `The server failed (${response.status}).`), {
    status: response.status,
  });
}

export const get = (path, values = {}) => sendRequest("GET", `${path}?${encodeQuery(values)}`);
export const post = (path, body = {}) =>
  sendRequest("POST", path, { body: JSON.stringify(body), type: "application/json" });
export const sendDelete = (path) => sendRequest("DELETE", path);
export const uploadFile = (file) =>
  sendRequest("POST", `uploads?${encodeQuery({ name: file.name })}`, {
    body: file,
    type: "application/octet-stream",
  });

export const isUpload = (id) => String(id).startsWith("u");
export const getImagePath = (id) => `${isUpload(id) ? "uploads" : "images"}/${encodeURIComponent(id)}`;

export const isVideo = (image) => image.duration != null;

/** Why an element could not load `url`, which its own error event does not say. Null if the server can. */
export const findLoadError = (url) =>
  sendRequest("GET", url.slice("/api/".length), { range: "bytes=0-0" }).then(
    () => null,
    (error) => error,
  );

/** A URL with the token in it, for an element that cannot send a header. */
export const buildApiUrl = (path, values) => `/api/${path}?${encodeQuery({ ...values, token })}`;

/** For a video that a search found, it shows the frame at `image.time`. */
export const getThumbnailUrl = (image, size) =>
  buildApiUrl(`${getImagePath(image.id)}/thumbnail`, { size, time: image.time, v: image.hash });
export const getFileUrl = (image) => buildApiUrl(`${getImagePath(image.id)}/file`, { v: image.hash });

const BROWSER_FORMATS = new Set(["JPEG", "PNG", "WEBP", "GIF", "AVIF"]);

/** The file itself where a browser can show it, so that zooming shows its true pixels. */
export const getLargeImageUrl = (image) =>
  BROWSER_FORMATS.has(image.format) &&
  !isVideo(image) &&
  !isUpload(image.id) &&
  image.width * image.height < 64e6
    ? getFileUrl(image)
    : getThumbnailUrl(image, 4096);
