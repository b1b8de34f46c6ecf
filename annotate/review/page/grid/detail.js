// One sample in its scene: scrubbing in time, its object's other samples, and a box being moved or drawn.

/** @import { Drawn, Editor } from "./boxes.js" */
/** @import { Answer, Box, Crop, Receipt, SampleTile, Scene } from "./types.js" */

import { $, button, el, seconds, toast } from "../shared/dom.js";
import { canvases, loop, SLICES, setPaused, showSlice } from "../shared/pictures.js";
import { ask, Refused, save } from "../shared/server.js";
import { ifIdle, inTurn } from "../shared/turns.js";
import { boxOverlay, contains, drawBoxes, shifted } from "./boxes.js";
import * as deciding from "./deciding.js";
import * as grid from "./grid.js";
import { markOf } from "./marks.js";
import * as pages from "./pages.js";
import { blankFor, fillBlanks } from "./reconstructions.js";
import { labelChip, state } from "./state.js";
import { answerText, facts, labelControls, stateText, tileElement } from "./tile.js";

/** @typedef {{ xyxy: Box, label: string, isNew: boolean, crop?: Crop, refusal?: string }} Draft */

const dialog = $("#detail", HTMLDialogElement);
const instant = $("#instant", HTMLInputElement);
const slice = $("#slice", HTMLInputElement);

/** @type {SampleTile} */
let tile;
/** @type {SampleTile[]} */
let neighbours = [];
/** @type {Scene | null} An imported sample has none. */
let scene = null;
/** @type {Draft | null} The box in hand, not yet saved. It gets a `crop` or a `refusal` from the server. */
let draft = null;
let wantedUs = 0;
let changed = false;

const editable = () => !tile.imported && tile.state !== "blind";
const atSample = () => scene?.box_us === tile.box_us;
const ownBox = () => (atSample() && scene?.own) || tile.xyxy;
export const drafting = () => draft !== null;
export const shown = () => tile;

export async function open() {
  const id = grid.focused()?.id;
  if (!id) return;
  changed = false;
  await select(id);
  dialog.showModal();
  dialog.focus();
}

/** @param {string} id */
async function select(id) {
  const { view } = state.query;
  /** @type {{ tiles: SampleTile[], place: number }} */
  const { tiles, place } = await ask("neighbours", { view, id });
  const found = tiles[place];
  scene = found.imported ? null : await ask("scene", { view, id, box_us: found.box_us });
  [neighbours, tile, wantedUs, draft] = [tiles, found, found.box_us, null];
  showSample();
  showScene();
}

/** Show a sample after a save, or go back to the grid if the save has taken it away. @param {string} id */
async function reselect(id) {
  [changed, draft] = [true, null];
  await select(id).catch((error) => (error instanceof Refused ? close() : Promise.reject(error)));
}

export async function close() {
  if (draft) return setDraft(null);
  dialog.close();
  if (changed) await pages.refresh();
}

dialog.oncancel = (event) => event.preventDefault();

/** @param {number} step */
export function neighbour(step) {
  const other = neighbours[neighbours.indexOf(tile) + step];
  return other && select(other.id);
}

/** Go through the page's tiles without leaving the detail. @param {number} step */
export function leaf(step) {
  grid.move(step, 0);
  return select(grid.focused()?.id ?? tile.id);
}

/** However fast the slider moves, only its latest position is fetched. */
export function scrubTo(us = tile.box_us) {
  if (!scene) return;
  const [first, last] = scene.instants;
  wantedUs = us === tile.box_us || (us >= first && us <= last) ? us : wantedUs;
  inTurn(async () => {
    if (!scene || scene.box_us === wantedUs) return;
    scene = await ask("scene", { view: state.query.view, id: tile.id, box_us: wantedUs });
    draft = null;
    showScene();
  });
}

/** @param {number} step */
export function stepSlice(step) {
  setPaused(true);
  showSlice(loop.slice + step);
}

/** @param {number} frames */
export const scrub = (frames) => (scene ? scrubTo(wantedUs + frames * scene.instants[2]) : stepSlice(frames));

/** Give the box in hand a class; or, with none in hand, save a verdict at once. @param {Answer} answer */
export async function choose(answer) {
  if (draft) return answer.label !== null && setDraft({ ...draft, label: answer.label });
  if (tile.state === "blind") {
    dialog.close();
    return grid.mark(answer);
  }
  try {
    await deciding.submit([[tile, answer]]);
  } finally {
    await reselect(tile.id);
  }
}

export async function confirm() {
  if (draft && !draft.isNew && String(draft.xyxy) === String(ownBox())) {
    const { label } = draft;
    draft = null;
    return choose({ label });
  }
  if (!draft) {
    const answer = grid.answerOf(tile);
    return answer ? choose(answer) : tile.needs === "answer" && toast("This sample needs an answer: a digit, or X.");
  }
  /** @type {Receipt} */
  const receipt = await save("box", boxRequest(draft));
  await reselect(receipt.cropped[0] ?? tile.id);
}

/** A step that reaches beyond this sample is shown in the grid. @param {"undo" | "redo"} kind */
export async function step(kind) {
  const { verdicts, view } = await deciding.step(kind);
  draft = null;
  if (view && verdicts.some(({ id }) => id !== tile.id)) return dialog.close();
  await reselect(tile.id);
}

/** @param {Draft} box */
const boxRequest = ({ xyxy, label, isNew }) => ({
  id: tile.id,
  stamp: tile.stamp,
  xyxy,
  label,
  box_us: scene?.box_us,
  is_new: isNew,
});

/** @param {Box} xyxy @param {boolean} isNew @returns {Draft} */
function drafted(xyxy, isNew) {
  const label = isNew ? state.status.labels.find((each) => each !== "background") : tile.label;
  return { xyxy, isNew, label: label ?? "" };
}

export async function editBox() {
  if (!editable()) return;
  if (!atSample()) await select(tile.id);
  setDraft(drafted(ownBox(), false));
}

export function newBox() {
  if (!editable() || !scene) return;
  const [x, y] = scene.size.map((side) => Math.round(side / 2));
  setDraft(drafted([x - 30, y - 20, x + 30, y + 20], true));
}

/** @param {number[]} by @param {boolean} resize */
export const nudge = (by, resize) =>
  draft && scene && setDraft({ ...draft, xyxy: shifted(draft.xyxy, resize ? [2, 3] : [0, 1, 2, 3], by, scene.size) });

/** @param {Draft | null} next */
async function setDraft(next) {
  /** @type {Draft | null} */
  const mine = next && { xyxy: next.xyxy, label: next.label, isNew: next.isNew };
  draft = mine;
  showBoxes();
  if (!mine) return showPanel();
  try {
    mine.crop = await ask("crop", boxRequest(mine));
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    mine.refusal = error.message;
  }
  if (draft !== mine) return;
  showBoxes();
  showPanel();
}

// A background is there to be searched for what was missed, so a drag within it draws. B takes hold of it instead.
const hasHandles = () => atSample() && !draft && editable() && tile.label !== "background";

/** @type {Editor} */
const editor = {
  enabled: editable,
  movable: () => draft?.xyxy ?? (hasHandles() ? ownBox() : null),
  drag(xyxy, isNew) {
    draft = draft && !isNew ? { xyxy, label: draft.label, isNew: draft.isNew } : drafted(xyxy, isNew);
    showBoxes();
  },
  drop: () => draft && setDraft(draft),
  click(point) {
    const other = scene?.samples.find((each) => each.id !== tile.id && contains(each.xyxy, point));
    if (other && !draft) inTurn(() => select(other.id));
  },
};

/** Neighbouring files differ only in their numbers, which a cut-off name would lose. @param {string} path */
const fileNumber = (path) => path.match(/(\d+)[^\d/]*$/)?.[1] ?? path.slice(path.lastIndexOf("/") + 1);

function showSample() {
  $("#detail-title").replaceChildren(tile.label === null ? "Blind audit" : labelChip(tile.label));
  $("#detail-facts").textContent = facts(tile);
  $("[data-do=previous]", HTMLButtonElement).disabled = grid.focused() === grid.tiles[0];
  $("[data-do=next]", HTMLButtonElement).disabled = grid.focused() === grid.tiles.at(-1);
  $("#detail [data-do=player]").hidden = !editable();
  const elements = neighbours.map((each) => {
    const element = tileElement(
      { ...each, flags: [], reconstructible: false },
      editable() ? seconds(each.box_us) : fileNumber(each.path ?? ""),
    );
    return Object.assign(element, {
      ariaSelected: String(each === tile),
      onclick: () => inTurn(() => select(each.id)),
    });
  });
  $("#neighbours").replaceChildren(...elements);
}

function showScene() {
  const grayTitle = tile.reconstructible ? "Reconstructed from the events" : "Gray frame";
  const blank = tile.reconstructible ? [blankFor(tile)] : [];
  const figures = [...blank, ...canvases(scene ?? tile)].map((canvas) => {
    const caption = el("figcaption", {}, canvas.className === "clip" ? "Events" : grayTitle);
    return el("figure", {}, canvas, scene && boxOverlay(scene.size, editor), caption);
  });
  $("#scene").replaceChildren(...figures);
  fillBlanks([tile, ...grid.tiles]);
  $("#scrubber").hidden = !scene;
  if (scene) {
    const [min, max, step] = scene.instants;
    Object.assign(instant, { min, max, step, value: wantedUs });
    $("#clock").textContent = seconds(scene.box_us);
    $("[data-do=home]", HTMLButtonElement).disabled = atSample();
    showBoxes();
  }
  showPanel();
  showLoop();
}

function showBoxes() {
  if (!scene) return;
  // Doubtful objects are legion, and matter only to a background, which must avoid them.
  const objects = scene.objects.filter(({ sure }) => sure || draft?.label === "background");
  const others = scene.samples.filter((each) => each.id !== tile.id && each.state !== "rejected");
  /** @type {Drawn[]} */
  const boxes = [
    ...objects.map(({ xyxy }) => ({ xyxy, kind: "object" })),
    ...others.map(({ xyxy, label }) => ({ xyxy, label, kind: "other" })),
    { xyxy: ownBox(), kind: atSample() && (!draft || draft.isNew) ? "own" : "elsewhen", handles: hasHandles() },
  ];
  const cropBox = draft ? draft.crop?.xyxy : tile.xyxy;
  if (cropBox && String(cropBox) !== String(draft?.xyxy ?? ownBox())) boxes.push({ xyxy: cropBox, kind: "fitted" });
  if (draft) boxes.push({ xyxy: draft.xyxy, kind: "draft", handles: true });
  for (const overlay of dialog.querySelectorAll("svg")) drawBoxes(overlay, boxes);
}

function showPanel() {
  $("#neighbours").hidden = drafting();
  $("#crop").hidden = !draft;
  $("#crop").replaceChildren(...(draft?.crop?.pictures ? canvases(draft.crop.pictures) : []));
  const mark = markOf(tile);
  const standing = mark ? `Marked “${answerText(mark)}”, not yet saved.` : stateText(tile) || "Not yet decided.";
  const flags = tile.flags.length ? `\nFlagged: ${tile.flags.join(", ")}.` : "";
  $("#crop-note").textContent = draft ? (draft.refusal ?? draft.crop?.note ?? "") : standing + flags;
  $("#crop-note").classList.toggle("refused", Boolean(draft?.refusal));

  const pressed = draft ? draft.label : ["accepted", "rejected"].includes(tile.state) ? tile.standing : undefined;
  /** @param {string | null} label */
  const pick = (label) => ifIdle(() => choose({ label }));
  const reject = button("Reject", () => pick(null), { title: "Key X", ariaPressed: String(pressed === null) });
  $("#choices").replaceChildren(...labelControls(pick, { pressed }), draft ? "" : reject);
  $("#box-tools").hidden = !editable() || drafting();
  $("#box-advice").hidden = !editable();
  $("#box-advice").textContent =
    `${tile.label === "background" ? "Drag" : "Drag the box or its edges, or drag"} over anything that was missed. Dotted: objects.`;
  $("#draft-tools").hidden = !draft;
  $("[data-do=confirm]", HTMLButtonElement).disabled = Boolean(draft?.refusal);
}

function showLoop() {
  $("#play").textContent = loop.paused ? "Play" : "Pause";
  slice.valueAsNumber = loop.slice;
  $("#slice-clock").textContent = `${Math.round(((loop.slice + 1) * tile.clip.span_us) / SLICES / 1000)} ms`;
}

addEventListener("slice", () => dialog.open && showLoop());
slice.oninput = () => stepSlice(slice.valueAsNumber - loop.slice);
instant.oninput = () => scrubTo(instant.valueAsNumber);
