// Saving verdicts, and taking them back.

/** @import { Place } from "./pages.js" */
/** @import { Answer, Receipt, Tile } from "./types.js" */

import { count, toast } from "../shared/dom.js";
import { save } from "../shared/server.js";
import * as grid from "./grid.js";
import { forget, keep, markOf } from "./marks.js";
import * as pages from "./pages.js";
import { state } from "./state.js";
import { recount } from "./status.js";
import { sameObject } from "./tile.js";

// Nobody judges a page in less time, so an Enter this soon after the last was meant for the page before.
const SHORTEST_LOOK_MS = 400;

/** @type {Map<number, Place>} Where each action of this tab was taken. */
const takenAt = new Map();
let acceptedAt = -Infinity;

/** Any other key or click shows that the new page has been noticed. */
export function noticeLook() {
  acceptedAt = -Infinity;
}

/**
 * Save answers, and return the ids of the tiles that had changed since they were shown. Those are not saved.
 * @param {[Tile, Answer][]} answers
 */
export async function submit(answers, whole_object = false) {
  const verdicts = answers.map(([tile, { label, reason }]) => {
    const seen = tile.kind === "object" ? { seen: tile.sample ? [tile.sample] : [] } : { shown: tile.state };
    return { id: tile.id, label, reason, stamp: tile.stamp, ...seen };
  });
  const path = answers[0][0].kind === "object" ? "objects" : "verdicts";
  const place = pages.place();
  /** @type {Receipt} */
  const receipt = await save(path, { verdicts, whole_object }).catch(async (error) => {
    await pages.refresh();
    throw error;
  });
  takenAt.set(receipt.action, place);
  const saved = new Set(receipt.verdicts.map(({ id }) => id));
  for (const id of saved) forget(id);
  place.open = place.open.filter((id) => !saved.has(id));
  return verdicts.flatMap(({ id }) => (saved.has(id) ? [] : [id]));
}

/** @param {string[]} ids */
const sayChanged = (ids) =>
  ids.length && toast(`${count(ids.length)} not saved: changed elsewhere since this page was shown.`);

export async function accept() {
  if (!grid.tiles.length || performance.now() - acceptedAt < SHORTEST_LOOK_MS) return;
  const inAudit = state.query.view === "audit";
  const [unanswered] = grid.unanswered();
  if (unanswered && inAudit) {
    grid.setFocus(grid.tiles.indexOf(unanswered));
    return toast("Every tile of an audit needs an answer.");
  }
  /** @type {[Tile, Answer][]} */
  const answers = [];
  for (const tile of grid.tiles) {
    const answer = grid.answerOf(tile);
    if (answer) answers.push([tile, answer]);
  }
  try {
    const changed = answers.length ? await submit(answers) : [];
    const isShown = changed.length && (await pages.insert(changed));
    sayChanged(changed);
    if (isShown) return;
    if (inAudit) await recount();
    if (!inAudit || state.status.audit !== null) return await pages.showNext();
    await pages.open({ view: "queue" });
    dispatchEvent(new CustomEvent("command", { detail: "audit" }));
  } finally {
    acceptedAt = performance.now();
  }
}

/** Give a sample's whole object the verdict of the tile in focus. Tiles with a mark of their own keep it. */
export async function decideObject() {
  const tile = grid.focused();
  if (tile?.kind !== "sample") return;
  if (tile.track === null) return toast("This sample belongs to no object.");
  const answer = markOf(tile) ?? (tile.needs === "answer" ? undefined : { label: tile.standing, reason: tile.reason });
  if (!answer) return toast("Mark this tile first.");
  // Accepting an object says nothing for a crop of it that was rejected, or that needs an answer of its own.
  const mates = grid.tiles
    .filter((each) => each !== tile && sameObject(each, tile))
    .filter((each) => markOf(each) || answer.label === null || (each.standing !== null && each.needs !== "answer"));
  const changed = await submit(
    [tile, ...mates].map((each) => [each, markOf(each) ?? answer]),
    true,
  );
  await pages.refresh();
  sayChanged(changed);
  grid.setFocus(grid.tiles.findLastIndex((each) => sameObject(each, tile)) + 1);
}

/**
 * Undo brings the tiles back, in their view and with the marks that they had, so one slip takes one key to mend.
 * @param {"undo" | "redo"} kind
 */
export async function step(kind) {
  /** @type {Receipt} */
  const receipt = await save(kind);
  const { action, verdicts, view } = receipt;
  if (kind === "redo" || !view) {
    for (const { id } of verdicts) forget(id);
    await pages.refresh();
    const isDone = !grid.tiles.some((tile) => tile.needs !== "nothing" || markOf(tile));
    if (isDone && !pages.place().cursor && !receipt.cropped.length) await pages.open();
    return receipt;
  }
  await recount();
  const ids = verdicts.map(({ id }) => id);
  const taken = takenAt.get(action);
  await pages.goTo(taken && ids.some((id) => taken.ids.includes(id)) ? taken : { query: { view }, ids });
  for (const tile of grid.tiles) {
    const verdict = verdicts.find(({ id }) => id === tile.id);
    if (verdict) keep(tile, verdict);
  }
  grid.repaint();
  return receipt;
}
