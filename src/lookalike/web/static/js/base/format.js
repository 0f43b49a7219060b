// Formatting of numbers and dates.

export const formatNumber = (value) => value.toLocaleString("en");
export const formatCount = (value, singular, plural = `${singular}s`) =>
  `${formatNumber(value)} ${value === 1 ? singular : plural}`;
export const formatPercent = (fraction) => `${Math.round(fraction * 100)}%`;
export const formatDimensions = (image) => `${image.width} × ${image.height}`;

/** As a video player shows it: 0:07, or 1:02:03. */
export function formatDuration(seconds) {
  const hours = Math.floor(seconds / 3600);
  const clock = new Date(Math.floor(seconds) * 1000).toISOString().slice(14, 19);
  return hours ? `${hours}:${clock}` : clock.replace(/^0/, "");
}

/** Capitalize `text`, unless it starts with what may be a file name. */
export const capitalize = (text) =>
  /^[^:;,]*\.\w+:/.test(text) ? text : text.charAt(0).toUpperCase() + text.slice(1);

export function formatBytes(size) {
  const power = Math.min(Math.floor(Math.log10(size || 1) / 3), 4);
  return `${Number((size / 1000 ** power).toPrecision(3))} ${["bytes", "kB", "MB", "GB", "TB"][power]}`;
}

function createDateFormatter(options) {
  const format = new Intl.DateTimeFormat("en-GB", { ...options, timeZone: "UTC" });
  return (text) => {
    const date = new Date(`${text}${"0000-01-01T00:00:00Z".slice(text.length)}`);
    return Number.isNaN(date.getTime()) ? text : format.format(date);
  };
}

// Each takes an ISO date with no zone, or the start of one, and shows it as it stands.
export const formatMonth = createDateFormatter({ month: "long", year: "numeric" });
export const formatShortMonth = createDateFormatter({ month: "short" });
export const formatDateTime = createDateFormatter({ dateStyle: "medium", timeStyle: "medium" });
