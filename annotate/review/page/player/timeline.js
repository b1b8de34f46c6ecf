// The objects around this instant, a bar each, and below them the whole recording.

import { $ } from "../shared/dom.js";
import { cleared, colour, LOOKS, onDrag } from "./canvas.js";
import { REACH_US, seek } from "./playing.js";
import { changed, clock, isFaint, lookOf, now, select, state, visibleObjects } from "./state.js";

/** @import { SceneObject } from "./types.js" */

const RULER = 20;
const TALLEST_LANE = 18;
const HALF_FRAME_US = 50e3;
const SHORTEST_SPAN_US = 2e6;
const COMPLETE = "#56b4e930";

const near = $("#timeline", HTMLCanvasElement);
const whole = $("#whole", HTMLCanvasElement);
const view = { start_us: 0, span_us: REACH_US / 2 };
/** @type {{ object: SceneObject, lane: number }[]} */
let bars = [];
let laneHeight = TALLEST_LANE;

const ends = () => [
  state.recording.instants[0] - HALF_FRAME_US,
  (state.recording.instants.at(-1) ?? 0) + HALF_FRAME_US,
];

/** The view holds still until the instant leaves it: bars that keep sliding are hard to read and to hit. */
function follow() {
  const [first_us, last_us] = ends();
  const span_us = Math.min(view.span_us, last_us - first_us);
  if (now() < view.start_us || now() > view.start_us + span_us)
    view.start_us = now() - span_us * (state.playing ? 0.05 : 0.5);
  view.start_us = Math.max(first_us, Math.min(view.start_us, last_us - span_us));
  return span_us;
}

/** Each object takes the first lane that is free, the sure ones first. @param {number} span_us */
function arrange(span_us) {
  const objects = visibleObjects()
    .filter(({ span_us: [first, last] }) => last >= view.start_us && first <= view.start_us + span_us)
    .sort((a, b) => Number(a.doubtful) - Number(b.doubtful) || a.span_us[0] - b.span_us[0]);
  /** @type {number[][][]} */
  const lanes = [];
  bars = objects.map((object) => {
    const [first, last] = object.span_us;
    const free = lanes.findIndex((taken) => taken.every(([from, to]) => last < from || first > to));
    const lane = free < 0 ? lanes.push([]) - 1 : free;
    lanes[lane].push(object.span_us);
    return { object, lane };
  });
  laneHeight = Math.min(TALLEST_LANE, (near.clientHeight - RULER - 2) / lanes.length);
}

export function drawTimeline() {
  const [span_us, [first_us, last_us]] = [follow(), ends()];
  arrange(span_us);
  const context = cleared(near);
  /** @param {number} t_us */
  const x = (t_us) => ((t_us - view.start_us) / span_us) * near.clientWidth;
  drawMarks(context, x, COMPLETE);
  const tick_us = span_us > 4e6 ? 1e6 : 5e5;
  for (let t_us = Math.ceil(view.start_us / tick_us) * tick_us; t_us < view.start_us + span_us; t_us += tick_us) {
    Object.assign(context, { fillStyle: colour("line") }).fillRect(x(t_us), 0, 1, near.clientHeight);
    Object.assign(context, { fillStyle: colour("muted") }).fillText(clock(t_us), x(t_us) + 4, RULER / 2);
  }
  for (const { object, lane } of bars) drawBar(context, x, object, RULER + lane * laneHeight);
  Object.assign(context, { fillStyle: colour("text") }).fillRect(x(now()) - 1, 0, 2, near.clientHeight);

  const strip = cleared(whole);
  /** @param {number} t_us */
  const along = (t_us) => ((t_us - first_us) / (last_us - first_us)) * whole.clientWidth;
  drawMarks(strip, along, colour("accent"));
  Object.assign(strip, { fillStyle: colour("text") }).fillRect(along(now()) - 1, 0, 2, whole.clientHeight);
}

/**
 * The complete stretches, and the one that is being marked.
 * @param {CanvasRenderingContext2D} context @param {(t_us: number) => number} x @param {string} paint
 */
function drawMarks(context, x, paint) {
  /** @param {number} from @param {number} to */
  const fill = (from, to) => context.fillRect(x(from), 0, Math.max(x(to) - x(from), 1), context.canvas.clientHeight);
  context.fillStyle = paint;
  for (const [start_us, end_us] of state.stretch?.complete_us ?? [])
    fill(start_us - HALF_FRAME_US, end_us - HALF_FRAME_US);
  context.fillStyle = `${colour("flag")}30`;
  if (state.markedFrom !== null) fill(Math.min(state.markedFrom, now()), Math.max(state.markedFrom, now()));
}

/** @param {CanvasRenderingContext2D} context @param {(t_us: number) => number} x @param {SceneObject} object @param {number} top */
function drawBar(context, x, object, top) {
  const [look, selected] = [LOOKS[lookOf(object)], object.number === state.selected];
  const [left, right] = [x(object.span_us[0] - HALF_FRAME_US), x(object.span_us[1] + HALF_FRAME_US)];
  const [height, half] = [Math.max(laneHeight - 2, 1), x(HALF_FRAME_US) - x(0)];
  context.fillStyle = look.colour;
  context.globalAlpha = 0.25;
  context.fillRect(left, top, right - left - 1, height);
  context.globalAlpha = selected ? 1 : 0.75;
  // Solid where the object has sure boxes, so that a gap in it shows.
  let from = left;
  object.t_us.forEach((t_us, row) => {
    if (!object.sure[row] || isFaint(object)) return;
    if (!object.sure[row - 1]) from = x(t_us) - half;
    if (!object.sure[row + 1]) context.fillRect(from, top, x(t_us) + half - from - 1, height);
  });
  context.globalAlpha = 1;
  context.fillStyle = isFaint(object) ? look.colour : colour("page");
  const text = `${look.sign}${object.name} ${object.number}`;
  const fits = height >= 11 && context.measureText(text).width + 8 < right - Math.max(left, 0);
  if (fits) context.fillText(text, Math.max(left, 0) + 4, top + height / 2 + 1);
  context.fillStyle = colour("text");
  for (const t_us of object.t_us.filter((_, row) => object.key[row]))
    context.fillText("◆", x(t_us) - 5, top + height / 2);
  if (selected)
    Object.assign(context, { strokeStyle: colour("text"), lineWidth: 1.5 }).strokeRect(
      left,
      top,
      right - left - 1,
      height,
    );
}

/** @param {MouseEvent} event */
const shareOf = ({ offsetX }) => Math.max(0, Math.min(offsetX / near.clientWidth, 1));

onDrag(near, (press) => {
  const [start_us, span_us] = [view.start_us, follow()];
  /** @param {MouseEvent} event */
  const timeAt = (event) => start_us + shareOf(event) * span_us;
  const lane = Math.floor((press.offsetY - RULER) / laneHeight);
  const hit = bars.find(
    ({
      object: {
        span_us: [first, last],
      },
      lane: own,
    }) => {
      return own === lane && first - HALF_FRAME_US <= timeAt(press) && timeAt(press) <= last + HALF_FRAME_US;
    },
  );
  if (hit && !state.draft) select(hit.object.number);
  seek(timeAt(press));
  return { move: (event) => seek(timeAt(event)) };
});

onDrag(whole, (press) => {
  const [first_us, last_us] = ends();
  /** @param {MouseEvent} event */
  const move = (event) => seek(first_us + shareOf(event) * (last_us - first_us));
  move(press);
  return { move };
});

near.onwheel = (event) => {
  event.preventDefault();
  const before_us = follow();
  view.span_us = Math.max(SHORTEST_SPAN_US, Math.min(before_us * (event.deltaY < 0 ? 0.8 : 1.25), REACH_US / 2));
  view.start_us = now() - ((now() - view.start_us) * view.span_us) / before_us;
  changed();
};
