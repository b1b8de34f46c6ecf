// Moving through a recording. An instant goes on the screen only once its pictures and its boxes are both here.

import { $, toast } from "../shared/dom.js";
import { ask, Refused } from "../shared/server.js";
import { inTurn } from "../shared/turns.js";
import { changed, nearest, now, state } from "./state.js";

/** @import { Layer, Stretch } from "./types.js" */

/** Objects are fetched for this long each way, and again when the instant has come half way to an end. */
export const REACH_US = 20e6;
const PICTURES_AHEAD = 4;
const PICTURES_KEPT = 200;
const LONGEST_WAIT_US = 1e6; // playing skips a stretch that has no labelled instant

/** @type {Map<string, Promise<ImageBitmap | null>>} */
const pictures = new Map();
let wanted = 0;
let asked = 0;
let answered = 0;
let fetchingAhead = false;
let plays = 0;

/**
 * Open a recording, or the first, at the instant nearest to `t_us`.
 * @param {string | null} name @param {number} t_us @param {number | null} selected
 */
export async function open(name, t_us, selected = null) {
  pause();
  const recording = await ask("player/overview", { recording: name });
  if (!recording.instants.length) throw new Refused(`${recording.name} has no labelled instant.`);
  const layers = recording.has_frames ? ["frames", "events"] : ["events"];
  Object.assign(state, { recording, layers, drawing: recording.classes[0], stretch: null, pictures: {}, place: 0 });
  Object.assign(state, { selected, draft: null, joining: null, markedFrom: null });
  dispatchEvent(new Event("opened"));
  await show(nearest(recording.instants, t_us));
}

/**
 * Fetch the objects around an instant; with `ifChanged`, only if anything has been saved since the last time.
 * @param {number} t_us
 */
export async function fetchObjects(t_us, ifChanged = false) {
  const [{ recording }, number] = [state, ++asked];
  const known = ifChanged ? state.stretch?.version : null;
  const wishes = { doubtful: state.showsFaint, selected: state.selected };
  /** @type {Stretch | null} */
  const stretch = await ask("player/stretch", {
    recording: recording.name,
    t_us,
    reach_us: REACH_US,
    known,
    ...wishes,
  });
  if (!stretch || recording !== state.recording || number < answered) return;
  answered = number;
  if (stretch.run === recording.run) state.stretch = stretch;
  else {
    toast(`${recording.name} has been labelled again, so its objects have new numbers.`);
    await open(recording.name, t_us);
  }
  if (covers(now())) changed();
}

/** @param {number} t_us */
const covers = (t_us, margin_us = 0) =>
  state.stretch && state.stretch.first_us + margin_us <= t_us && t_us <= state.stretch.last_us - margin_us;

/** @param {Layer} layer @param {number} t_us */
function picture(layer, t_us) {
  const { name, run } = state.recording;
  const address = `../api/player/${layer}?${new URLSearchParams({ recording: name, t_us: `${t_us}`, run: `${run}` })}`;
  const found = pictures.get(address) ?? download(address);
  pictures.delete(address);
  pictures.set(address, found);
  for (const [oldest] of pictures) if (pictures.size > PICTURES_KEPT) pictures.delete(oldest);
  return found;
}

/** A picture that is missing, or cannot be had just now, is null. @param {string} address */
async function download(address) {
  const response = await fetch(address).catch(() => null);
  if (response?.status === 200) return createImageBitmap(await response.blob());
  if (response?.status !== 204) pictures.delete(address);
  return null;
}

/** Put the instant at this place on the screen, unless another is asked for meanwhile. @param {number} place */
export async function show(place) {
  const { recording, layers } = state;
  wanted = place = Math.max(0, Math.min(place, recording.instants.length - 1));
  const t_us = recording.instants[place];
  const [loaded] = await Promise.all([
    Promise.all(layers.map((layer) => picture(layer, t_us))),
    covers(t_us) || fetchObjects(t_us),
  ]);
  if (wanted !== place || recording !== state.recording || (state.draft && place !== state.place)) return;
  if (!covers(t_us)) return show(place);
  Object.assign(state, { place, pictures: Object.fromEntries(layers.map((layer, i) => [layer, loaded[i]])) });
  changed();
  for (const ahead_us of recording.instants.slice(place + 1, place + 1 + (state.playing ? PICTURES_AHEAD : 1))) {
    for (const layer of layers) picture(layer, ahead_us);
  }
  if (!fetchingAhead && !covers(t_us, REACH_US / 2)) {
    fetchingAhead = true;
    fetchObjects(t_us).finally(() => (fetchingAhead = false));
  }
}

/** A draft belongs to its instant, so it must be saved or discarded first. */
function mayMove() {
  if (state.draft) toast("Save the box with Enter, or discard it with Esc.");
  return !state.draft;
}

/** Go to the instant nearest to `t_us`. Of many quick calls, as in scrubbing, only the last is fetched. */
export const seek = (() => {
  /** @type {number | null} */
  let target = null;
  return (/** @type {number} */ t_us) => {
    if (!mayMove()) return;
    pause();
    if (target === null) {
      inTurn(() => {
        const place = nearest(state.recording.instants, target ?? 0);
        target = null;
        return show(place);
      });
    }
    target = t_us;
  };
})();

/** @param {number} count */
export function stepBy(count) {
  pause();
  if (mayMove()) inTurn(() => show(state.place + count));
}

export function pause() {
  if (!state.playing) return;
  state.playing = false;
  wanted = state.place;
  changed();
}

/** Every instant is shown. Where the server cannot keep up, playing slows down: a reviewer must miss none. */
export async function play() {
  if (!mayMove()) return;
  const [{ instants }, own] = [state.recording, ++plays];
  const goesOn = () => state.playing && own === plays;
  state.playing = true;
  await show(state.place === instants.length - 1 ? 0 : state.place);
  let due = performance.now();
  while (goesOn() && state.place < instants.length - 1) {
    const wait_us = Math.min(instants[state.place + 1] - now(), LONGEST_WAIT_US);
    const wait = wait_us / 1000 / Number($("#speed", HTMLSelectElement).value);
    due = Math.max(due + wait, performance.now() - wait);
    do await new Promise(requestAnimationFrame);
    while (performance.now() < due);
    if (goesOn()) await show(state.place + 1);
  }
  if (goesOn()) pause();
}
