// The corrections. Each is saved at once, and what it made of the objects is then fetched from the server.

import { toast } from "../shared/dom.js";
import { ask, save } from "../shared/server.js";
import { fetchObjects, open, pause, show } from "./playing.js";
import { activeBox, setDraft } from "./stage.js";
import { boxesNow, changed, nearest, now, select, selectedObject, state } from "./state.js";

/** @import { SceneObject } from "./types.js" */

/**
 * The objects are fetched after a refusal too, since it may mean that someone else has changed them.
 * @param {string} path @param {Record<string, unknown>} fields @param {Partial<typeof state>} done
 */
async function commit(path, fields, done = {}) {
  pause();
  try {
    const { numbers } = await save(`player/${path}`, { recording: state.recording.name, ...fields });
    const keeps = path === "mark" || numbers.includes(state.selected);
    Object.assign(state, done, keeps ? {} : { selected: numbers[0] ?? null });
  } finally {
    await fetchObjects(now());
  }
}

/** @param {SceneObject} object */
const named = ({ number, stamp }) => ({ number, stamp });

/** @param {string} path @param {Record<string, unknown>} fields */
export function onSelected(path, fields = {}) {
  const object = selectedObject();
  if (state.draft || state.joining) return toast("Finish with Enter, or cancel with Esc, first.");
  return object ? commit(path, { ...named(object), ...fields }) : toast("Select an object first.");
}

/** Accept the selected object as the class that it is shown with, which its samples may have given it. */
export const accept = () => onSelected("verdict", { name: selectedObject()?.name });

/** Give the draft, or else the selected object, this class. @param {string | undefined} name */
export function classify(name) {
  if (!name) return;
  if (!state.draft || state.draft.of) return onSelected("verdict", { name });
  state.drawing = name;
  changed();
}

export function confirm() {
  const [{ draft, joining }, other] = [state, selectedObject()];
  if (draft) return saveDraft(draft.of);
  if (!joining || !other) return;
  return commit("join", { ...named(joining), other: other.number, other_stamp: other.stamp }, { joining: null });
}

/** Save the draft as a key frame of an object, or as a new one. @param {SceneObject | null} object */
export function saveDraft(object) {
  if (!state.draft) return;
  const box = { t_us: now(), xyxy: state.draft.xyxy };
  if (object) return commit("correct", { ...named(object), ...box }, { draft: null });
  return commit("draw", { name: state.drawing, ...box }, { draft: null });
}

/** Take up the selected box, or a new one in the middle, for the arrow keys to move. */
export function beginDraft() {
  const [box, [width, height]] = [activeBox(), state.recording.size];
  pause();
  if (!state.joining) setDraft(box ?? [0.4 * width, 0.43 * height, 0.6 * width, 0.57 * height], !box);
}

/** @param {number} right @param {number} down @param {boolean} resizes */
export function nudge(right, down, resizes) {
  const moves = resizes ? [0, 0, right, down] : [right, down, right, down];
  if (state.draft)
    setDraft(
      state.draft.xyxy.map((at, edge) => at + moves[edge]),
      false,
    );
}

export function beginJoin() {
  if (!state.draft) state.joining = selectedObject();
  if (!state.joining) toast("Select an object first.");
  changed();
}

/** Drop the last thing that was begun. */
export function cancel() {
  const begun = /** @type {const} */ (["draft", "joining", "markedFrom", "selected"]).find(
    (key) => state[key] !== null,
  );
  if (begun) state[begun] = null;
  changed();
}

/** Mark the stretch from `markedFrom` to this instant, both included. @param {boolean} complete */
export function mark(complete) {
  if (state.markedFrom === null) return toast("Press I at the stretch's first instant, play it through, then press O.");
  const [start_us, last_us] = [state.markedFrom, now()].sort((a, b) => a - b);
  const { instants } = state.recording;
  const end_us = instants[nearest(instants, last_us) + 1] ?? last_us + 1;
  return commit("mark", { start_us, end_us, complete }, { markedFrom: null });
}

/** Undo or redo, and go to where it happened. @param {"undo" | "redo"} kind */
export async function step(kind) {
  const action = state.stretch?.[kind];
  if (state.draft) return cancel();
  if (!action) return toast(`There is nothing to ${kind}.`);
  if (!action.place) return toast(`The step to ${kind} is on samples (${action.summary}). Take it in the review.`);
  const [name, first_us, last_us] = action.place;
  if (name !== state.recording.name) await open(name, first_us);
  else if (now() < first_us || now() > last_us) await show(nearest(state.recording.instants, first_us));
  await commit(kind, { action: action.id }, { joining: null });
}

/** @param {number} count */
export function selectNeighbour(count) {
  const numbers = boxesNow().map((each) => each.object.number);
  const place = numbers.indexOf(state.selected ?? -1);
  select(numbers.at((place < 0 ? Math.min(count, 0) : place + count) % numbers.length) ?? state.selected);
}

export async function nextUnjudged() {
  if (state.draft) return toast("Save the box with Enter, or discard it with Esc.");
  pause();
  const next = await ask("player/next", { recording: state.recording.name, t_us: now(), after: state.selected });
  if (next.number === undefined) return toast("Every sure object of this recording has a verdict.");
  await show(nearest(state.recording.instants, next.t_us));
  select(next.number);
}
