// One sample or object as a tile, and in words.

/** @import { Answer, Label, ObjectTile, SampleTile, Tile } from "./types.js" */

import { button, count, counted, el, seconds } from "../shared/dom.js";
import { canvases, clipCanvas, grayCanvas } from "../shared/pictures.js";
import { blankFor } from "./reconstructions.js";
import { choices, labelChip } from "./state.js";

const MOST_LABEL_BUTTONS = 3;
const VIEW_TITLES = ["", "first", "worst", "last"];

/** @param {Tile | undefined} a @param {Tile | undefined} b */
export const sameObject = (a, b) =>
  a?.kind === "sample" && a.track !== null && a.track === b?.track && a.recording === b.recording;

/** @param {Answer} answer */
export const answerText = ({ label, reason }) => label ?? reason ?? "reject";

/** @param {Tile} tile */
const verdictsText = (tile) => tile.verdicts.map(([name, label]) => `${name}: ${answerText({ label })}`).join(", ");

/** @param {Tile} tile */
export function stateText(tile) {
  if (tile.state === "unreviewed" || tile.state === "blind") return "";
  const word = { accepted: "✓ accepted", rejected: "✕ rejected", disputed: "disputed" }[tile.state];
  return `${word}${tile.seen ? "" : " unseen"}${tile.reason ? `, ${tile.reason}` : ""} (${verdictsText(tile)})`;
}

/** @param {Tile} tile */
export function facts(tile) {
  const own =
    tile.kind === "object"
      ? [
          `${tile.recording}, ${tile.span_us.map(seconds).join(" to ")}`,
          `${count(tile.boxes)} ${tile.boxes === 1 ? "box" : "boxes"}`,
          counted(tile.samples, "sample"),
          tile.accepted && `${count(tile.accepted)} accepted`,
          tile.rejected && `${count(tile.rejected)} rejected`,
        ]
      : [
          tile.path ?? (tile.recording && `${tile.recording} at ${seconds(tile.box_us)}`),
          `${tile.xyxy[2] - tile.xyxy[0]} × ${tile.xyxy[3] - tile.xyxy[1]} px`,
          counted(tile.events, "event"),
        ];
  const shared = [tile.track !== null && `object ${tile.track}`, tile.score && `score ${tile.score.toFixed(2)}`];
  return [...own, ...shared].filter(Boolean).join(" · ");
}

/** @param {SampleTile} tile */
const sampleViews = (tile) => [tile.reconstructible && blankFor(tile), ...canvases(tile)];

/** @param {ObjectTile} tile */
const objectViews = ({ views, clip }) =>
  [...views, clip].map((view, index) =>
    el(
      "figure",
      {},
      "levels" in view ? grayCanvas(view) : clipCanvas(view),
      VIEW_TITLES[index] && el("figcaption", {}, VIEW_TITLES[index]),
    ),
  );

/** @param {Tile} tile @param {string} aside */
export function tileElement(tile, aside) {
  const isDisputed = tile.state === "disputed";
  const sign =
    tile.state === "rejected"
      ? `✕ ${tile.reason ?? "rejected"}`
      : tile.state === "accepted" && (tile.seen ? "✓" : "✓ unseen");
  const [flag, ...more] = tile.flags;
  const note = isDisputed ? verdictsText(tile) : flag && flag + (more.length ? ` +${more.length}` : "");
  const caption = el(
    "div",
    { className: "caption" },
    !isDisputed && tile.label !== null && labelChip(tile.label),
    tile.state === "unreviewed" && tile.standing === null && el("span", { className: "state" }, "doubtful"),
    sign && el("span", { className: "state" }, sign),
    note && el("span", { className: isDisputed ? "verdicts" : "flag" }, note),
    aside && el("span", { className: "aside" }, aside),
    tile.kind === "sample" && tile.reconstructible && el("span", { className: "on-picture" }, "reconstructed"),
  );
  const pictures = el(
    "div",
    { className: "pictures" },
    ...(tile.kind === "object" ? objectViews(tile) : sampleViews(tile)),
  );
  const element = el("div", { className: "tile", role: "option" }, pictures, caption, el("div", { className: "mark" }));
  Object.assign(element.dataset, { id: tile.id, kind: tile.kind, state: tile.state, needs: tile.needs });
  return element;
}

/**
 * A button for each class, or a list where there are many.
 * @param {(label: string) => unknown} choose
 * @param {{ except?: Label, pressed?: Label }} options
 */
export function labelControls(choose, { except, pressed } = {}) {
  const offered = choices().filter(({ label }) => label !== except);
  if (offered.length <= MOST_LABEL_BUTTONS) {
    return offered.map(({ label, key }) =>
      button(label, () => choose(label), { title: `Key ${key}`, ariaPressed: String(label === pressed) }),
    );
  }
  return [
    menu(
      "Class…",
      offered.map(({ label }) => label),
      choose,
      pressed,
    ),
  ];
}

/** @param {string} prompt @param {string[]} values @param {(value: string) => unknown} choose @param {Label} [chosen] */
export function menu(prompt, values, choose, chosen) {
  const options = values.map((value) => new Option(value, value, false, value === chosen));
  const list = el("select", { ariaLabel: prompt }, new Option(prompt, ""), ...options);
  list.onchange = () => list.value && choose(list.value);
  return list;
}
