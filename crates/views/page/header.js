// The words above the picture, and the state of the buttons.

import { ROOT } from "./flame.js";
import { amount, byId, counted, elapsed, setText, share } from "./text.js";
/** @import { View } from "./view.js" */

/**
 * A file is "served" or "saved". A capture is "live" until it has "ended" or is "disconnected".
 * @typedef {"live" | "ended" | "served" | "saved" | "disconnected"} Link
 */

/** @param {View} view @param {Link} link */
export function drawHeader(view, link) {
  const { run, slices } = view.shown;
  const { flame, halves } = view;
  const { isPart } = view.span;
  document.title = run.title ? `${run.title} - kflame` : "kflame";
  setText(byId("title"), run.title || "kflame");
  const pause = link === "live" ? "paused" : `paused; ${link === "ended" ? "the run has ended" : link}`;
  setText(byId("status"), view.paused ? pause : link);
  byId("status").className = view.paused ? "paused" : link;
  // The capture goes on during a pause, and so do its rate and its losses.
  const [last, before] = [view.latest.slices.at(-1), view.latest.slices.at(-2)];
  const rate = last && before && last.end > before.end ? last.hits / (last.end - before.end) : 0;
  setText(byId("rate"), link === "live" ? `${amount(rate < 10 ? rate : Math.round(rate))} hits/s` : "");
  const losses = view.latest.run.losses.join(", ");
  setText(byId("losses"), losses && isPart ? `${losses} in the whole run` : losses);
  const merged = halves ? [`${halves[0].label(halves[0].base)} merged: callers above, callees below`] : [];
  setText(byId("caption"), [...(isPart ? captionOfPart(view) : view.metric.caption), ...merged].join(" · "));

  setText(byId("flip"), view.callers ? "Callers" : "Callees");
  byId("pause").hidden = link !== "live" && !view.paused;
  byId("reset").hidden = link !== "live";
  const pressed = { pause: view.paused, merge: halves, table: view.panel === "functions", lines: view.panel === "source" };
  for (const [id, is] of Object.entries(pressed)) byId(id).ariaPressed = String(Boolean(is));
  /** @type {HTMLButtonElement} */ (byId("merge")).disabled = !halves && !flame.frame(flame.selected);

  const menu = /** @type {HTMLSelectElement} */ (byId("metric"));
  menu.length = run.metrics.length;
  run.metrics.forEach((metric, index) => setText(menu.options[index], metric.name));
  if (menu.selectedIndex !== view.metricIndex) menu.selectedIndex = view.metricIndex;
  menu.hidden = run.metrics.length < 2;

  setText(byId("matched"), view.query && searchResult(view));
  byId("matched").className = view.searches[0]?.isInvalid ? "invalid" : "";

  const isWaiting = link === "live" && !view.window && slices.length > 0;
  const lack = `No ${view.metric.name}${halves ? " in this function" : ""}${isPart ? " in this window" : ""}`;
  byId("empty").hidden = flame.totals[flame.base] > 0;
  setText(byId("empty"), isWaiting ? "Waiting for hits" : lack);
}

/** @param {View} view */
function captionOfPart({ span, metric, flame, shown }) {
  const total = flame.totals[ROOT];
  const parts = [`${counted(span.hits, "hit")} from ${elapsed(span.from)} to ${elapsed(span.to)}`];
  if (shown.run.metrics.length > 1 || total !== span.hits) {
    parts.push(`width is ${metric.name}, ${amount(total, metric.unit)} in this window`);
  }
  if (shown.run.every > 1) parts.push(`1 in ${amount(shown.run.every)} measured and scaled up`);
  return parts;
}

/** @param {View} view */
function searchResult(view) {
  const { searches, flame } = view;
  if (searches[0].isInvalid) return "not a regular expression";
  const matches = view.matches();
  if (matches.length === 0) {
    const other = view.shown.run.metrics[view.otherIndex];
    return searches.some((it) => it.isInOther) ? `only in ${other.name}: n goes there` : "no match";
  }
  const here = matches.findIndex(({ side, box }) => side === view.side && box === flame.selected);
  const width = flame.totals[flame.selected];
  const rank = here < 0 ? 0 : matches.filter(({ total }, at) => total > width || (total === width && at <= here)).length;
  const parts = [rank ? `${amount(rank)} of ${amount(matches.length)}` : counted(matches.length, "match", "matches")];
  // A stack may match in both trees of a merged function, so their shares cannot be added.
  if (!view.halves) parts.push(`${share(searches[0].total, flame.totals[ROOT])} of all`);
  if (!searches.some((it) => it.isInZoom())) parts.push("outside the zoom: n goes there");
  return parts.join(", ");
}
