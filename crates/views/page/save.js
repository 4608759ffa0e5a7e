// Downloads. They are made here, so they work after the server has gone.

import { encode } from "./message.js";
import { placeOf } from "./place.js";
import { pprofOf } from "./pprof.js";
import { elapsed } from "./text.js";
/** @import { View } from "./view.js" */

/** The page as it was before anything was drawn. */
const BLANK = /** @type {HTMLElement} */ (document.documentElement.cloneNode(true));
/** In characters, which may take four bytes each. */
const LONGEST_NAME = 50;

/** @param {string} title @param {string} ending @param {Blob} content @param {string} [part] */
function download(title, ending, content, part = "") {
  const words = (/** @type {string} */ text) => text.match(/[\p{L}\p{N}_]+(\.[\p{L}\p{N}_]+)*/gu)?.join("-") ?? "";
  const name = [...words(title.replace(/\.(pb\.gz|folded|html)\b/g, ""))].slice(0, LONGEST_NAME).join("");
  const link = document.createElement("a");
  link.download = [name || "kflame", words(part)].filter(Boolean).join("-") + ending;
  link.href = URL.createObjectURL(content);
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** The stretch that is shown, unless it is all that the page has. @param {View} view */
export function partShown({ span, shown, latest }) {
  return span.isPart || shown !== latest ? `${elapsed(span.from)} to ${elapsed(span.to)}` : undefined;
}

/** The whole run, even during a pause, to open at the present place. @param {View} view */
export function savePage(view) {
  const { latest } = view;
  const reader = new FileReader();
  reader.addEventListener("load", () => {
    const page = /** @type {HTMLElement} */ (BLANK.cloneNode(true));
    const url = String(reader.result);
    page.querySelector("#data")?.replaceChildren(url.slice(url.indexOf(",") + 1));
    download(latest.run.title, ".html", new Blob(["<!doctype html>\n", page.outerHTML], { type: "text/html" }));
  });
  reader.readAsDataURL(encode({ ...latest, run: { ...latest.run, place: placeOf(view) } }));
}

/** The stacks of the present window, whatever the zoom. @param {View} view */
export async function savePprof(view) {
  const part = partShown(view);
  download(view.shown.run.title, ".pb.gz", await pprofOf(view, part), part);
}

/** The stacks of the present window and metric, whatever the zoom. @param {View} view */
export function saveFolded(view) {
  const { stacks, run } = view.shown;
  const [, , emptyMark] = run.marks;
  const divisor = view.metric.unit === "Millionths" ? 1e6 : 1;
  /** @type {Map<string, number[]>} */
  const lines = new Map();
  view.own.forEach((value, node) => {
    const change = view.change(value, view.other?.[node] ?? 0);
    const counts = change ? [change.before, change.after] : [value];
    if (!counts.some((count) => count > 0)) return;
    const names = stacks.path(node).frames.map((frame) => frame.foldedName);
    const stack = names.join(";") || emptyMark;
    lines.set(stack, counts.map((count, side) => count + (lines.get(stack)?.[side] ?? 0)));
  });
  const text = [...lines].map(([stack, counts]) => {
    return `${stack} ${counts.map((count) => Number((count / divisor).toFixed(6))).join(" ")}\n`;
  });
  download(run.title, ".folded", new Blob(text.sort()), partShown(view));
}
