// What the user has chosen to see, as the text after the `#` of the page's URL.

/** @import { View } from "./view.js" */

/** One for each of the view's trees. It is repeated for each box on the way. */
const ZOOMS = ["zoom", "zoom-callers"];

/** @param {View} view */
export function placeOf(view) {
  const { halves, window, annotated } = view;
  const place = new URLSearchParams({ metric: view.metric.name, show: view.callers ? "callers" : "callees" });
  if (halves) place.set("merged", halves[0].label(halves[0].base));
  view.trees.forEach((tree, side) => tree.labelsTo(tree.zoom).forEach((label) => place.append(ZOOMS[side], label)));
  if (view.query) place.set("search", view.query);
  // In updates, since two of them may have the same time. After a reset there is no end.
  const after = window?.[0].after ?? view.dropped.at(-1)?.last;
  if (after !== undefined) place.set("window", `${after}-${window?.at(-1)?.last ?? ""}`);
  place.set("panel", view.panel);
  if (view.panel === "source" && annotated !== undefined) place.set("source", view.shown.stacks.frames[annotated].functionLabel);
  return place.toString();
}

/** Whatever this profile lacks is passed over. @param {View} view @param {string} text */
function goTo(view, text) {
  const place = new URLSearchParams(text);
  const { run, stacks, slices } = view.shown;
  const metric = run.metrics.findIndex((it) => it.name === place.get("metric"));
  view.metricIndex = metric < 0 ? run.shownMetric : metric;
  view.callers = place.has("show") ? place.get("show") === "callers" : run.callers;
  view.merge(stacks.functionNamed(place.get("merged")));
  view.find(place.get("search") ?? "");
  // A window that is already shown has its own slices, which the server may have joined since.
  if (place.get("window") !== new URLSearchParams(placeOf(view)).get("window")) {
    const [, after, last] = /^(\d+)-(\d*)$/.exec(place.get("window") ?? "") ?? [];
    const window = slices.filter((it) => it.last > Number(after) && (!last || it.after < Number(last)));
    view.showWindow(last && window.length ? window : undefined);
    if (last === "") view.dropped = slices.filter((it) => it.last <= Number(after));
    view.recount();
  }
  view.trees.forEach((tree, side) => {
    tree.zoom = tree.selected = tree.boxAt(place.getAll(ZOOMS[side]));
    tree.earlierZooms = tree.earlierZooms.filter((it) => it !== tree.zoom && tree.pathTo(tree.zoom).includes(it));
  });
  const panel = place.get("panel") ?? (view.metric.pair ? "functions" : "");
  view.panel = panel === "functions" || panel === "source" ? panel : "";
  view.annotated = stacks.functionNamed(place.get("source"));
}

/** Keeps the URL up to date. Each zoom is a step in the browser's history. */
export class Address {
  written = "";

  /** @param {View} view @param {() => void} onMove */
  constructor(view, onMove) {
    this.view = view;
    this.read();
    addEventListener("popstate", () => {
      this.read();
      onMove();
    });
  }

  read() {
    goTo(this.view, location.hash.slice(1) || (this.view.shown.run.place ?? ""));
    this.written = placeOf(this.view);
  }

  update() {
    const place = placeOf(this.view);
    if (place === this.written) return;
    const [was, is] = [this.written, place].map((text) => {
      const parts = new URLSearchParams(text);
      return JSON.stringify(["merged", ...ZOOMS].map((key) => parts.getAll(key)));
    });
    history[was === is ? "replaceState" : "pushState"](null, "", `#${place}`);
    this.written = place;
  }
}
