// Boxes over a picture of the sensor, and dragging them. All coordinates are sensor pixels.

import { coloured } from "./state.js";

const GRIP_PX = 8;
const CLICK_PX = 4;
const CURSORS = { "0123": "move", "01": "nwse-resize", 23: "nwse-resize", 12: "nesw-resize", "03": "nesw-resize" };

function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

const rectangle = ([x0, y0, x1, y1], kind) => svg("rect", { class: kind, x: x0, y: y0, width: x1 - x0, height: y1 - y0 });

export const contains = ([x0, y0, x1, y1], [x, y], margin = 0) =>
  x >= x0 - margin && x <= x1 + margin && y >= y0 - margin && y <= y1 + margin;

/** Shift some of a box's four edges, keeping it on the sensor and the right way round. */
export function shifted(xyxy, edges, [dx, dy], [width, height]) {
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
  if (edges.length === 4) [dx, dy] = [clamp(dx, -xyxy[0], width - xyxy[2]), clamp(dy, -xyxy[1], height - xyxy[3])];
  const [a, b, c, d] = xyxy.map((at, edge) =>
    Math.round(edge % 2 ? clamp(at + dy * edges.includes(edge), 0, height) : clamp(at + dx * edges.includes(edge), 0, width)),
  );
  return [Math.min(a, c), Math.min(b, d), Math.max(a, c), Math.max(b, d)];
}

/** `boxes` are { xyxy, kind, label, handles }. */
export function drawBoxes(overlay, boxes) {
  const half = overlay.viewBox.baseVal.width / 170;
  const shapes = ({ xyxy, kind, label, handles }) => {
    const corners = handles ? [0, 2].flatMap((i) => [1, 3].map((j) => [xyxy[i], xyxy[j]])) : [];
    return [
      ...(kind === "elsewhen" ? [] : [rectangle(xyxy, kind === "vehicle" ? "thin shadow" : "shadow")]),
      coloured(rectangle(xyxy, kind), label),
      ...corners.map(([x, y]) => rectangle([x - half, y - half, x + half, y + half], "handle")),
    ];
  };
  overlay.replaceChildren(...boxes.flatMap(shapes));
}

/** `editor` says which box is `movable()` and whether it is `enabled()`; it is told of each `drag`, `drop` and `click`. */
export function boxOverlay(size, editor) {
  const overlay = svg("svg", { viewBox: `0 0 ${size[0]} ${size[1]}` });
  let grab = null;

  function locate(event) {
    const toSensor = overlay.getScreenCTM().inverse();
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
