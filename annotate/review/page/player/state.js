// What the player shows. Objects are only ever as the server last sent them; the one thing unsaved is the draft.

/** @import { Box, Draft, Layer, Overview, SceneObject, Stretch } from "./types.js" */

export const state = {
  recording: /** @type {Overview} */ ({}),
  stretch: /** @type {Stretch | null} */ (null),
  /** The place in `recording.instants` of the pictures on the screen. */
  place: 0,
  pictures: /** @type {Partial<Record<Layer, ImageBitmap | null>>} */ ({}),
  layers: /** @type {Layer[]} */ ([]),
  playing: false,
  selected: /** @type {number | null} */ (null),
  draft: /** @type {Draft | null} */ (null),
  /** The class that a drawn object gets. */
  drawing: "",
  joining: /** @type {SceneObject | null} */ (null),
  markedFrom: /** @type {number | null} */ (null),
  showsFaint: false,
};

export const changed = () => dispatchEvent(new Event("changed"));

export const now = () => state.recording.instants[state.place];

export const selectedObject = () => state.stretch?.objects.find((each) => each.number === state.selected) ?? null;

/** @param {number | null} number */
export function select(number) {
  state.selected = number;
  changed();
}

/**
 * The place of the sorted value that is nearest to `wanted`.
 * @param {number[]} values @param {number} wanted
 */
export function nearest(values, wanted) {
  let [low, high] = [0, values.length - 1];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (wanted > (values[middle] + values[middle + 1]) / 2) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {SceneObject} object */
export const lookOf = (object) => (object.state !== "rejected" && object.doubtful ? "doubtful" : object.state);

/** @param {SceneObject} object */
export const isFaint = (object) => object.doubtful || object.state === "rejected";

export const visibleObjects = () =>
  (state.stretch?.objects ?? []).filter((each) => state.showsFaint || !isFaint(each) || each.number === state.selected);

/**
 * The boxes of this instant, from left to right. Where a sure object has faded, it shows only while it is selected.
 * @returns {{ object: SceneObject, xyxy: Box, sure: boolean, key: boolean }[]}
 */
export function boxesNow() {
  const boxes = visibleObjects().flatMap((object) => {
    const row = nearest(object.t_us, now());
    const shows =
      object.t_us[row] === now() && (object.sure[row] || object.doubtful || object.number === state.selected);
    return shows ? [{ object, xyxy: object.xyxy[row], sure: object.sure[row], key: object.key[row] }] : [];
  });
  return boxes.sort((a, b) => a.xyxy[0] - b.xyxy[0]);
}

/** @param {number} us */
export function clock(us) {
  const tenths = Math.round(us / 1e5);
  const seconds = ((tenths % 600) / 10).toFixed(1);
  return tenths < 600 ? `${seconds} s` : `${Math.floor(tenths / 600)}:${seconds.padStart(4, "0")}`;
}
