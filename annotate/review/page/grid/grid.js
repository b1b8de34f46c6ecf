// The tiles in view, the one in focus, and marking them.

/** @import { Answer, ObjectTile, Tile } from "./types.js" */

import { $, button, counted, el, seconds } from "../shared/dom.js";
import { ifIdle } from "../shared/turns.js";
import { allMarks, keep, markOf } from "./marks.js";
import { choices, coloured, onObjects, pageSize, state } from "./state.js";
import { answerText, facts, labelControls, menu, sameObject, stateText, tileElement } from "./tile.js";

const element = $("#grid");
const tools = el("div", { className: "tools", onclick: (event) => event.stopPropagation() });

/** @type {Tile[]} */
export let tiles = [];
/** @type {HTMLElement[]} */
let cells = [];
let columns = 1;
let focus = 0;
/** @type {[number, number] | null} Where the pointer rests, until a key moves the focus away from it. */
let pointer = null;

/** @returns {Tile | undefined} */
export const focused = () => tiles[focus];
export const unanswered = () => tiles.filter((tile) => tile.needs === "answer" && !markOf(tile));

/**
 * What Enter would save for a tile: its mark, or else what stands if it only awaits a look.
 * @param {Tile} tile
 * @returns {Answer | undefined}
 */
export const answerOf = (tile) =>
  markOf(tile) ?? (tile.needs === "look" ? { label: tile.standing, reason: tile.reason } : undefined);

/** @type {WeakMap<Tile[], HTMLElement[]>} */
const prepared = new WeakMap();

/** Draw a coming page's pictures now, so that Enter need not wait for them. @param {Tile[]} coming */
export const prepare = (coming) => prepared.set(coming, coming.map(build));

/** @param {Tile[]} newTiles @param {string} [focusId] */
export function show(newTiles, focusId) {
  tiles = newTiles;
  cells = prepared.get(tiles) ?? tiles.map(build);
  element.replaceChildren(...cells);
  let odd = false;
  for (const [index, cell] of cells.entries()) {
    if (cell.matches(".joins-next") && !sameObject(tiles[index], tiles[index - 1])) odd = !odd;
    cell.classList.toggle("odd", odd);
  }
  layOut();
  repaint();
  const pointed = pointer && document.elementFromPoint(...pointer);
  const under = pointed ? cells.findIndex((cell) => cell.contains(pointed)) : -1;
  setFocus(under >= 0 ? under : tiles.findIndex((tile) => tile.id === focusId));
}

/** A verdict on an object reaches samples that people have accepted already, so its tile tells of them. @param {ObjectTile} tile */
const samplesText = ({ samples, accepted, needs, span_us }) =>
  samples
    ? counted(samples, "sample") + (accepted && needs === "look" ? `, ${accepted} accepted` : "")
    : seconds(span_us[1] - span_us[0]);

/** @param {Tile} tile @param {number} index @param {Tile[]} page */
function build(tile, index, page) {
  const [follows, leads] = [sameObject(tile, page[index - 1]), sameObject(tile, page[index + 1])];
  const aside = tile.kind === "object" ? samplesText(tile) : tile.track === null ? "" : `#${tile.track}`;
  const cell = tileElement(tile, aside);
  cell.classList.toggle("in-strip", follows || leads);
  cell.classList.toggle("joins-next", leads);
  cell.onclick = () => ifIdle(() => actOn(index, toggle));
  cell.onpointermove = (event) => {
    pointer = [event.clientX, event.clientY];
    if (tools.parentNode !== cell || focus !== index) actOn(index, offerTools);
  };
  cell.onpointerleave = () => tools.querySelector("select:focus") ?? tools.remove();
  return cell;
}

element.onpointerleave = () => {
  pointer = null;
};

/** @param {number} index @param {() => unknown} act */
function actOn(index, act) {
  setFocus(index);
  act();
}

/** The tools lie on the pictures, so the tile's own class stays in sight. */
export function offerTools() {
  const [tile, index] = [tiles[focus], focus];
  /** @param {Answer} answer */
  const choose = (answer) =>
    ifIdle(() => {
      actOn(index, () => mark(answer));
      tools.remove();
    });
  /** @param {string} text @param {string} name @param {string} title */
  const command = (text, name, title) =>
    button(text, () => actOn(index, () => dispatchEvent(new CustomEvent("command", { detail: name }))), { title });
  const isPart = tile.kind === "sample" && tile.track !== null;
  const controls = labelControls((label) => choose({ label }), {
    except: tile.needs === "answer" ? null : tile.standing,
  });
  tools.replaceChildren(
    ...controls,
    Object.assign(
      menu("✕…", state.status.reasons, (reason) => choose({ label: null, reason })),
      { ariaLabel: "Reject, with a reason", title: "Reject, with a reason (R)", className: "reasons" },
    ),
    ...(isPart ? [command("All", "whole", "Save this verdict for the whole object (T)")] : []),
    ...(tile.kind === "object" && tile.samples ? [command("Samples", "samples", "Show its samples (O)")] : []),
    command(tile.kind === "object" ? "Play" : "Open", "open", "Look closer (D)"),
  );
  cells[index].append(tools);
  return controls.length ? controls : [tools];
}

/** Choose the columns that make the pictures largest. A last, short page keeps the tiles at their usual size. */
function layOut() {
  const places = Math.max(tiles.length, Math.min(pageSize(), 12));
  const aspect = onObjects() ? 2.7 : 2.6;
  const { clientWidth, clientHeight } = element;
  /** @param {number} n */
  const worth = (n) =>
    Math.min((clientWidth / n - 12) / aspect, clientHeight / Math.ceil(places / n) - 32) * (places % n ? 1 : 1.1);
  columns = Array.from({ length: places }, (_, i) => i + 1).reduce((best, n) => (worth(n) > worth(best) ? n : best));
  element.style.setProperty("--columns", String(columns));
  element.style.setProperty("--rows", String(Math.ceil(places / columns)));
}

new ResizeObserver(() => state.started && layOut()).observe(element);

/** @param {number} index */
export function setFocus(index) {
  cells[focus]?.removeAttribute("aria-selected");
  focus = Math.max(0, Math.min(index, tiles.length - 1));
  cells[focus]?.setAttribute("aria-selected", "true");
  const tile = focused();
  const flags = tile?.flags.length && el("span", { className: "flag" }, ` · ${tile.flags.join(", ")}`);
  $("#facts").replaceChildren(
    el("span", {}, tile && [facts(tile), stateText(tile)].filter(Boolean).join(" · "), flags),
  );
  $("#advice").textContent = tile ? advice(tile) : "";
}

/** @param {Tile} tile */
function advice(tile) {
  const keys = choices().map(({ label, key }) => `${key} ${label}`);
  const named = keys.slice(0, 4).join(", ") + (keys.length > 4 ? " …" : "");
  if (tile.needs === "answer") return `Say what this tile shows: ${named}, X reject, U cannot tell.`;
  if (tile.kind === "object") return `For all its boxes and samples: ${named}, X reject, U cannot tell. D plays it.`;
  if (tile.reconstructible) return "The gray crop is only a guess from the events. Hard samples belong in the dataset.";
  if (tile.gray) return "Judge by the gray crop, not by how clear the events are: hard samples belong in the dataset.";
  return "Mark only labels that are wrong. Faint or hard samples belong in the dataset.";
}

/** @param {number} right @param {number} down */
export function move(right, down) {
  const target = focus + right + down * columns;
  pointer = null;
  if (target >= 0 && target < tiles.length) setFocus(target);
}

/**
 * Mark the tile in focus. The same answer again takes the mark off, unless the tile needs one.
 * @param {Answer} answer
 */
export function mark(answer) {
  const tile = focused();
  if (!tile) return;
  const now = markOf(tile);
  const again = now?.label === answer.label && (answer.reason ?? now.reason) === now.reason;
  setMark(tile, again && tile.needs !== "answer" ? undefined : answer);
  if (tile.needs === "answer") move(1, 0);
}

/** Turn what stands into its opposite, or back; on a tile that needs an answer, step through them all. */
export function toggle() {
  const tile = focused();
  if (!tile) return;
  const labels = choices().map(({ label }) => label);
  const opposite = tile.standing !== null ? null : (labels.find((label) => label === tile.label) ?? labels[0]);
  const cycle = tile.needs === "answer" ? [...labels, null] : [opposite];
  const now = markOf(tile);
  const label = now ? cycle[cycle.indexOf(now.label) + 1 || cycle.length] : cycle[0];
  setMark(tile, label === undefined ? undefined : { label });
}

/** Reject the tile in focus, for the next of the reasons. */
export function nextReason() {
  const [tile, { reasons }] = [focused(), state.status];
  if (!tile) return;
  const now = reasons.indexOf(markOf(tile)?.reason ?? tile.reason ?? "");
  setMark(tile, { label: null, reason: reasons[(now + 1) % reasons.length] });
}

/** @param {string} label */
export function answerTheRest(label) {
  for (const tile of unanswered()) keep(tile, { label });
  repaint();
}

/** @param {Tile} tile @param {Answer | undefined} answer */
function setMark(tile, answer) {
  keep(tile, answer);
  repaint();
}

/** Show the marks as they now are: on the tiles, on the button that saves them, and as a count of those elsewhere. */
export function repaint() {
  const marks = tiles.map(markOf);
  for (const [index, mark] of marks.entries()) {
    const cell = cells[index];
    if (!mark && !cell.dataset.mark) continue;
    coloured(cell, mark?.label).dataset.mark = !mark ? "" : mark.label === null ? "reject" : "label";
    const sign = mark?.label === null ? "✕ " : tiles[index].state === "blind" ? "" : "→ ";
    cell.querySelector(".mark")?.replaceChildren(mark ? sign + answerText(mark) : "");
  }
  const marked = marks.filter(Boolean).length;
  const rest = tiles.filter((_, index) => !marks[index]);
  const looked = rest.filter((tile) => tile.needs === "look").length;
  const open = rest.filter((tile) => tile.needs === "answer").length;
  const { view } = state.query;
  const verb = view === "missed" ? "dismiss" : view === "carried" ? "confirm" : "accept";
  const parts = [looked && `${verb} ${looked}`, marked && `save ${marked} marked`, open && `leave ${open} open`];
  const text = open && view === "audit" ? `${open} to answer` : parts.filter(Boolean).join(", ") || "next page";
  $("#accept").textContent = text[0].toUpperCase() + text.slice(1);
  for (const name of ["accept", "skip"]) $(`[data-do=${name}]`, HTMLButtonElement).disabled = !tiles.length;
  const fill = () => labelControls((label) => ifIdle(() => answerTheRest(label)));
  $("#fill").replaceChildren(...(open && view === "audit" ? ["The rest are", ...fill()] : []));
  const elsewhere = allMarks().length - marked;
  Object.assign($("#unsaved"), { hidden: !elsewhere, textContent: `${counted(elsewhere, "mark")} not saved` });
  dispatchEvent(new Event("marks"));
}
