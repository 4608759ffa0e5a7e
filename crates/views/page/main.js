// Shows the profile that the page holds, or else follows the server's.

import { Controls } from "./controls.js";
import { decode } from "./message.js";
import { askServer } from "./server.js";
import { byId, setText } from "./text.js";
import { View } from "./view.js";
/** @import { State } from "./message.js" */

const RETRY_MS = 2000;

/** @param {string} base64 */
function showSaved(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  new Controls(new View(decode(bytes))).draw();
}

/** Waits for news. @param {State} [known] */
function ask(known) {
  const place = known ? [known.run.update, known.stacks.count, known.stacks.frames.length] : [0, 0, 0];
  return askServer(`since/${place.join("/")}`);
}

async function follow() {
  /** @type {Controls | undefined} */
  let controls;
  while (!controls?.view.latest.run.ended) {
    const message = await ask(controls?.view.latest);
    if (!message) {
      setText(byId("status"), "disconnected");
      if (controls) controls.link = "disconnected";
      controls?.draw();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    } else if (message.length > 0) {
      const state = decode(message, controls?.view.latest);
      controls?.view.receive(state);
      controls ??= new Controls(new View(state));
      controls.link = !state.run.wasLive ? "served" : state.run.ended ? "ended" : "live";
      controls.draw();
    }
  }
}

const saved = byId("data").textContent;
if (saved) showSaved(saved);
else await follow();
