// What kflame tells a page. src/web/message.rs writes it, and has the layout.

/**
 * @typedef {{before: number, after: number, scale: number}} Pair
 * @typedef {{name: string, unit: string, pprofUnit: string, caption: string[], pair: Pair | null}} Metric
 * @typedef {[index: number, look: number, func: number, label: string, functionLabel: string,
 *   owner: number, colour: number, file: string, line: number, foldedName: string,
 *   pprofName: string, mapping: string, offset: number | null, inlined: boolean]} FrameRow
 *
 * @typedef {object} Run
 * @property {number} update
 * @property {number} began
 * @property {boolean} ended
 * @property {boolean} wasLive Whether it is a capture, and not a file.
 * @property {string} title
 * @property {number} every One hit in this many is measured.
 * @property {string} notes The comment in which kflame's pprof files hold what pprof has no field for.
 * @property {string} noLines What to say of a function that has no source lines.
 * @property {string} [place] Where a page that was saved from a browser opens.
 * @property {string[]} losses
 * @property {Metric[]} metrics
 * @property {number} shownMetric
 * @property {boolean} callers
 * @property {{name: string, colour: number}[]} owners
 * @property {string[]} marks The labels of the root, of cut frames and of an empty stack.
 *
 * @typedef {{after: number, last: number, end: number, hits: number, totals: number[]}} Stretch
 * @typedef {Stretch & {columns: Uint8Array[]}} Slice
 * @typedef {{run: Run, slices: (Stretch & {sent: number[] | null})[], frames: FrameRow[],
 *   nodeBytes: number}} Header
 * @typedef {{run: Run, stacks: Stacks, slices: Slice[]}} State A run at one moment.
 */

export const CUT_ROOT = 1;
export const ROOTS = 2;
/** The owner of a frame that is not code, but a value that splits the profile. */
export const NOBODY = 0;

/** @param {Int32Array} array @param {number} length */
export function withRoom(array, length) {
  if (length <= array.length) return array;
  const larger = new Int32Array(Math.max(length, 2 * array.length));
  larger.set(array);
  return larger;
}

export class Varints {
  at = 0;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
  }

  next() {
    let byte = this.bytes[this.at++];
    if (byte < 128) return byte;
    let number = byte & 127;
    // A shift would stop at 32 bits.
    for (let weight = 128; byte > 127; weight *= 128) {
      byte = this.bytes[this.at++];
      number += (byte & 127) * weight;
    }
    return number;
  }
}

/** The profile's tree, which only ever grows. A parent comes before its children. */
export class Stacks {
  count = ROOTS;
  /** It goes up when frames are added or renamed. */
  revision = 0;
  /** @type {Int32Array} */ parents = new Int32Array(ROOTS);
  /** @type {Int32Array} */ frameOf = new Int32Array(ROOTS);
  /** @type {Frame[]} */ frames = [];
  /** @type {Uint8Array[]} */ received = [];

  /** @param {FrameRow[]} rows @param {Uint8Array} nodes */
  extend(rows, nodes) {
    for (const row of rows) this.frames[row[0]] = new Frame(row);
    if (rows.length > 0) this.revision++;
    if (nodes.length === 0) return;
    this.received.push(nodes);
    const most = this.count + Math.ceil(nodes.length / 2);
    this.parents = withRoom(this.parents, most);
    this.frameOf = withRoom(this.frameOf, most);
    for (const varints = new Varints(nodes); varints.at < nodes.length; this.count++) {
      this.parents[this.count] = this.count - varints.next();
      this.frameOf[this.count] = varints.next();
    }
  }

  /** @param {string | null} [label] */
  functionNamed(label) {
    return this.frames.find((frame) => frame.functionLabel === label)?.func;
  }

  /** A node's frames from the outermost on, and how many of them lead as labels. @param {number} node */
  path(node) {
    const frames = [];
    for (; node >= ROOTS; node = this.parents[node]) frames.push(this.frames[this.frameOf[node]]);
    const code = frames.reverse().findIndex((frame) => frame.owner !== NOBODY);
    return { frames, labels: code < 0 ? frames.length : code, cut: node === CUT_ROOT };
  }
}

export class Frame {
  /** @param {FrameRow} row */
  constructor(row) {
    this.row = row;
    this.look = row[1];
    this.func = row[2];
    this.label = row[3];
    this.functionLabel = row[4] || row[3];
    this.owner = row[5];
    this.colour = cssColour(row[6]);
    this.file = row[7];
    this.line = row[8];
    this.foldedName = row[9] || row[3];
    this.pprofName = row[10] || row[3];
    this.mapping = row[11];
    this.offset = row[12];
    this.inlined = row[13];
  }
}

/** @param {number} packed */
export function cssColour(packed) {
  return `#${packed.toString(16).padStart(6, "0")}`;
}

/** @param {Uint8Array} message @param {State} [earlier] @returns {State} */
export function decode(message, earlier) {
  let at = 0;
  const take = (/** @type {number} */ count) => message.slice(at, (at += count));
  const length = new DataView(take(4).buffer).getUint32(0, true);
  /** @type {Header} */
  const { run, slices, frames, nodeBytes } = JSON.parse(new TextDecoder().decode(take(length)));
  const stacks = earlier?.run.began === run.began ? earlier.stacks : new Stacks();
  stacks.extend(frames, take(nodeBytes));
  const kept = new Map(earlier?.slices.map((slice) => [slice.last, slice.columns]));
  const filled = slices.map(({ sent, ...stretch }) => ({
    ...stretch,
    columns: sent?.map(take) ?? kept.get(stretch.last) ?? [],
  }));
  return { run, stacks, slices: filled };
}

/** The message that tells a new page everything. @param {State} state */
export function encode({ run, stacks, slices }) {
  /** @type {Header} */
  const header = {
    run,
    slices: slices.map(({ columns, ...rest }) => ({ ...rest, sent: columns.map((it) => it.length) })),
    frames: stacks.frames.map((frame) => frame.row),
    nodeBytes: stacks.received.reduce((sum, bytes) => sum + bytes.length, 0),
  };
  const text = new TextEncoder().encode(JSON.stringify(header));
  const length = new DataView(new ArrayBuffer(4));
  length.setUint32(0, text.length, true);
  const parts = [length, text, ...stacks.received, ...slices.flatMap((slice) => slice.columns)];
  return new Blob(/** @type {BlobPart[]} */ (parts));
}
