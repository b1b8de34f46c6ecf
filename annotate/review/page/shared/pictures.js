// Gray crops and looping clips. The layout of a clip's bits is described in clips.py.

import { el } from "./dom.js";
import { busy } from "./turns.js";

/** @typedef {{ width: number, height: number, levels: string, crop?: number[] }} Gray */
/** @typedef {{ width: number, height: number, span_us: number, bits: string }} Clip */

export const SLICES = 16;
const SLICE_MS = 70;

const BACKDROP = [22, 24, 29];
const SURROUNDINGS = "#16181d70";
const CROP_EDGE = "#56b4e980";
/** @param {number[]} rgb */
const pixel = (rgb) => (255 << 24) | (rgb[2] << 16) | (rgb[1] << 8) | rgb[0];

/**
 * An event flares and then fades, but never out: the shape stays readable at every moment of the loop.
 * @param {number[]} colour
 */
const fading = (colour) =>
  Uint32Array.from({ length: SLICES }, (_, age) =>
    pixel(colour.map((level, i) => BACKDROP[i] + (level - BACKDROP[i]) * (0.2 + 0.8 * 0.8 ** age))),
  );
const BRIGHTER = fading([255, 176, 46]);
const DARKER = fading([64, 156, 255]);

/** @type {WeakMap<Element, () => void>} What draws each clip's canvas anew. */
const painters = new WeakMap();

/** `slice` is the moment on show in every clip. */
export const loop = { slice: SLICES - 1, paused: matchMedia("(prefers-reduced-motion: reduce)").matches };

/** @param {string} text */
export function bytes(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const letters = atob(text);
  const decoded = new Uint8Array(letters.length);
  for (let i = 0; i < decoded.length; i++) decoded[i] = letters.charCodeAt(i);
  return decoded;
}

/** @param {string} className @param {Gray | Clip} size */
function surface(className, { width, height }) {
  const canvas = el("canvas", { className, width, height });
  const context = canvas.getContext("2d", { alpha: false, willReadFrequently: true });
  if (!context) throw new Error("This browser cannot draw on a canvas.");
  const image = new ImageData(width, height);
  return {
    canvas,
    context,
    pixels: new Uint32Array(image.data.buffer),
    flush: () => context.putImageData(image, 0, 0),
  };
}

/** @param {Gray} gray */
export function grayCanvas(gray) {
  const { canvas, context, pixels, flush } = surface("gray", gray);
  const levels = bytes(gray.levels);
  for (let i = 0; i < levels.length; i++) pixels[i] = 0xff000000 | (levels[i] * 0x010101);
  flush();
  if (gray.crop) {
    const [x0, y0, x1, y1] = gray.crop;
    Object.assign(context, { fillStyle: SURROUNDINGS, strokeStyle: CROP_EDGE });
    context.rect(0, 0, gray.width, gray.height);
    context.rect(x0, y0, x1 - x0, y1 - y0);
    context.fill("evenodd");
    context.strokeRect(x0 - 0.5, y0 - 0.5, x1 - x0 + 1, y1 - y0 + 1);
  }
  return canvas;
}

/** @param {Clip} clip */
export function clipCanvas(clip) {
  const { canvas, pixels, flush } = surface("clip", clip);
  const words = new Uint32Array(bytes(clip.bits).buffer);
  pixels.fill(pixel(BACKDROP));

  function draw() {
    // Doubling the 16 bits makes the loop seamless; the leading zeros then count the slices since the last event.
    const shift = SLICES - 1 - loop.slice;
    for (let i = 0; i < words.length; i++) {
      const word = words[i];
      if (word === 0) continue;
      const darker = Math.clz32(((word << 16) | (word & 0xffff)) << shift);
      const brighter = Math.clz32(((word & 0xffff0000) | (word >>> 16)) << shift);
      pixels[i] = brighter <= darker ? BRIGHTER[brighter] : DARKER[darker];
    }
    flush();
  }

  draw();
  painters.set(canvas, draw);
  return canvas;
}

/** @param {{ gray: Gray | null, clip: Clip }} pictures */
export const canvases = ({ gray, clip }) => [...(gray ? [grayCanvas(gray)] : []), clipCanvas(clip)];

/** @param {number} slice */
export function showSlice(slice) {
  loop.slice = (slice + SLICES) % SLICES;
  const stage = document.querySelector("#detail[open]") ?? document;
  for (const canvas of stage.querySelectorAll("canvas.clip")) painters.get(canvas)?.();
  dispatchEvent(new Event("slice"));
}

/** @param {boolean} paused */
export function setPaused(paused) {
  loop.paused = paused;
  dispatchEvent(new Event("slice"));
}

setInterval(() => {
  if (!loop.paused && !document.hidden && !busy()) showSlice(loop.slice + 1);
}, SLICE_MS);
