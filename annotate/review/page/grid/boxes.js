// Boxes over a picture of the sensor, and dragging them. All coordinates are sensor pixels.

/** @import { Box } from "./types.js" */

import { coloured } from "./state.js";

/** @typedef {{ xyxy: Box, kind: string, label?: string, handles?: boolean }} Drawn */

/**
 * @typedef {object} Editor What an overlay asks of whoever owns its boxes, and tells them.
 * @property {() => boolean} enabled
 * @property {() => Box | null} movable The box that a drag takes hold of. A drag anywhere else draws a new one.
 * @property {(xyxy: Box, isNew: boolean) => void} drag
 * @property {() => unknown} drop
 * @property {(point: number[]) => void} click
 */

const GRIP_PX = 8;
const CLICK_PX = 4;
/** @type {Record<string, string>} */
const CURSORS = { "0123": "move", "01": "nwse-resize", 23: "nwse-resize", 12: "nesw-resize", "03": "nesw-resize" };

/** @template {keyof SVGElementTagNameMap} Tag @param {Tag} tag @param {Record<string, string | number>} attributes */
function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

/** @param {Box} box @param {string} kind */
const rectangle = ([x0, y0, x1, y1], kind) =>
  svg("rect", { class: kind, x: x0, y: y0, width: x1 - x0, height: y1 - y0 });

/** @param {Box} box @param {number[]} point */
export const contains = ([x0, y0, x1, y1], [x, y], margin = 0) =>
  x >= x0 - margin && x <= x1 + margin && y >= y0 - margin && y <= y1 + margin;

/**
 * Shift some of a box's four edges, keeping it on the sensor and the right way round.
 * @param {Box} xyxy @param {number[]} edges @param {number[]} by @param {number[]} size
 */
export function shifted(xyxy, edges, [dx, dy], [width, height]) {
  /** @param {number} value @param {number} low @param {number} high */
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
  if (edges.length === 4) [dx, dy] = [clamp(dx, -xyxy[0], width - xyxy[2]), clamp(dy, -xyxy[1], height - xyxy[3])];
  const [a, b, c, d] = xyxy.map((at, edge) =>
    Math.round(!edges.includes(edge) ? at : edge % 2 ? clamp(at + dy, 0, height) : clamp(at + dx, 0, width)),
  );
  return [Math.min(a, c), Math.min(b, d), Math.max(a, c), Math.max(b, d)];
}

/** @param {SVGSVGElement} overlay @param {Drawn[]} boxes */
export function drawBoxes(overlay, boxes) {
  const half = overlay.viewBox.baseVal.width / 170;
  /** @param {Drawn} box */
  const shapes = ({ xyxy, kind, label, handles }) => {
    const corners = handles ? [0, 2].flatMap((i) => [1, 3].map((j) => [xyxy[i], xyxy[j]])) : [];
    return [
      ...(kind === "elsewhen" ? [] : [rectangle(xyxy, kind === "object" ? "thin shadow" : "shadow")]),
      coloured(rectangle(xyxy, kind), label),
      ...corners.map(([x, y]) => rectangle([x - half, y - half, x + half, y + half], "handle")),
    ];
  };
  overlay.replaceChildren(...boxes.flatMap(shapes));
}

/** @param {number[]} size @param {Editor} editor */
export function boxOverlay(size, editor) {
  const overlay = svg("svg", { viewBox: `0 0 ${size[0]} ${size[1]}` });
  /** @type {(ReturnType<typeof locate> & { from: PointerEvent, moved: boolean }) | null} */
  let grab = null;

  /** @param {PointerEvent} event */
  function locate(event) {
    const toSensor = overlay.getScreenCTM()?.inverse() ?? new DOMMatrix();
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(toSensor);
    const [point, grip, box] = [[x, y], GRIP_PX * toSensor.a, editor.movable()];
    if (!box || !contains(box, point, grip)) return { point, box: [x, y, x, y], edges: [2, 3], isNew: true };
    const edges = [0, 1, 2, 3].filter((edge) => Math.abs(box[edge] - point[edge % 2]) <= grip);
    return { point, box, edges: edges.length ? edges : [0, 1, 2, 3], isNew: false };
  }

  overlay.onpointerdown = (event) => {
    if (event.button !== 0 || !editor.enabled()) return;
    grab = { ...locate(event), from: event, moved: false };
    overlay.setPointerCapture(event.pointerId);
  };
  overlay.onpointermove = (event) => {
    const { point, edges, isNew } = locate(event);
    if (!grab) {
      const resizing = CURSORS[edges.join("")] ?? (edges[0] % 2 ? "ns-resize" : "ew-resize");
      overlay.style.cursor = !editor.enabled() ? "" : isNew ? "crosshair" : resizing;
      return;
    }
    grab.moved ||= Math.hypot(event.clientX - grab.from.clientX, event.clientY - grab.from.clientY) > CLICK_PX;
    const by = [point[0] - grab.point[0], point[1] - grab.point[1]];
    if (grab.moved) editor.drag(shifted(grab.box, grab.edges, by, size), grab.isNew);
  };
  overlay.onlostpointercapture = () => {
    if (grab?.moved) editor.drop();
    else if (grab) editor.click(grab.point);
    grab = null;
  };
  return overlay;
}
