// The whole collection, newest first, with a rail of months to jump by.

import { h, renderIfChanged } from "../base/dom.js";
import { formatCount, formatMonth, formatShortMonth } from "../base/format.js";
import { enterHistoryEntry, keepPosition } from "../base/position.js";
import { buildUrl, buildUrlWithChanges, navigateTo } from "../base/router.js";
import { fetchCached } from "../base/store.js";
import { renderHeading } from "../base/widgets.js";
import { Grid } from "../images/grid.js";
import { MEDIA_LABELS } from "../search/filters.js";
import { describePartial, renderNoImages, renderPartialLabel } from "./notices.js";

/** A link to the current URL would do nothing, so this starts its list anew. */
function jumpAgain({ target }) {
  if (target.hash !== location.hash) return;
  history.replaceState(null, "");
  enterHistoryEntry(true);
  navigateTo(target.hash);
}

function renderMonthRail(months, selectedMonth = months[0].month) {
  const renderLink = (entry, label, kind) =>
    h(
      `a.${kind}`,
      {
        href: buildUrlWithChanges({ month: entry === months[0] ? null : entry.month }),
        onclick: jumpAgain,
        title: kind === "month" ? formatCount(entry.images, "image") : null,
        "data-key": kind + entry.month,
        "aria-current": kind === "month" && entry.month === selectedMonth && "true",
      },
      label,
    );
  return [...Map.groupBy(months, (entry) => entry.month.slice(0, 4))].map(([year, yearMonths]) => [
    renderLink(yearMonths[0], year, "year"),
    selectedMonth.startsWith(year) &&
      yearMonths.map((entry) => renderLink(entry, formatShortMonth(entry.month), "month")),
  ]);
}

function renderTitle({ images, videos }, media, partial) {
  const counts = [images && formatCount(images, "image"), videos && formatCount(videos, "video")].filter(
    Boolean,
  );
  const renderOption = ([value, label]) =>
    h(
      "a",
      {
        href: buildUrl("photos", { media: value }),
        "aria-current": value === media && "true",
        "data-key": label,
      },
      label,
    );
  return renderHeading(
    "Photos",
    counts.length ? `${counts.join(" and ")}. Click one to find others like it.` : "\u00a0",
    renderPartialLabel(partial),
    Boolean(media || (images && videos)) && h("div.segments", {}, MEDIA_LABELS.map(renderOption)),
  );
}

export default function createPhotosScreen(signal) {
  const grid = new Grid({
    label: "Photos",
    signal,
    empty: renderNoImages,
    section: (image) => image.date.slice(0, 7),
    title: formatMonth,
    onSectionChange: (section) => section !== topMonth && updateRail((topMonth = section)),
  });
  const [header, monthRail] = [h("div", {}, renderTitle({})), h("nav.months", { "aria-label": "Months" })];
  const element = h("div.timeline", {}, header, monthRail, grid.element);
  let [months, media, topMonth] = [[], "", undefined];

  function updateRail() {
    renderIfChanged(
      monthRail,
      [months, media, topMonth],
      () => months.length > 1 && renderMonthRail(months, topMonth),
    );
    const current = monthRail.querySelector("[aria-current]");
    if (monthRail.matches(":hover") && !monthRail.matches(":focus-within")) return; // The user is aiming.
    monthRail.scrollTo(
      current?.offsetLeft - monthRail.clientWidth / 2,
      current?.offsetTop - monthRail.clientHeight / 2,
    );
  }

  async function update(parameters, isCurrent) {
    media = parameters.get("media") ?? "";
    const source = { path: "images", values: { media }, backward: "newer", month: parameters.get("month") };
    // The grid reports errors. Counting the months takes longer, so it comes last.
    const [counts] = await Promise.all([
      fetchCached("counts").catch(() => null),
      grid.show(source, isCurrent),
    ]);
    if (!isCurrent() || !counts) return;
    const titleData = [counts, media, describePartial()];
    keepPosition(() => renderIfChanged(header, titleData, () => renderTitle(...titleData)));
    const newMonths = await fetchCached("months", { media }).catch(() => months);
    if (isCurrent()) keepPosition(() => updateRail((months = newMonths)));
  }

  return { element, update };
}
