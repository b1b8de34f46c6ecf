// One sample in its scene: scrubbing in time, the track's neighbours, and a box being moved or drawn.

import { ask, save } from "./api.js";
import { boxOverlay, contains, drawBoxes, shifted } from "./boxes.js";
import { $, button, count, el, seconds } from "./shared/dom.js";
import * as grid from "./grid.js";
import { canvases, loop, setPaused, showSlice, SLICES } from "./shared/pictures.js";
import { ifIdle, inTurn, labelChip, Refused, state } from "./state.js";
import { facts, labelControls, standing, stateText, tileElement, verdictOn } from "./tile.js";
import * as work from "./work.js";

const dialog = $("#detail");

let tile, track, scene, wantedUs, changed;
// The box in hand, not yet saved: { xyxy, label, isNew }, and `crop` or `refusal` once the server has fitted it.
let draft = null;

const editable = () => tile.drive && tile.state !== "blind";
const atSample = () => scene?.box_us === tile.box_us;
export const drafting = () => draft !== null;

export async function open() {
  if (!grid.focused()) return;
  changed = false;
  await select(grid.focused().id);
  dialog.showModal();
  dialog.focus();
}

async function select(id) {
  const tiles = (await ask("neighbours", { id })).tiles;
  const found = tiles.find((each) => each.id === id);
  scene = found.drive ? await ask("scene", { id, box_us: found.box_us }) : null;
  [track, tile, wantedUs, draft] = [tiles, found, found.box_us, null];
  showSample();
  showScene();
}

export async function close() {
  if (draft) return setDraft(null);
  dialog.close();
  if (changed) await work.refresh();
}

dialog.oncancel = (event) => event.preventDefault();

export const neighbour = (step) => track[track.indexOf(tile) + step] && select(track[track.indexOf(tile) + step].id);

/** Go through the page's tiles without leaving the detail. */
export function leaf(step) {
  grid.move(step, 0);
  return select(grid.focused().id);
}

/** However fast the slider moves, only its latest position is fetched. */
export function scrubTo(us = tile.box_us) {
  if (!scene) return;
  const [first, last] = scene.instants;
  wantedUs = us === tile.box_us || (us >= first && us <= last) ? us : wantedUs;
  inTurn(async () => {
    if (!scene || scene.box_us === wantedUs) return;
    scene = await ask("scene", { id: tile.id, box_us: wantedUs });
    draft = null;
    showScene();
  });
}

export function stepSlice(step) {
  setPaused(true);
  showSlice(loop.slice + step);
}

export const scrub = (frames) => (scene ? scrubTo(wantedUs + frames * scene.instants[2]) : stepSlice(frames));

/** A label, or null to reject: for the box in hand if there is one, and else saved for the sample at once. */
export async function choose(label) {
  if (label === undefined) return;
  if (draft) return label === null ? undefined : setDraft({ ...draft, label });
  if (tile.state === "blind") {
    dialog.close();
    return grid.mark(label);
  }
  await save("verdicts", { verdicts: [verdictOn(tile, label)] });
  grid.forget(tile);
  changed = true;
  await select(tile.id);
}

export async function confirm() {
  if (!draft) {
    const [verdict] = grid.verdicts([tile]);
    return verdict && choose(verdict.label);
  }
  const receipt = await save("box", boxRequest());
  changed = true;
  await select(receipt.verdicts[0].id);
}

export async function step(kind) {
  const { verdicts } = await save(kind);
  changed = true;
  const vanished = kind === "undo" && verdicts[0]?.role === "draw" && verdicts[0].id === tile.id;
  draft = null;
  await (vanished ? close() : select(tile.id));
}

const boxRequest = () => ({ id: tile.id, xyxy: draft.xyxy, label: draft.label, new_at_us: draft.isNew ? scene.box_us : null });
const vehicleLabel = () => state.status.labels.find((label) => label !== "background");
const drafted = (xyxy, isNew) => ({ xyxy, isNew, label: isNew ? vehicleLabel() : tile.label });

export async function editBox() {
  if (!editable()) return;
  if (!atSample()) await select(tile.id);
  setDraft(drafted(tile.xyxy, false));
}

export function newBox() {
  if (!editable()) return;
  const [x, y] = scene.size.map((side) => Math.round(side / 2));
  setDraft(drafted([x - 30, y - 20, x + 30, y + 20], true));
}

export const nudge = (by, resize) => setDraft({ ...draft, xyxy: shifted(draft.xyxy, resize ? [2, 3] : [0, 1, 2, 3], by, scene.size) });

async function setDraft(next) {
  const mine = (draft = next && { xyxy: next.xyxy, label: next.label, isNew: next.isNew });
  showBoxes();
  if (!mine) return showPanel();
  await ask("crop", boxRequest()).then(
    (crop) => (mine.crop = crop),
    (error) => (mine.refusal = error instanceof Refused ? error.message : String(error)),
  );
  if (draft !== mine) return;
  showBoxes();
  showPanel();
}

const editor = {
  enabled: editable,
  movable: () => draft?.xyxy ?? (atSample() ? tile.xyxy : null),
  drag(xyxy, isNew) {
    draft = draft && !isNew ? { xyxy, label: draft.label, isNew: draft.isNew } : drafted(xyxy, isNew);
    showBoxes();
  },
  drop: () => draft && setDraft(draft),
  click(point) {
    const other = scene.samples.find((each) => each.id !== tile.id && contains(each.xyxy, point));
    if (other && !draft) inTurn(() => select(other.id));
  },
};

/** Neighbouring files differ only in their numbers, which a cut-off name would lose. */
const fileNumber = (path) => path.match(/(\d+)[^\d/]*$/)?.[1] ?? path.match(/[^/]*$/)[0];

function showSample() {
  $("#detail-title").replaceChildren(tile.label === null ? "Blind audit" : labelChip(tile.label));
  $("#detail-facts").textContent = facts(tile);
  $("[data-do=previous]").disabled = grid.focused() === grid.tiles[0];
  $("[data-do=next]").disabled = grid.focused() === grid.tiles.at(-1);
  const neighbourTile = (each) => {
    const element = tileElement({ ...each, reasons: [] }, editable() ? seconds(each.box_us) : fileNumber(each.path ?? ""));
    return Object.assign(element, { ariaSelected: String(each === tile), onclick: () => inTurn(() => select(each.id)) });
  };
  $("#neighbours").replaceChildren(...track.map(neighbourTile));
}

function showScene() {
  const figure = (canvas) => {
    const caption = el("figcaption", {}, canvas.className === "gray" ? "Gray frame" : "Events");
    return el("figure", {}, canvas, scene && boxOverlay(scene.size, editor), caption);
  };
  $("#scene").replaceChildren(...canvases(scene ?? tile).map(figure));
  $("#scrubber").hidden = !scene;
  if (scene) {
    const [min, max, step] = scene.instants;
    Object.assign($("#instant"), { min, max, step, value: wantedUs });
    $("#clock").textContent = seconds(scene.box_us);
    $("[data-do=home]").disabled = atSample();
    showBoxes();
  }
  showPanel();
  showLoop();
}

function showBoxes() {
  const inHand = draft && !draft.isNew;
  // Doubtful detections are legion, and matter only to a background, which must avoid them.
  const vehicles = scene.vehicles.filter(({ sure }) => sure || draft?.label === "background");
  const others = scene.samples.filter((each) => each.id !== tile.id && each.state !== "rejected");
  const boxes = [
    ...vehicles.map(({ xyxy }) => ({ xyxy, kind: "vehicle" })),
    ...others.map(({ xyxy, label }) => ({ xyxy, label, kind: "other" })),
    { xyxy: tile.xyxy, kind: atSample() && !inHand ? "own" : "elsewhen", handles: atSample() && !draft && editable() },
    draft && { xyxy: draft.xyxy, kind: "draft", handles: true },
    draft?.crop && String(draft.crop.xyxy) !== String(draft.xyxy) && { xyxy: draft.crop.xyxy, kind: "fitted" },
  ];
  for (const overlay of dialog.querySelectorAll("#scene svg")) drawBoxes(overlay, boxes.filter(Boolean));
}

function draftNote({ crop, isNew }) {
  const [x0, y0, x1, y1] = crop.xyxy;
  const size = `${isNew ? "New sample" : "New crop"}: ${x1 - x0} × ${y1 - y0} px, ${count(crop.events)} events.`;
  return crop.touches ? `${size}\nBackgrounds that go back to the queue: ${crop.touches}.` : size;
}

function showPanel() {
  $("#neighbours").hidden = drafting();
  $("#crop").hidden = !draft;
  $("#crop").replaceChildren(...(draft?.crop ? canvases(draft.crop) : []));
  const mark = grid.markOf(tile);
  const marked = mark !== undefined && `Marked as ${mark ?? "rejected"}, not yet saved.`;
  const standingNote = [marked || stateText(tile) || "Not yet decided.", tile.reasons.length && `Flagged: ${tile.reasons.join(", ")}.`];
  $("#crop-note").textContent = draft ? (draft.refusal ?? draftNote(draft)) : standingNote.filter(Boolean).join("\n");
  $("#crop-note").classList.toggle("refused", Boolean(draft?.refusal));

  const pressed = draft ? draft.label : tile.state === "unreviewed" ? undefined : standing(tile);
  const pick = (label) => ifIdle(() => choose(label));
  const reject = button("Reject", () => pick(null), { title: "Key X", ariaPressed: pressed === null });
  $("#choices").replaceChildren(...labelControls(pick, { pressed }), draft ? "" : reject);
  $("#box-tools").hidden = !editable() || drafting();
  $("#box-advice").hidden = !editable();
  $("#draft-tools").hidden = !draft;
  $("[data-do=confirm]").disabled = Boolean(draft?.refusal);
}

function showLoop() {
  if (!tile) return;
  $("#play").textContent = loop.paused ? "Play" : "Pause";
  $("#slice").value = loop.slice;
  $("#slice-clock").textContent = `${Math.round(((loop.slice + 1) * tile.clip.span_us) / SLICES / 1000)} ms`;
}

addEventListener("slice", () => dialog.open && showLoop());
$("#slice").oninput = (event) => stepSlice(event.target.valueAsNumber - loop.slice);
$("#instant").oninput = (event) => scrubTo(event.target.valueAsNumber);
