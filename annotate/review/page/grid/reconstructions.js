// The gray crops of imported samples. They take the server ten times as long as a page, so they come after it.

/** @import { Gray } from "../shared/pictures.js" */
/** @import { SampleTile, Tile } from "./types.js" */

import { el } from "../shared/dom.js";
import { grayCanvas } from "../shared/pictures.js";
import { ask } from "../shared/server.js";

const BATCH = 6; // few, so that little is wasted when the page is left early

/** @type {WeakMap<Tile, HTMLCanvasElement>} */
const blanks = new WeakMap();
/** @type {Tile[]} */
let wanted = [];
let isFetching = false;

/** An empty canvas that keeps the place of a tile's gray crop. @param {SampleTile} tile */
export function blankFor(tile) {
  const blank = el("canvas");
  blanks.set(tile, blank);
  return blank;
}

/** Fill in the blanks of these tiles, in their order, and give up on all others. @param {Tile[]} tiles */
export async function fillBlanks(tiles) {
  wanted = tiles;
  while (!isFetching) {
    const batch = wanted.filter((tile) => blanks.has(tile)).slice(0, BATCH);
    if (!batch.length) return;
    isFetching = true;
    /** @type {Record<string, Gray | null>} */
    const grays = await ask("reconstructions", { ids: batch.map(({ id }) => id) }).catch(() => ({}));
    isFetching = false;
    for (const tile of batch) {
      const gray = grays[tile.id];
      blanks.get(tile)?.replaceWith(gray ? grayCanvas(gray) : "");
      blanks.delete(tile);
    }
  }
}
