// Downloads. They are made here, so they work after the server has gone.

import { encode } from "./message.js";
/** @import { View } from "./view.js" */

/** The page as it was before anything was drawn. */
const BLANK = /** @type {HTMLElement} */ (document.documentElement.cloneNode(true));

/** @param {string} name @param {Blob} content */
function download(name, content) {
  const link = document.createElement("a");
  link.download = name;
  link.href = URL.createObjectURL(content);
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** The whole run, to open in the present metric and orientation. @param {View} view */
export function savePage({ shown, callers, metricIndex }) {
  const reader = new FileReader();
  reader.addEventListener("load", () => {
    const page = /** @type {HTMLElement} */ (BLANK.cloneNode(true));
    const url = String(reader.result);
    page.querySelector("#data")?.replaceChildren(url.slice(url.indexOf(",") + 1));
    download("kflame.html", new Blob(["<!doctype html>\n", page.outerHTML], { type: "text/html" }));
  });
  reader.readAsDataURL(encode({ ...shown, run: { ...shown.run, callers, shownMetric: metricIndex } }));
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
  download("kflame.folded", new Blob(text.sort()));
}
