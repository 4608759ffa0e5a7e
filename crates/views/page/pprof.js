// pprof files, laid out as crates/formats/src/pprof/write.rs does it. A saved page has no kflame to ask.

import { Tally } from "./tally.js";
/** @import { Frame } from "./message.js" */
/** @import { View } from "./view.js" */

/**
 * The fields of a protocol buffer, by number. A list of numbers is packed.
 * @typedef {{[field: number]: number | number[] | Uint8Array}} Fields
 */

/** pprof's values are signed. */
const LARGEST_VALUE = 2 ** 63 - 1024;

/** @param {number[]} bytes @param {number} number */
function pushVarint(bytes, number) {
  for (; number > 127; number = Math.floor(number / 128)) bytes.push(128 + (number % 128));
  bytes.push(number);
  return bytes;
}

/** @param {Fields[]} parts More than one, for a field that is repeated. */
function protobuf(...parts) {
  /** @type {number[]} */
  const bytes = [];
  for (const [field, value] of parts.flatMap(Object.entries)) {
    const inner = Array.isArray(value) ? value.reduce(pushVarint, []) : value;
    const isNumber = typeof inner === "number";
    pushVarint(bytes, 8 * Number(field) + (isNumber ? 0 : 2));
    pushVarint(bytes, isNumber ? inner : inner.length);
    if (!isNumber) for (const byte of inner) bytes.push(byte);
  }
  return Uint8Array.from(bytes);
}

/** Entries of the profile, each written once. */
class Entries {
  /** @type {Map<string, number>} */ ids = new Map();
  /** @type {Uint8Array[]} */ parts = [];

  /** @param {number} field @param {number} firstId */
  constructor(field, firstId = 1) {
    this.field = field;
    this.firstId = firstId;
  }

  /** @param {string} key @param {(id: number) => Uint8Array} make */
  id(key, make) {
    let id = this.ids.get(key);
    if (id === undefined) {
      this.ids.set(key, (id = this.firstId + this.ids.size));
      this.parts.push(protobuf({ [this.field]: make(id) }));
    }
    return id;
  }
}

/** @param {View} view @param {string} [part] What part of the run it is, unless it is all. */
function commentsOf({ shown: { run }, callers, span }, part) {
  const start = run.notes.indexOf("{");
  const notes = { ...JSON.parse(run.notes.slice(start)), orientation: callers ? "callers" : "callees" };
  const losses = run.losses.join(", ");
  if (part) notes.title = `${notes.title} (${part}${losses && ` of a run with ${losses}`})`.trim();
  // When a hit was lost, and what single calls cost, is known only for the whole run.
  if (span.isPart) Object.assign(notes, { accounting: { every: run.every }, call_costs: [] });
  const title = run.title && `Title: ${run.title}${part ? ` (${part})` : ""}`;
  return [run.notes.slice(0, start) + JSON.stringify(notes), title, losses && `Not exact: ${losses}`].filter(Boolean);
}

/** Every metric of the stretch that is shown. @param {View} view @param {string} [part] */
export function pprofOf(view, part) {
  const { run, stacks, slices } = view.shown;
  const [strings, mappings, locations, functions] = [new Entries(6, 0), new Entries(3), new Entries(4), new Entries(5)];
  const string = (/** @type {string} */ text) => strings.id(text, () => new TextEncoder().encode(text));
  string("");

  /** @typedef {Pick<Frame, "label" | "pprofName" | "file" | "line" | "mapping" | "offset" | "inlined">} Code */
  const lineOf = (/** @type {Code} */ { label, pprofName, file, line, offset, inlined }) => {
    const names = { 2: string(pprofName), 3: string(offset !== null || inlined ? label : ""), 4: string(file) };
    return { 4: protobuf({ 1: functions.id(Object.values(names).join(), (id) => protobuf({ 1: id, ...names })), 2: line }) };
  };
  /** A frame and those inlined in it, innermost first. @param {string} key @param {Code[]} together */
  const location = (key, together) =>
    locations.id(key, (id) => {
      const { mapping, offset } = together[together.length - 1];
      // The flags tell pprof that there is nothing left to symbolise.
      const mappingId = mappings.id(mapping, (id) => protobuf({ 1: id, 5: string(mapping), 7: 1, 8: 1, 9: 1, 10: 1 }));
      return protobuf({ 1: id, 2: mappingId, 3: offset ?? 0 }, ...together.map(lineOf));
    });
  const noStack = { label: "", pprofName: run.marks[2], file: "", line: 0, mapping: "[none]", offset: null, inlined: false };

  const columns = run.metrics.map((_, it) => new Tally().sum(view.window ?? slices, view.dropped, it, stacks.count));
  const samples = [];
  for (let node = 0; node < stacks.count; node++) {
    const values = columns.map((column) => Math.min(Math.max(column[node], 0), LARGEST_VALUE));
    if (!values.some((value) => value > 0)) continue;
    const { frames, cut } = stacks.path(node);
    const ids = frames.length ? [] : [location("", [noStack])];
    for (let at = frames.length - 1, together = []; at >= 0; at--) {
      together.push(frames[at]);
      if (frames[at].inlined && frames[at].mapping === frames[at - 1]?.mapping) continue;
      ids.push(location(together.map((frame) => frame.row[0]).join(), together));
      together = [];
    }
    const labels = cut ? [{ 3: protobuf({ 1: string("stack"), 2: string("cut") }) }] : [];
    samples.push(protobuf({ 2: protobuf({ 1: ids, 2: values }, ...labels) }));
  }

  // The default is chosen by name, so each needs one of its own.
  const names = run.metrics.map(({ name }, at) => {
    return string(name && run.metrics.findIndex((it) => it.name === name) === at ? name : `${name}#${at + 1}`);
  });
  const types = run.metrics.map((metric, at) => ({ 1: protobuf({ 1: names[at], 2: string(metric.pprofUnit) }) }));
  const { from, to } = view.span;
  const comments = commentsOf(view, part).map(string);
  const head = protobuf(...types, { 10: Math.round(1e9 * (to - from)), 13: comments, 14: names[view.metricIndex] ?? 0 });
  const parts = [head, ...[strings, mappings, functions, locations].flatMap((it) => it.parts), ...samples];
  const plain = new Blob(/** @type {BlobPart[]} */ (parts));
  return new Response(plain.stream().pipeThrough(new CompressionStream("gzip"))).blob();
}
