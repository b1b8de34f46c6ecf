// The tiles in view, the one in focus, and the marks that are not yet saved.

import { $, button, el } from "./shared/dom.js";
import { coloured, hasFrames, ifIdle, state } from "./state.js";
import { facts, labelControls, sameTrack, standing, stateText, tileElement, verdictOn } from "./tile.js";

const element = $("#grid");
const tools = el("div", { className: "tools", onclick: (event) => event.stopPropagation() });

// Marks outlive the page, so that leafing on or changing a filter loses none.
const marks = new Map();
const keyOf = (tile) => `${tile.state} ${tile.id}`;

let columns = 1;
let focus = 0;
export let tiles = [];

export const focused = () => tiles[focus];
export const markOf = (tile) => marks.get(keyOf(tile));
export const forget = (tile) => marks.delete(keyOf(tile));
export const hasMarks = () => marks.size > 0;
export const unanswered = () => tiles.filter((tile) => tile.state === "blind" && markOf(tile) === undefined);

/** What accepting the page would save: every mark, and each unreviewed tile as proposed. */
export function verdicts(among = tiles) {
  return among.flatMap((tile) => {
    if (markOf(tile) !== undefined) return [verdictOn(tile, markOf(tile))];
    return tile.state === "unreviewed" ? [verdictOn(tile, tile.label)] : [];
  });
}

export function show(newTiles, focusId) {
  tiles = newTiles;
  element.replaceChildren(...tiles.map(build));
  tiles.forEach(paint);
  let odd = false;
  for (const [index, child] of [...element.children].entries()) {
    if (child.matches(".joins-next") && !sameTrack(tiles[index], tiles[index - 1])) odd = !odd;
    child.classList.toggle("odd", odd);
  }
  layOut();
  setFocus(tiles.findIndex((tile) => tile.id === focusId));
  showTally();
}

function build(tile, index) {
  const [follows, leads] = [sameTrack(tile, tiles[index - 1]), sameTrack(tile, tiles[index + 1])];
  const built = tileElement(tile, tile.track === null ? "" : `#${tile.track}`);
  built.classList.toggle("in-track", follows || leads);
  built.classList.toggle("joins-next", leads);
  built.onclick = () => ifIdle(() => (setFocus(index), toggle()));
  built.onpointermove = () => tools.parentNode === built || (setFocus(index), offerTools());
  built.onpointerleave = () => tools.querySelector("select:focus") ?? tools.remove();
  return built;
}

export function offerTools() {
  const [tile, index] = [focused(), focus];
  const choose = (label) => ifIdle(() => (setFocus(index), mark(label), tools.remove()));
  const command = (name) => () => (setFocus(index), dispatchEvent(new CustomEvent("command", { detail: name })));
  const inTrack = tile.track !== null && tile.state === "unreviewed";
  tools.replaceChildren(
    ...labelControls(choose, { except: standing(tile) }),
    ...(standing(tile) === undefined ? [button("✕", () => choose(null), { ariaLabel: "Reject" })] : []),
    ...(inTrack ? [button("Track", command("track"), { title: "Save this verdict for the whole track (T)" })] : []),
    button("Open", command("open"), { title: "Open in detail (D)" }),
  );
  element.children[index].append(tools);
  return tools;
}

/** Choose the columns that make the pictures largest. A last, short page keeps the tiles at their usual size. */
function layOut() {
  const cells = Math.max(tiles.length, Math.min(state.size, 12));
  const aspect = hasFrames() ? 2.6 : 1.3;
  const { clientWidth, clientHeight } = element;
  const pictureHeight = (n) => Math.min((clientWidth / n - 12) / aspect, clientHeight / Math.ceil(cells / n) - 32);
  const full = (n) => (cells % n === 0 ? 1.1 : 1);
  const candidates = Array.from({ length: cells }, (_, i) => i + 1);
  columns = candidates.reduce((best, n) => (pictureHeight(n) * full(n) > pictureHeight(best) * full(best) ? n : best));
  element.style.setProperty("--columns", columns);
  element.style.setProperty("--rows", Math.ceil(cells / columns));
}

new ResizeObserver(() => state.status && layOut()).observe(element);

export function setFocus(index) {
  element.children[focus]?.removeAttribute("aria-selected");
  focus = Math.max(0, Math.min(index, tiles.length - 1));
  element.children[focus]?.setAttribute("aria-selected", "true");
  const tile = focused();
  const reasons = tile?.reasons.length && el("span", { className: "reason" }, ` · ${tile.reasons.join(", ")}`);
  $("#facts").replaceChildren(el("span", {}, tile && [facts(tile), stateText(tile)].filter(Boolean).join(" · "), reasons));
  $("#advice").textContent = tile ? advice(tile) : "";
}

function advice(tile) {
  const keys = state.status.labels.slice(0, 3).map((label, key) => `${key} ${label}`).join(", ");
  if (standing(tile) === undefined) return `Say what each tile shows: ${keys}${state.status.labels.length > 3 ? " …" : ""}, X reject.`;
  if (tile.gray) return "Judge by the gray crop, not by how clear the events are: hard samples belong in the dataset.";
  return "Mark only labels that are wrong. Faint or hard samples belong in the dataset.";
}

export function move(right, down) {
  const target = focus + right + down * columns;
  if (target >= 0 && target < tiles.length) setFocus(target);
}

/** Give the tile in focus a label, or null to reject it. The same again takes the mark off. */
export function mark(label) {
  const tile = focused();
  if (!tile || label === undefined) return;
  const needsVerdict = standing(tile) === undefined;
  setMark(tile, label === markOf(tile) && !needsVerdict ? undefined : label);
  if (needsVerdict) move(1, 0);
}

/** Reject or take back; on a tile that needs a verdict, step through them all. */
export function toggle() {
  const tile = focused();
  if (!tile) return;
  const opposite = standing(tile) === null ? tile.label : null;
  const cycle = standing(tile) === undefined ? [...state.status.labels, null] : [opposite];
  const current = markOf(tile);
  setMark(tile, current === undefined ? cycle[0] : cycle[(cycle.indexOf(current) + 1) || cycle.length]);
}

export function answerTheRest(label) {
  for (const tile of unanswered()) setMark(tile, label);
}

export function setMark(tile, label) {
  if (label === undefined || label === standing(tile)) forget(tile);
  else marks.set(keyOf(tile), label);
  paint(tile, tiles.indexOf(tile));
  showTally();
}

function paint(tile, index) {
  const label = markOf(tile);
  const child = element.children[index];
  if (label === undefined && !child.dataset.mark) return;
  coloured(child, label).dataset.mark = label === undefined ? "" : label === null ? "reject" : "label";
  const arrow = tile.state === "blind" ? "" : "→ ";
  child.querySelector(".mark").textContent = label === undefined ? "" : label === null ? "✕ reject" : arrow + label;
}

function showTally() {
  const marked = tiles.filter((tile) => markOf(tile) !== undefined).length;
  const accepted = verdicts().length - marked;
  const open = unanswered().length;
  const parts = [accepted && `accept ${accepted}`, marked && `save ${marked} marked`].filter(Boolean).join(", ");
  const text = open ? `${open} to answer` : parts || "next page";
  $("#accept").textContent = text[0].toUpperCase() + text.slice(1);
  $("[data-do=accept]").disabled = $("[data-do=skip]").disabled = !tiles.length;
  const fill = () => labelControls((label) => ifIdle(() => answerTheRest(label)));
  $("#fill").replaceChildren(...(open ? ["The rest are", ...fill()] : []));
}
