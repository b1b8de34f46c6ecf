// Working through a view page by page. The next page is fetched while this one is looked at.

/** @import { Page, Query, Status, Tile, View } from "./types.js" */

import { counted, toast } from "../shared/dom.js";
import { ask, Refused, session } from "../shared/server.js";
import { inTurn } from "../shared/turns.js";
import * as grid from "./grid.js";
import { showEmpty, showHeading } from "./heading.js";
import { allMarks, dropOutdated, forget } from "./marks.js";
import { fillBlanks } from "./reconstructions.js";
import { pageSize, state, VIEWS } from "./state.js";
import { recount, recountSoon } from "./status.js";

/** @typedef {{ query: Query, ids: string[], cursor?: number | null }} Place */

/** @type {(Place & { open: string[] })[]} The pages shown in this view, the present one last. `open` is undecided. */
let trail = [];
/** @type {Promise<Page> | undefined} */
let upcoming;

export const place = () => trail.at(-1) ?? { query: state.query, ids: [], cursor: null, open: [] };
const placeKey = () => `place ${JSON.stringify([state.status.project, session.reviewer])}`;

/** @param {string[]} ids @returns {Promise<Tile[]>} */
const fetchTiles = async (ids, free_only = false) =>
  (await ask("tiles", { view: state.query.view, ids, free_only })).tiles;

/** @returns {Promise<Page>} */
function fetchNext() {
  const cursor = place().cursor ?? 0;
  const passed = cursor ? [] : trail.flatMap((page) => page.open);
  return ask("page", { query: state.query, size: pageSize(), showing: grid.tiles.map(({ id }) => id), passed, cursor });
}

function prefetch() {
  upcoming = grid.tiles.length ? fetchNext() : undefined;
  upcoming?.then(
    (page) => {
      grid.prepare(page.tiles);
      fillBlanks([...grid.tiles, ...page.tiles]);
    },
    () => fillBlanks(grid.tiles), // the failure is reported when the page is wanted
  );
}

/** @param {Page} page @param {string} [focusId] */
function show(page, focusId) {
  const ids = page.tiles.map((tile) => tile.id);
  const shown = { query: state.query, ids, open: ids, cursor: page.cursor };
  trail.push(shown);
  for (const storage of [sessionStorage, localStorage]) storage.setItem(placeKey(), JSON.stringify(shown));
  sayLost(dropOutdated(page.tiles));
  grid.show(page.tiles, focusId);
  showHeading(trail.length > 1);
  showEmpty(page, (query) => inTurn(() => open(query)));
  upcoming = undefined;
  // Once the page is on the screen, so as not to compete with it.
  requestAnimationFrame(() => setTimeout(() => shown === place() && !upcoming && prefetch()));
}

/** @param {number} marks */
const sayLost = (marks) => marks && toast(`${counted(marks, "mark")} dropped: what was marked has changed since.`);

export async function showNext() {
  try {
    let page = await upcoming;
    if (!page?.tiles.length) page = await fetchNext();
    if (!page.tiles.length) await recount();
    show(page);
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    show({ tiles: [], error: error.message });
  }
}

/** @param {Query} query */
function select(query) {
  state.query = query;
  trail = [];
  upcoming = undefined;
  dispatchEvent(new Event("status"));
  recountSoon();
}

/** Start a view from its top. */
export function open(query = state.query) {
  select(query);
  return showNext();
}

/**
 * Show certain tiles as they now stand, in the view and with the filters that they were shown in.
 * @param {Place} wanted
 */
export async function goTo(wanted, freeOnly = false) {
  const index = trail.findIndex((page) => page.ids === wanted.ids);
  if (index < 0) select(wanted.query);
  const tiles = await fetchTiles(wanted.ids, freeOnly);
  if (!tiles.length) return open();
  trail.splice(Math.max(index, 0));
  show({ tiles, cursor: wanted.cursor }, grid.focused()?.id);
}

export const refresh = () => goTo(place());
export const skip = () => grid.tiles.length && showNext();
export const back = () => trail.length > 1 && goTo(trail[trail.length - 2]);

/**
 * Put a page of these tiles after the present one, and say whether any of them is left to show.
 * @param {string[]} ids
 */
export async function insert(ids) {
  const tiles = await fetchTiles(ids);
  const gone = allMarks().filter(({ id }) => ids.includes(id) && !tiles.some((tile) => tile.id === id));
  for (const { id } of gone) forget(id);
  sayLost(gone.length);
  if (tiles.length) show({ tiles, cursor: place().cursor });
  return tiles.length > 0;
}

/** Gather the marks that are not on this page, those of one view at a time. */
export async function showMarked() {
  const marks = allMarks().filter(({ id }) => !place().ids.includes(id));
  if (!marks.length) return;
  const { view } = marks[0];
  select({ view });
  const ids = marks.flatMap((mark) => (mark.view === view ? [mark.id] : [])).slice(0, pageSize());
  if (!(await insert(ids))) await showNext();
}

/**
 * Carry on where this tab was. A new tab does so where the reviewer left marks, and otherwise starts on the view that
 * the link ends with, as in `#disputed`, or on the first that has work.
 */
export async function resume() {
  const own = sessionStorage.getItem(placeKey());
  /** @type {Place | null} */
  const last = JSON.parse(own ?? localStorage.getItem(placeKey()) ?? "null");
  const isMarked = allMarks().some(({ id }) => last?.ids.includes(id));
  const named = /** @type {View[]} */ (Object.keys(VIEWS)).find((view) => location.hash === `#${view}`);
  if (!last || !(own || isMarked)) return open({ view: named ?? (state.status.views.objects ? "objects" : "queue") });
  await goTo(last, true);
  if (!isMarked && grid.tiles.every((tile) => tile.needs === "nothing") && !last.cursor) await open();
}

/**
 * React to work that was done elsewhere: by labelling, other reviewers or the classifier. The page in view is never
 * swapped, or the next Enter would accept what nobody has looked at.
 * @param {Status} before
 */
export function follow(before) {
  const { status } = state;
  const isReranked = status.ordering.rankings !== before.ordering.rankings;
  if (!grid.tiles.length) {
    if (status.matching > before.matching) inTurn(() => grid.tiles.length || open());
  } else if (isReranked || status.revision !== before.revision || status.audit !== before.audit) {
    inTurn(prefetch);
  }
}
