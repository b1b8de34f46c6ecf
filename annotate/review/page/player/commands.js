// What each key and each button does. The help is made from the same table.

import { $, el } from "../shared/dom.js";
import { ifIdle, inTurn } from "../shared/turns.js";
import * as editing from "./editing.js";
import { fetchObjects, pause, play, seek, show, stepBy } from "./playing.js";
import { zoomBy } from "./stage.js";
import { changed, now, selectedObject, state } from "./state.js";

/** @typedef {(event: KeyboardEvent | MouseEvent) => unknown} Act */

/** A correction runs now or never: queued, it would fall on something that was not yet in view. @param {Act} act @returns {Act} */
const edit = (act) => (event) => ("repeat" in event && event.repeat) || ifIdle(() => act(event));

/** An arrow moves the draft if there is one. @param {number} right @param {number} down @returns {Act} */
const arrow = (right, down) => (event) => {
  if (state.draft) editing.nudge(right, down, event.shiftKey);
  else if (down) editing.selectNeighbour(down);
  else stepBy(right * (event.shiftKey ? 10 : 1));
};

/** @param {number} end */
const toEnd = (end) => () => seek((selectedObject()?.span_us ?? state.recording.instants).at(end) ?? 0);

function cycleView() {
  if (!state.recording.has_frames) return;
  state.layers =
    state.layers.length > 1 ? ["frames"] : state.layers[0] === "frames" ? ["events"] : ["frames", "events"];
  inTurn(() => show(state.place));
}

function toggleFaint() {
  state.showsFaint = !state.showsFaint;
  inTurn(() => fetchObjects(now()));
}

function markStart() {
  state.markedFrom = now();
  changed();
}

/** Each has its keys, what it does, and for the help the keys' names and a description. @type {Record<string, [string[], Act, string?, string?]>} */
const COMMANDS = {
  play: [[" "], () => (state.playing ? pause() : play()), "Space", "play or pause"],
  earlier: [["arrowleft"], arrow(-1, 0), "← →", "one instant; with Shift, ten"],
  later: [["arrowright"], arrow(1, 0)],
  up: [["arrowup"], arrow(0, -1), "↑ ↓", "select the next box of this instant"],
  down: [["arrowdown"], arrow(0, 1)],
  first: [["home"], toEnd(0), "Home End", "to the ends of the object, or of the recording"],
  last: [["end"], toEnd(-1)],
  back: [["pageup"], () => seek(now() - 10e6), "PgUp PgDn", "ten seconds"],
  on: [["pagedown"], () => seek(now() + 10e6)],
  next: [["n"], edit(editing.nextUnjudged), "N", "to the next object with no verdict"],
  zoomIn: [["+", "="], () => zoomBy(1.5), "+ − 0", "zoom in on the selected box, out, or all the way out"],
  zoomOut: [["-"], () => zoomBy(1 / 1.5)],
  zoomOff: [["0"], () => zoomBy(0)],
  cycleView: [["v"], cycleView, "V", "frames, events or both"],
  toggleFaint: [["d"], toggleFaint, "D", "show doubtful and rejected objects"],
  accept: [["a"], edit(editing.accept), "A", "accept the object, a doubtful one too"],
  classify: [
    [..."123456789"],
    edit((event) => "key" in event && editing.classify(state.recording.classes[Number(event.key) - 1])),
    "1 to 9",
    "accept it as this class",
  ],
  remove: [
    ["x", "delete"],
    edit(() => editing.onSelected("verdict", { reason: "not an object" })),
    "X",
    "delete it: it is not an object",
  ],
  unsure: [["u"], edit(() => editing.onSelected("verdict", { reason: "cannot tell" })), "U", "reject it: cannot tell"],
  box: [["b"], edit(editing.beginDraft), "B", "take up its box, or a new one; arrows move it, and with Shift size it"],
  confirm: [["enter"], edit(editing.confirm), "Enter", "save the box"],
  extend: [
    ["e"],
    edit(() => selectedObject() && editing.saveDraft(selectedObject())),
    "E",
    "save a new box as part of the selected object",
  ],
  cancel: [["escape"], edit(editing.cancel), "Esc", "discard the box, or select nothing"],
  beginHere: [
    ["["],
    edit(() => editing.onSelected("shorten", { first_us: now() })),
    "[ ]",
    "the object starts, or ends, here",
  ],
  endHere: [["]"], edit(() => editing.onSelected("shorten", { last_us: now() }))],
  split: [["s"], edit(() => editing.onSelected("split", { t_us: now() })), "S", "from here on it is another object"],
  join: [["j"], edit(editing.beginJoin), "J", "join it with another"],
  markStart: [["i"], markStart, "I", "begin a stretch here"],
  markComplete: [
    ["o"],
    edit((event) => editing.mark(!event.shiftKey)),
    "O",
    "mark it complete up to here; with Shift, as not complete",
  ],
  undo: [["z"], edit((event) => editing.step(event.shiftKey ? "redo" : "undo")), "Z Y", "undo, redo"],
  redo: [["y"], edit(() => editing.step("redo"))],
  help: [["?"], () => $("#help", HTMLDialogElement).showModal(), "?", "this help"],
};

for (const [, , keys, description] of Object.values(COMMANDS)) {
  if (keys) $("#keys").append(el("dt", {}, el("kbd", {}, keys)), el("dd", {}, description));
}

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  // On many keyboards the brackets need AltGr or Option, which must not count as a browser's shortcut.
  const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !"zy[]".includes(key);
  const isTaken =
    event.target instanceof HTMLSelectElement || (event.target !== document.body && [" ", "enter"].includes(key));
  const command = Object.values(COMMANDS).find(([keys]) => keys.includes(key));
  if (!command || isShortcut || isTaken || !state.stretch || document.querySelector("dialog[open]")) return;
  event.preventDefault();
  command[1](event);
});

addEventListener("click", (event) => {
  const pressed = event.target instanceof Element ? event.target.closest("button") : null;
  if (event.detail) pressed?.blur(); // or Space and Enter would press it again
  if (pressed?.dataset.do && state.stretch) COMMANDS[pressed.dataset.do][1](event);
});
