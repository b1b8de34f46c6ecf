// The frame and the events with their boxes, and what the pointer does on them. Both share one zoom.

import { $ } from "../shared/dom.js";
import { busy } from "../shared/turns.js";
import { cleared, colour, LOOKS, onDrag } from "./canvas.js";
import { pause } from "./playing.js";
import { boxesNow, changed, isFaint, lookOf, select, state } from "./state.js";

/** @import { Box, Layer } from "./types.js" */

const GRIP = 7;
const LEAST_DRAG = 4;
const MOST_ZOOM = 16;
const CURSORS = ["nwse", "ns", "nesw", "ew", "", "ew", "nesw", "ns", "nwse"];

const canvases = { frames: $("#frames", HTMLCanvasElement), events: $("#events", HTMLCanvasElement) };
const view = { zoom: 1, centre: [0, 0] };

/** How the sensor's pixels map to a canvas's. @param {HTMLCanvasElement} canvas */
function placement(canvas) {
  const [{ size }, sides] = [state.recording, [canvas.clientWidth, canvas.clientHeight]];
  const scale = view.zoom * Math.min(sides[0] / size[0], sides[1] / size[1]);
  const reach = sides.map((side, axis) => Math.min(side / scale, size[axis]) / 2);
  view.centre = view.centre.map((at, axis) => Math.max(reach[axis], Math.min(at, size[axis] - reach[axis])));
  const origin = sides.map((side, axis) => side / 2 - view.centre[axis] * scale);
  return {
    scale,
    /** @param {Box} xyxy @returns {[number, number, number, number]} */
    rectangle: ([x0, y0, x1, y1]) => [
      origin[0] + x0 * scale,
      origin[1] + y0 * scale,
      (x1 - x0) * scale,
      (y1 - y0) * scale,
    ],
    /** @param {MouseEvent} event */
    point: ({ offsetX, offsetY }) => [(offsetX - origin[0]) / scale, (offsetY - origin[1]) / scale],
  };
}

/** Zoom about a point of the sensor: by default, towards the selected box. @param {number} factor @param {number[]} [point] */
export function zoomBy(factor, point) {
  const [zoom, box] = [Math.max(1, Math.min(view.zoom * factor, MOST_ZOOM)), activeBox()];
  if (point) view.centre = view.centre.map((at, axis) => point[axis] + ((at - point[axis]) * view.zoom) / zoom);
  else if (box) view.centre = [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];
  view.zoom = zoom;
  changed();
}

export function drawStage() {
  for (const [layer, canvas] of Object.entries(canvases)) canvas.hidden = !state.layers.some((each) => each === layer);
  const boxes = boxesNow().sort((a, b) => rank(a.object) - rank(b.object));
  for (const layer of state.layers) {
    const [context, { rectangle, scale }] = [cleared(canvases[layer]), placement(canvases[layer])];
    const [picture, whole] = [state.pictures[layer], rectangle([0, 0, ...state.recording.size])];
    context.imageSmoothingEnabled = layer === "frames" || scale < 2;
    context.fillStyle = colour("muted");
    if (picture) context.drawImage(picture, ...whole);
    else context.fillText(`No ${layer === "frames" ? "frame" : "events"} to show here`, 20, 20);
    for (const { object, xyxy, sure, key } of boxes) {
      const [look, selected] = [LOOKS[lookOf(object)], object.number === state.selected];
      const faint = isFaint(object) || !sure;
      context.globalAlpha = selected ? (state.draft?.of ? 0.4 : 1) : faint ? 0.6 : 0.9;
      outline(context, rectangle(xyxy), look.colour, selected ? 2.5 : 1.5, faint);
      const named = selected || object.name !== state.recording.classes[0];
      const caption = `${key ? "◆ " : ""}${look.sign}${named ? `${object.name} ` : ""}${object.number}`;
      if (selected || (!faint && layer === state.layers[0])) tag(context, rectangle(xyxy), caption, look.colour);
    }
    context.globalAlpha = 1;
    if (state.draft) outline(context, rectangle(state.draft.xyxy), colour("text"), 2, true);
    const active = state.playing ? null : activeBox();
    if (active) grips(context, rectangle(active));
  }
}

/** What matters most is drawn last. @param {import("./types.js").SceneObject} object */
const rank = (object) => (object.number === state.selected ? 2 : isFaint(object) ? 0 : 1);

/** @typedef {[number, number, number, number]} Rectangle */

/** @param {CanvasRenderingContext2D} context @param {Rectangle} place @param {string} paint @param {number} width @param {boolean} dashed */
function outline(context, place, paint, width, dashed) {
  context.setLineDash(dashed ? [5, 3] : []);
  Object.assign(context, { strokeStyle: "#000a", lineWidth: width + 2 }).strokeRect(...place);
  Object.assign(context, { strokeStyle: paint, lineWidth: width }).strokeRect(...place);
}

/** @param {CanvasRenderingContext2D} context @param {Rectangle} place @param {string} text @param {string} paint */
function tag(context, [x, y], text, paint) {
  const [left, top] = [Math.max(x - 1, 0), Math.max(y - 16, 0)];
  Object.assign(context, { fillStyle: paint }).fillRect(left, top, context.measureText(text).width + 6, 15);
  Object.assign(context, { fillStyle: colour("page") }).fillText(text, left + 3, top + 8);
}

/** @param {CanvasRenderingContext2D} context @param {Rectangle} place */
function grips(context, [x, y, width, height]) {
  context.fillStyle = colour("text");
  for (const left of [x, x + width]) for (const top of [y, y + height]) context.fillRect(left - 3, top - 3, 6, 6);
}

/** The box that a drag would change: the draft, or the selected object's. */
export const activeBox = () =>
  state.draft?.xyxy ?? boxesNow().find((each) => each.object.number === state.selected)?.xyxy;

/**
 * For each axis, whether a point is at the active box's first edge (-1), at its second (1) or between them (0).
 * @param {number[]} point @param {number} scale
 */
function gripAt(point, scale) {
  const [box, reach] = [activeBox(), GRIP / scale];
  if (!box || point.some((at, axis) => at < box[axis] - reach || at > box[axis + 2] + reach)) return null;
  return point.map((at, axis) => {
    const inner = Math.min(reach, (box[axis + 2] - box[axis]) / 3);
    return at < box[axis] + inner ? -1 : at > box[axis + 2] - inner ? 1 : 0;
  });
}

/** Make a box the draft: within the sensor, with its edges in order. @param {Box} xyxy @param {boolean} isNew */
export function setDraft(xyxy, isNew) {
  const [x0, y0, x1, y1] = xyxy.map((at, edge) => Math.max(0, Math.min(at, state.recording.size[edge % 2])));
  const selected = boxesNow().find((each) => each.object.number === state.selected)?.object ?? null;
  const of = isNew ? null : state.draft ? state.draft.of : selected;
  state.draft = { xyxy: [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)], of };
  changed();
}

/** The smallest box under a point, or the next larger if that one is selected. @param {number[]} point */
function selectAt(point) {
  /** @param {{ xyxy: Box }} box */
  const area = ({ xyxy }) => (xyxy[2] - xyxy[0]) * (xyxy[3] - xyxy[1]);
  const under = boxesNow()
    .filter(({ xyxy }) => point.every((at, axis) => xyxy[axis] <= at && at <= xyxy[axis + 2]))
    .sort((a, b) => Number(isFaint(a.object)) - Number(isFaint(b.object)) || area(a) - area(b))
    .map((each) => each.object.number);
  select(under[(under.indexOf(state.selected ?? -1) + 1) % under.length] ?? null);
}

for (const canvas of Object.values(canvases)) {
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onwheel = (event) => {
    event.preventDefault();
    zoomBy(event.deltaY < 0 ? 1.25 : 0.8, placement(canvas).point(event));
  };
  canvas.onpointermove = (event) => {
    if (event.buttons || !state.stretch) return;
    const { point, scale } = placement(canvas);
    const grip = gripAt(point(event), scale);
    const way = grip && CURSORS[3 * grip[1] + grip[0] + 4];
    canvas.style.cursor = way ? `${way}-resize` : grip ? "move" : "";
  };
  onDrag(canvas, (press) => {
    if (busy() || !state.stretch) return {};
    const { point, scale } = placement(canvas);
    const [start, box, centre] = [point(press), activeBox(), view.centre];
    const grip = gripAt(start, scale);
    let dragged = false;
    if (!press.button) pause();
    return {
      move(event) {
        const shift = point(event).map((at, axis) => at - start[axis]);
        dragged ||= Math.hypot(...shift) * scale >= LEAST_DRAG;
        if (press.button) {
          view.centre = centre.map((at, axis) => at - shift[axis]);
          changed();
        } else if (dragged && !state.joining) {
          /** @param {number} edge */
          const follows = (edge) => !grip?.some(Boolean) || grip[edge % 2] === (edge < 2 ? -1 : 1);
          if (box && grip)
            setDraft(
              box.map((at, edge) => at + (follows(edge) ? shift[edge % 2] : 0)),
              false,
            );
          else setDraft([...start, ...point(event)], true);
        }
      },
      end: () => press.button || dragged || state.draft || selectAt(start),
    };
  });
}
