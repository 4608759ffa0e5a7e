// Loads a trace into Perfetto's trace processor, and prints the text that a query gives.
//
//     node perfetto.js FOLDER TRACE SQL
//
// FOLDER is a release of Perfetto's web UI. Its worker script holds the trace processor, and
// speaks the TraceProcessorRpc messages of Perfetto's trace_processor.proto.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { runInNewContext } from "node:vm";

const [folder, trace, sql] = process.argv.slice(2);

/** @type {(value: number) => number[]} */
const varint = (value) => (value < 128 ? [value] : [(value & 127) | 128, ...varint(value >>> 7)]);

/** @type {(number: number, bytes: Uint8Array) => Buffer} */
const field = (number, bytes) => Buffer.concat([Buffer.from([...varint(number * 8 + 2), ...varint(bytes.length)]), bytes]);

/**
 * The length-delimited fields at a path of field numbers.
 * @param {Buffer} message
 * @param {number[]} path
 * @returns {Buffer[]}
 */
function find(message, [wanted, ...rest]) {
  const found = [];
  let at = 0;
  /** @type {() => number} */
  const next = () => (message[at++] < 128 ? message[at - 1] : message[at - 1] - 128 + 128 * next());
  while (at < message.length) {
    const [tag, value] = [next(), next()];
    if (tag % 8 !== 2) continue;
    const bytes = message.subarray(at, (at += value));
    if (tag >> 3 === wanted) found.push(...(rest.length > 0 ? find(bytes, rest) : [bytes]));
  }
  return found;
}

/** @type {Uint8Array[]} */
const replies = [];
/** @type {any} */
const port = { postMessage: (/** @type {Uint8Array} */ reply) => replies.push(reply) };
/** @type {any} */
const worker = {
  ...{ console, performance, crypto, URL, TextDecoder, Uint8Array, setTimeout },
  WorkerGlobalScope: class {},
  location: { href: "file:///" },
  XMLHttpRequest: class {
    response = Buffer.alloc(0);
    open(/** @type {string} */ _method, /** @type {string} */ name) {
      this.response = readFileSync(join(folder, name));
    }
    send() {}
  },
};
worker.self = worker;
runInNewContext(readFileSync(join(folder, "engine_bundle.js"), "utf8"), worker);
await setImmediate();
worker.onmessage({ data: port });

const [APPEND, FINALIZE, QUERY] = [1, 2, 3];
/** @type {(method: number, argument: Uint8Array) => void} */
const call = (method, argument) => port.onmessage({ data: field(1, Buffer.concat([Buffer.from([2 * 8, method]), argument])) });
call(APPEND, field(101, readFileSync(trace)));
call(FINALIZE, Buffer.alloc(0));
call(QUERY, field(103, field(1, Buffer.from(sql))));

const stream = Buffer.concat(replies);
const errors = [[5], [201, 2], [202, 1], [203, 2]].flatMap((path) => find(stream, [1, ...path]));
if (errors.join("") !== "") throw new Error(errors.join("\n"));
console.log(find(stream, [1, 203, 3, 5]).join("").replaceAll("\0", ""));
