// Marks: answers that are not saved yet. The browser keeps them, apart for each project and reviewer, so they outlive
// a page, a reload and a crash, and a reviewer's tabs all show the same.

/** @import { Answer, Mark, Tile } from "./types.js" */

import { session } from "../shared/server.js";
import { state } from "./state.js";

const prefix = () => `mark ${JSON.stringify([state.status.project, session.reviewer])} `;

/** @param {string} key @returns {Mark | undefined} */
const read = (key) => JSON.parse(localStorage.getItem(key) ?? "null") ?? undefined;

export const allMarks = () =>
  Object.keys(localStorage)
    .filter((key) => key.startsWith(prefix()))
    .flatMap((key) => read(key) ?? []);

/**
 * A mark holds only for the tile as it was when it was marked.
 * @param {Tile} tile
 */
export function markOf(tile) {
  const mark = read(prefix() + tile.id);
  return mark?.stamp === tile.stamp ? mark : undefined;
}

/** @param {string} id */
export const forget = (id) => localStorage.removeItem(prefix() + id);

/** @param {Tile} tile @param {Answer} answer */
const stands = (tile, { label, reason }) =>
  tile.needs !== "answer" && label === tile.standing && (reason ?? tile.reason) === tile.reason;

/**
 * Mark a tile, or take its mark off if the answer is missing or is what stands anyway.
 * @param {Tile} tile
 * @param {Answer | undefined} answer
 */
export function keep(tile, answer) {
  if (!answer || stands(tile, answer)) return forget(tile.id);
  const { label, reason } = answer;
  /** @type {Mark} */
  const mark = { id: tile.id, stamp: tile.stamp, label, reason, view: state.query.view, audit: state.status.audit };
  localStorage.setItem(prefix() + tile.id, JSON.stringify(mark));
}

/**
 * Drop the marks of tiles that have changed since, and count those whose answer is not the one that now stands.
 * @param {Tile[]} tiles
 */
export function dropOutdated(tiles) {
  let lost = 0;
  for (const tile of tiles) {
    const mark = read(prefix() + tile.id);
    if (!mark || mark.stamp === tile.stamp) continue;
    forget(tile.id);
    if (!stands(tile, mark)) lost += 1;
  }
  return lost;
}

/** Answers to an audit mean nothing once it is closed. */
export function dropClosedAudits() {
  for (const mark of allMarks()) {
    // This tab may not have heard yet of a later audit that another has marked.
    if (mark.view === "audit" && (mark.audit ?? 0) <= state.status.closed_audit) forget(mark.id);
  }
}
