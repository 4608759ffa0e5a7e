// Figures as the other views write them, and elements that hold nothing but text.

/** @typedef {{before: number, after: number}} Change The earlier side is scaled. */

const GROUPED = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/** @param {number} value @param {string} unit @returns {string} */
export function amount(value, unit = "Count") {
  if (unit === "Millionths") return amount(value / 1e6);
  if (unit === "Bytes") return `${GROUPED.format(value)} B`;
  if (unit === "Nanoseconds") return nanoseconds(value);
  if (Number.isInteger(value) || value >= 100) return GROUPED.format(value);
  return value < 0.01 ? "<0.01" : value.toFixed(2);
}

/** @param {number} count @param {string} noun */
export function counted(count, noun, plural = `${noun}s`) {
  return `${amount(count)} ${count === 1 ? noun : plural}`;
}

/** @param {number} time */
function nanoseconds(time) {
  const step = [999.5, 999.5e3, 999.5e6, Infinity].findIndex((limit) => time < limit);
  const value = time / 1000 ** step;
  const isWhole = step === 0 || value >= 99.95;
  const digits = isWhole ? GROUPED.format(value) : value.toFixed(value < 9.995 ? 2 : 1);
  return `${digits} ${["ns", "us", "ms", "s"][step]}`;
}

/** Rounded down, so that only the whole reads as 100%. @param {number} part @param {number} whole */
export function share(part, whole) {
  const thousandths = whole > 0 ? Math.floor((1000 * part) / whole) : 0;
  return part > 0 && thousandths === 0 ? "<0.1%" : `${(thousandths / 10).toFixed(1)}%`;
}

/** @param {number} seconds */
export function elapsed(seconds) {
  const { floor } = Math;
  if (seconds < 1) return `${floor(seconds * 1000)} ms`;
  if (seconds < 60) return `${(floor(seconds * 10) / 10).toFixed(1)} s`;
  if (seconds < 3600) return `${floor(seconds / 60)} min ${floor(seconds % 60)} s`;
  return `${floor(seconds / 3600)} h ${floor(seconds / 60) % 60} min`;
}

/** @param {Change} change */
export function changeText({ before, after }) {
  if (before === 0 || after === 0) return before === after ? "same" : before ? "gone" : "new";
  const percent = (100 * (after - before)) / before;
  if (Math.abs(percent) < 0.05) return "same";
  const decimals = Math.abs(percent) < 9.95 || percent < -99 ? 1 : 0;
  return `${percent > 0 ? "+" : ""}${Math.max(percent, -99.9).toFixed(decimals)}%`;
}

/** Red for more, blue for less, and near white for the same. @param {Change} change */
export function changeColour({ before, after }) {
  const strength = (Math.abs(after - before) / Math.max(before, after) || 0) ** 0.75;
  const strongest = after > before ? [250, 90, 80] : [80, 140, 250];
  return `rgb(${strongest.map((it) => Math.floor(232 + (it - 232) * strength))})`;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** Leaves the same text alone, so that it stays selected. @param {Element} target @param {string} text */
export function setText(target, text) {
  if (target.textContent === text) return;
  // Changing a text node costs less layout than replacing it.
  if (target.firstChild instanceof Text && text) target.firstChild.data = text;
  else target.textContent = text;
}

/** @param {string} tag @param {(string | Node)[]} children */
export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** @param {string} colour */
export function swatch(colour) {
  const made = element("span");
  made.className = "swatch";
  made.style.background = colour;
  return made;
}

/** Clears a canvas, to be drawn on in CSS pixels. @param {HTMLCanvasElement} canvas */
export function startDrawing(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const [across, down] = [width, height].map((it) => Math.round(it * devicePixelRatio));
  if (canvas.width !== across) canvas.width = across;
  if (canvas.height !== down) canvas.height = down;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  const style = getComputedStyle(canvas);
  const theme = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`);
  return { pen, width, height, theme };
}
