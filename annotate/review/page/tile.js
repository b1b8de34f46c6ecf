// One sample as a tile, and in words.

import { button, count, el, seconds } from "./shared/dom.js";
import { canvases } from "./shared/pictures.js";
import { labelChip, state } from "./state.js";

const MOST_LABEL_BUTTONS = 4;
const IN_BRIEF = {
  "touches a new box": "new box",
  "classifier disagrees": "classifier",
  "vehicle nearby": "vehicle",
  "low score": "score",
  "unsteady score": "unsteady",
  "stale gray": "stale",
  "few events": "sparse",
  "hot pixels": "hot",
};

/** What stands if the tile is left unmarked: a label, null for rejected, or undefined where a verdict is needed. */
export const standing = (tile) => ({ unreviewed: tile.label, accepted: tile.label, rejected: null })[tile.state];

export const verdictOn = (tile, label) => ({ sample_id: tile.id, label, shown: tile.state, xyxy: tile.xyxy });

export const sameTrack = (a, b) => Boolean(a && b) && a.track !== null && a.track === b.track && a.recording === b.recording;

const verdicts = (tile) => tile.verdicts.map(([name, label]) => `${name}: ${label ?? "reject"}`).join(", ");

export function stateText(tile) {
  if (tile.state === "unreviewed" || tile.state === "blind") return "";
  const word = { accepted: "✓ accepted", rejected: "✕ rejected", disputed: "disputed" }[tile.state];
  return `${word}${tile.seen ? "" : " unseen"} (${verdicts(tile)})`;
}

export function facts(tile) {
  const [x0, y0, x1, y1] = tile.xyxy;
  return [
    tile.path ?? (tile.recording && `${tile.recording} at ${seconds(tile.box_us)}`),
    tile.track !== null && `track ${tile.track}`,
    `${x1 - x0} × ${y1 - y0} px`,
    `${count(tile.events)} events`,
    tile.score && `score ${tile.score.toFixed(2)}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

export function tileElement(tile, aside = "") {
  const more = tile.reasons.length > 1 ? ` +${tile.reasons.length - 1}` : "";
  const sign = { accepted: tile.seen ? "✓" : "✓ unseen", rejected: "✕ rejected" }[tile.state];
  const note = tile.state === "disputed" ? verdicts(tile) : tile.reasons.length && tile.reasons[0] + more;
  const caption = el(
    "div",
    { className: "caption" },
    tile.state !== "disputed" && tile.label !== null && labelChip(tile.label),
    sign && el("span", { className: "state" }, sign),
    note && el("span", { className: "reason" }, note),
    note && tile.state !== "disputed" && el("span", { className: "brief" }, IN_BRIEF[tile.reasons[0]]),
    aside && el("span", { className: "track" }, aside),
  );
  const pictures = el("div", { className: "pictures" }, ...canvases(tile));
  const element = el("div", { className: "tile", role: "option" }, pictures, caption, el("div", { className: "mark" }));
  Object.assign(element.dataset, { id: tile.id, state: tile.state });
  return element;
}

/** A button for each label, or a list where there are many. */
export function labelControls(choose, { except, pressed, prompt = "Label…" } = {}) {
  const { labels } = state.status;
  if (labels.length > MOST_LABEL_BUTTONS) {
    const options = labels.map((label) => new Option(label, label, false, label === pressed));
    const list = el("select", { ariaLabel: prompt, onchange: () => list.value && choose(list.value) }, new Option(prompt, ""), ...options);
    return [list];
  }
  const offer = (label, key) => button(label, () => choose(label), { title: `Key ${key}`, ariaPressed: label === pressed });
  return labels.flatMap((label, key) => (label === except ? [] : [offer(label, key)]));
}
