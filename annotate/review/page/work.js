// Working through a view page by page. The next page is fetched while this one is looked at.

import { ask, recount, save } from "./api.js";
import { $, button, count, el, toast } from "./shared/dom.js";
import * as grid from "./grid.js";
import { inTurn, Refused, state, VIEWS } from "./state.js";
import { sameTrack, verdictOn } from "./tile.js";

// The pages shown since the view was opened, the one in view last. `open` holds the ids that were left undecided.
let trail = [];
let upcoming;
let matching = 0;

const current = () => trail.at(-1);
const fetchTiles = async (ids) => (await ask("tiles", { ids })).tiles;

function fetchNext() {
  const cursor = current()?.cursor ?? 0;
  const passed = cursor ? [] : trail.flatMap((page) => page.open);
  return ask("page", { selection: state.selection, size: state.size, passed, cursor });
}

export function prefetch() {
  upcoming = grid.tiles.length ? fetchNext() : undefined;
  upcoming?.catch(() => {}); // reported when the page is wanted
}

function show(page, focusId) {
  const ids = page.tiles.map((tile) => tile.id);
  trail.push({ ids, open: ids, cursor: page.cursor });
  grid.show(page.tiles, focusId);
  showHeading();
  showEmpty(page);
  upcoming = undefined;
  // Once the page is on the screen, so as not to compete with it.
  const shown = current();
  requestAnimationFrame(() => setTimeout(() => shown === current() && !upcoming && prefetch()));
}

async function showNext(decided = 0) {
  try {
    let page = await upcoming;
    if (page?.tiles.length) matching = page.matching - decided;
    else ({ matching } = page = await fetchNext());
    if (!page.tiles.length) await recount();
    show(page);
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    show({ tiles: [], error: error.message });
  }
}

function select(changes) {
  Object.assign(state.selection, changes);
  dispatchEvent(new Event("status"));
}

export async function open(changes = {}) {
  select(changes);
  trail = [];
  upcoming = undefined;
  await showNext();
}

/** Show the same samples as they now stand. */
export async function refresh() {
  if (!grid.tiles.length) return open();
  const { ids, cursor } = current();
  const tiles = await fetchTiles(ids);
  if (!tiles.length) return open();
  trail.pop();
  show({ tiles, cursor }, grid.focused()?.id);
}

export const skip = () => grid.tiles.length && showNext();

export async function back() {
  if (trail.length < 2) return;
  const { ids, cursor } = trail.at(-2);
  const tiles = await fetchTiles(ids);
  trail.splice(-2);
  show({ tiles, cursor });
}

/** Save verdicts, and return how many were taken. If none can be, the page is brought up to date instead. */
async function submit(verdicts, whole_track = false) {
  const receipt = await save("verdicts", { verdicts, whole_track }).catch(async (error) => {
    await refresh();
    throw error;
  });
  const saved = new Set(receipt.verdicts.map((verdict) => verdict.id));
  grid.tiles.filter((tile) => saved.has(tile.id)).forEach(grid.forget);
  current().open = current().open.filter((id) => !verdicts.some((verdict) => verdict.sample_id === id));
  const missed = verdicts.length - saved.size;
  if (missed) toast(`${missed} not saved: since they were shown, someone moved their box or drew them for an audit.`);
  return saved.size;
}

export async function accept() {
  if (!grid.tiles.length) return;
  const inAudit = state.selection.view === "audit";
  const [unanswered] = grid.unanswered();
  if (unanswered && inAudit) {
    grid.setFocus(grid.tiles.indexOf(unanswered));
    return toast("Every tile of an audit needs an answer.");
  }
  const verdicts = grid.verdicts();
  const saved = verdicts.length ? await submit(verdicts) : 0;
  if (inAudit) await recount();
  if (inAudit && saved && !state.status.views.audit) {
    await open({ view: "queue" });
    return dispatchEvent(new CustomEvent("command", { detail: "audit" }));
  }
  await showNext(current().cursor ? 0 : saved);
}

/** Give the whole track the verdict of the tile in focus. Tiles with a mark of their own keep it. */
export async function decideTrack() {
  const tile = grid.focused();
  if (!tile) return;
  if (tile.track === null || tile.state !== "unreviewed") return toast("This tile is in no track that awaits a verdict.");
  const labelFor = (each, otherwise) => (grid.markOf(each) === undefined ? otherwise : grid.markOf(each));
  const label = labelFor(tile, tile.label);
  const mates = grid.tiles.filter((each) => each !== tile && each.state === "unreviewed" && sameTrack(each, tile));
  matching -= await submit([tile, ...mates].map((each) => verdictOn(each, labelFor(each, label))), true);
  const last = grid.tiles.findLastIndex((each) => sameTrack(each, tile));
  await refresh();
  grid.setFocus(last + 1);
}

/** Undo brings the samples back with the marks that they had, so that one slip takes one key to mend. */
export async function step(kind) {
  const { verdicts } = await save(kind);
  const judged = verdicts.filter(({ role }) => role !== "box" && role !== "draw");
  const inView = judged.every(({ id }) => current().ids.includes(id));
  if (!verdicts.length) return open();
  if (kind === "redo") {
    grid.tiles.filter((tile) => judged.some(({ id }) => id === tile.id)).forEach(grid.forget);
    await refresh();
    return grid.verdicts().length || grid.unanswered().length || current().cursor ? undefined : open();
  }
  if (inView) await refresh();
  else {
    const page = trail.findLast(({ ids }) => ids.includes(judged[0].id));
    const ids = judged.every(({ id }) => page?.ids.includes(id)) ? page.ids : judged.map(({ id }) => id);
    if (judged[0].role === "audit") select({ view: "audit" });
    else if (state.selection.view === "audit") select({ view: "queue" });
    const tiles = await fetchTiles(ids);
    trail.splice(Math.max(trail.indexOf(page), 0));
    matching += judged.length;
    show({ tiles, cursor: page?.cursor });
  }
  for (const tile of grid.tiles) {
    const verdict = judged.find(({ id }) => id === tile.id);
    if (verdict) grid.setMark(tile, verdict.label);
  }
}

const filtered = () => state.selection.view !== "audit" && Object.values(state.selection).filter((value) => value !== null).length > 1;

export function showHeading() {
  const { view } = state.selection;
  const total = state.status.views[view];
  const amount = filtered() ? `${count(matching)} of ${count(total)} match` : `${count(total)} ${total === 1 ? "sample" : "samples"}`;
  $("#title").textContent = VIEWS[view].title;
  $("#subtitle").textContent = `${amount} · ${VIEWS[view].about}`;
  $("[data-do=back]").disabled = trail.length < 2;
}

function showEmpty(page) {
  $("#empty").hidden = page.tiles.length > 0;
  if (page.tiles.length) return;
  const again = button("Start from the top", () => inTurn(open), { className: "primary" });
  const awaited = ["audit", "disputed"].find((view) => state.status.views[view]);
  const onward = awaited && button(`Go to “${VIEWS[awaited].title}”`, () => inTurn(() => open({ view: awaited })), { className: "primary" });
  const [title, text, action] = page.error
    ? ["These samples cannot be shown", page.error, again]
    : page.matching > page.elsewhere
      ? ["That was the last page", `${count(page.matching)} remain in this view.`, again]
      : page.elsewhere
        ? ["Others have the rest", `${count(page.elsewhere)} are on other reviewers' pages.`, again]
        : filtered()
          ? ["Nothing matches", "No sample in this view passes the filters.", button("Clear the filters", () => $("#filters").reset())]
          : state.selection.view !== "queue"
            ? ["Nothing here", "No sample is in this view now."]
            : awaited
              ? ["The queue is empty", `Some samples still await ${awaited === "audit" ? "an answer in the audit" : "a ruling"}.`, onward]
              : ["All reviewed", "Every decision is saved. Next, write the dataset with ncars export."];
  $("#empty").replaceChildren(el("h1", {}, title), el("p", {}, text), action ?? "");
}

/** React to work that was done elsewhere: by labelling, other reviewers or the classifier. */
export function follow(before) {
  const { view } = state.selection;
  if (!before || !trail.length) return;
  if (!grid.tiles.length && state.status.views[view] > before.views[view]) inTurn(() => grid.tiles.length || open());
  else if (state.status.ordering.lessons > before.ordering.lessons && view === "queue") {
    // The page in view is never swapped: the next Enter would accept samples that nobody has looked at.
    if (!before.ordering.lessons && grid.tiles.length < matching) toast("The queue is ranked. From the next page on, the likeliest errors come first.");
    inTurn(prefetch);
  }
}
