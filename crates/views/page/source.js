// A function's source, with each line's share. Only a server has the text: src/web/excerpt.rs.

import { ROOT } from "./flame.js";
import { ROOTS } from "./message.js";
import { askServer } from "./server.js";
import { amount, byId, element, setText, share } from "./text.js";
/** @import { Link } from "./header.js" */
/** @import { Frame, Stacks } from "./message.js" */
/** @import { View } from "./view.js" */

/**
 * @typedef {{frame: Frame, own: number, total: number}} Line
 * @typedef {{lines: Record<number, string>, note: string}} Excerpt
 */

const NO_TEXT = {
  saved: "A saved page holds no source text. kflame view FILE --serve shows it.",
  gone: "The server has gone, and the source text with it. Save the pprof: kflame view FILE --serve shows the text.",
};

/**
 * As `Annotation` in src/source.rs, which cannot follow a window or go into a saved page. A stack
 * counts once for each line that it passes through.
 * @param {Stacks} stacks @param {number} func @param {Float64Array} values
 */
function linesOf({ parents, frameOf, frames }, func, values) {
  /** @type {Map<string, Line>} */
  const byPlace = new Map();
  const lineOf = frames.map((frame) => {
    if (frame.func !== func) return undefined;
    const place = frame.line ? `${frame.file}:${frame.line}` : "";
    if (!byPlace.has(place)) byPlace.set(place, { frame, own: 0, total: 0 });
    return byPlace.get(place);
  });
  /** The lines on each node's stack. Most nodes share their parent's list. @type {Line[][]} */
  const passed = [[], []];
  let whole = 0;
  for (let node = ROOTS; node < values.length; node++) {
    const [line, above] = [lineOf[frameOf[node]], passed[parents[node]]];
    passed.push(line && !above.includes(line) ? [...above, line] : above);
    if (line) line.own += values[node];
    for (const it of passed[node]) it.total += values[node];
    if (passed[node].length > 0) whole += values[node];
  }
  const lines = [...byPlace.values()].filter((it) => it.total > 0);
  return { lines: lines.sort((a, b) => b.total - a.total), whole };
}

export class Source {
  panel = byId("source");
  scroller = byId("source-lines");
  drawn = "";
  /** The function, and how many of its files had text, when it last scrolled. */
  scrolledFor = "";
  /** By function and file. @type {Map<string, Excerpt>} */ excerpts = new Map();
  /** @type {Set<string>} */ asked = new Set();
  /** @type {Link} */ link = "saved";

  /** @param {View} view */
  constructor(view) {
    this.view = view;
  }

  /** @param {Link} link */
  draw(link) {
    const { view } = this;
    const { stacks, run } = view.shown;
    const func = view.annotated;
    this.link = link;
    this.panel.hidden = view.panel !== "source";
    const wanted = [view.version, func, link].join();
    if (this.panel.hidden || this.drawn === wanted) return;
    this.drawn = wanted;
    // Lines move between builds, so a comparison shows only the side that is drawn.
    const { lines, whole } = linesOf(stacks, func ?? -1, view.own);
    const placed = lines.filter((it) => it.frame.line > 0);
    const unplaced = lines.find((it) => it.frame.line === 0);
    const files = [...new Set(placed.map((it) => it.frame.file))].map((file) => {
      const ours = placed.filter((it) => it.frame.file === file);
      return { file, ours, excerpt: this.excerptOf(ours) };
    });
    const rows = files.flatMap(({ file, ours, excerpt }) => {
      const byNumber = new Map(ours.map((it) => [it.frame.line, it]));
      const numbers = [...new Set([...byNumber.keys(), ...Object.keys(excerpt.lines).map(Number)])].sort((a, b) => a - b);
      const heading = element("th", file, element("p", excerpt.note));
      heading.setAttribute("colspan", "4");
      return [element("tr", heading), ...numbers.map((number, at) => {
        const row = this.rowOf(byNumber.get(number), String(number), excerpt.lines[number] ?? "", whole);
        row.classList.toggle("gap", number - 1 > numbers[at - 1] && number in excerpt.lines);
        row.classList.toggle("hottest", byNumber.get(number) === placed[0]);
        return row;
      })];
    });
    if (unplaced && placed.length) rows.push(this.rowOf(unplaced, "", "line not known", whole));
    byId("source-rows").replaceChildren(...rows);
    this.scroller.hidden = rows.length === 0;
    setText(byId("source-title"), func === undefined ? "Source" : stacks.frames[func].functionLabel);
    const total = `${amount(whole, view.metric.unit)} ${view.metric.name}${view.other ? ", as measured" : ""}`;
    const meaning = `Shares of its ${total}, which is ${share(whole, view.flame.totals[ROOT])} of all`;
    const lack = func === undefined ? "Select a function." : unplaced ? run.noLines : `No ${view.metric.name} here.`;
    setText(byId("source-note"), rows.length ? meaning : lack);
    const shown = [byId("source-title").textContent, files.filter((it) => Object.keys(it.excerpt.lines).length).length].join();
    if (this.scrolledFor === shown) return;
    this.scrolledFor = shown;
    const hottest = /** @type {HTMLElement | null} */ (this.panel.querySelector(".hottest"));
    this.scroller.scrollTop = (hottest?.offsetTop ?? 0) - this.scroller.clientHeight / 2;
  }

  /** @param {Line | undefined} line @param {string} number @param {string} text @param {number} whole */
  rowOf(line, number, text, whole) {
    const { unit, name } = this.view.metric;
    const figures = [line?.own, line?.total].map((value) => {
      return value ? Object.assign(element("td", share(value, whole)), { title: `${amount(value, unit)} ${name}` }) : element("td");
    });
    const row = element("tr", ...figures, element("td", number), element("td", text));
    if (line) row.style.setProperty("--heat", `${8 + (40 * line.total) / whole}%`);
    return row;
  }

  /** The text around some lines of one file. It draws again when that has come. @param {Line[]} lines @returns {Excerpt} */
  excerptOf(lines) {
    const { functionLabel, func, file } = lines[0].frame;
    const key = `${functionLabel}\n${file}`;
    const known = this.excerpts.get(key);
    const hasServer = this.link === "live" || this.link === "served";
    // A live run finds more lines, but one that the file lacks is asked for only once.
    const lacking = lines.map((it) => it.frame.line).filter((it) => known?.lines[it] === undefined);
    const question = [key, ...lacking.sort()].join();
    if (hasServer && lacking.length > 0 && !this.asked.has(question)) {
      this.asked.add(question);
      const frame = this.view.shown.stacks.frames.findIndex((it) => it.func === func && it.file === file);
      askServer(`source/${frame}`).then((answer) => {
        const excerpt = answer && JSON.parse(new TextDecoder().decode(answer));
        // The server's profile may have been made anew, with other numbers for its frames.
        if (excerpt?.file !== file) return this.asked.delete(question);
        this.excerpts.set(key, excerpt);
        this.drawn = "";
        this.draw(this.link);
      });
    }
    return known ?? { lines: {}, note: hasServer ? "" : NO_TEXT[this.link === "saved" ? "saved" : "gone"] };
  }
}
