// Every action with its keys. The keyboard, the buttons and the help are all served from this table.

import { $, el, toast } from "../shared/dom.js";
import { loop, setPaused } from "../shared/pictures.js";
import { ifIdle, inTurn } from "../shared/turns.js";
import { openAudit } from "./audit.js";
import * as deciding from "./deciding.js";
import * as detail from "./detail.js";
import * as grid from "./grid.js";
import * as pages from "./pages.js";
import { nextView } from "./sidebar.js";
import { choices, state } from "./state.js";

/** @typedef {(key: string) => unknown} Act */
/** @typedef {[keys: string[], act: Act, keysInHelp?: string, help?: string]} Command */

/** @type {Record<string, [number, number]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const DIGITS = [..."0123456789"];
const NUDGE_PX = 2;
const CANNOT_TELL = { label: null, reason: "cannot tell" };

const inDetail = () => $("#detail", HTMLDialogElement).open;
const inCard = () => document.querySelector("dialog.card[open]") !== null;
/** @param {string[]} keys */
const shift = (keys) => keys.map((key) => `Shift+${key}`);
/** @param {Act} act @returns {Act} */
const judging = (act) => (key) => ifIdle(() => act(key));
/** @param {Act} act @returns {Act} */
const queued = (act) => (key) => inTurn(() => act(key));
/** @param {"undo" | "redo"} kind */
const stepping = (kind) => queued(() => (inDetail() ? detail : deciding).step(kind));

/** @param {(label: string) => unknown} act */
const labelling = (act) =>
  judging((key) => {
    const choice = choices().find((each) => String(each.key) === key.at(-1));
    return choice && act(choice.label);
  });

/** @param {string} key */
function arrowInDetail(key) {
  const [right, down] = ARROWS[key.replace("Shift+", "")];
  const shifted = key.startsWith("Shift+");
  if (detail.drafting()) detail.nudge([right * NUDGE_PX, down * NUDGE_PX], shifted);
  else if (down) inTurn(() => detail.neighbour(down));
  else detail.scrub(right * (shifted ? 10 : 1));
}

function openPlayer() {
  const tile = inDetail() ? detail.shown() : grid.focused();
  if (!tile?.recording || (tile.kind === "sample" && tile.imported)) return location.assign("player/");
  const where = { recording: tile.recording, t: String(tile.box_us), object: String(tile.track ?? "") };
  location.assign(`player/?${new URLSearchParams(Object.entries(where).filter(([, value]) => value))}`);
}

function showSamples() {
  const tile = grid.focused();
  if (tile?.track == null) return toast("This tile belongs to no object.");
  return pages.open({ view: "samples", recording: tile.recording, track: tile.track });
}

/** @type {Record<"Grid" | "Detail" | "Anywhere", Record<string, Command>>} */
// biome-ignore format: a table, with a line for each command
const COMMANDS = {
  Grid: {
    accept: [["Enter"], judging(deciding.accept), "Enter", "accept the page, except the tiles marked"],
    move: [Object.keys(ARROWS), (key) => grid.move(...ARROWS[key]), "← ↑ → ↓", "go to a tile"],
    toggle: [[" "], judging(grid.toggle)],
    reject: [["x"], judging(() => grid.mark({ label: null })), "X or Space", "mark as rejected, or unmark"],
    reason: [["r"], judging(grid.nextReason), "R", "reject with a reason; again for the next"],
    unsure: [["u"], judging(() => grid.mark(CANNOT_TELL)), "U", "reject as “cannot tell”"],
    label: [DIGITS, labelling((label) => grid.mark({ label })), "0 to 9", "mark with that class"],
    labels: [["l"], () => grid.focused() && grid.offerTools()[0].focus(), "L", "choose among all classes"],
    whole: [["t"], judging(deciding.decideObject), "T", "save a sample's verdict for its whole object"],
    samples: [["o"], queued(showSamples), "O", "show all samples of this object"],
    rest: [shift(DIGITS), labelling(grid.answerTheRest), "Shift 0 to 9", "label all tiles that lack an answer"],
    open: [["d"], queued(() => (grid.focused()?.kind === "object" ? openPlayer() : detail.open())), "D", "open a sample, or play an object"],
    skip: [["PageDown", "s"], queued(pages.skip), "S, B", "skip the page, or go back one"],
    back: [["PageUp", "b"], queued(pages.back)],
    marked: [["m"], queued(pages.showMarked), "M", "gather the marks left on other pages"],
    view: [["v", "Shift+v"], queued((key) => nextView(key === "v" ? 1 : -1)), "V", "next view"],
    filter: [["f"], () => $("#filters select").focus(), "F", "go to the filters; Esc leaves them"],
    audit: [["a"], queued(openAudit), "A", "audit, and accept the rest"],
    name: [[], () => $("#name", HTMLDialogElement).showModal()],
  },
  Detail: {
    arrows: [[...Object.keys(ARROWS), ...shift(Object.keys(ARROWS))], arrowInDetail, "← →", "a frame earlier or later; with Shift, ten"],
    earlier: [[], () => detail.scrub(-1), "↑ ↓", "neighbours in the object, or in the dataset"],
    later: [[], () => detail.scrub(1)],
    next: [["PageDown", "s"], queued(() => detail.leaf(1)), "S, Page ↓", "the page's next tile"],
    previous: [["PageUp"], queued(() => detail.leaf(-1)), "Page ↑", "its previous tile"],
    home: [["Home"], () => detail.scrubTo(), "Home", "back to the sample's frame"],
    slice: [[",", "."], (key) => detail.stepSlice(key === "," ? -1 : 1), ", .", "step within the clip"],
    label: [DIGITS, labelling((label) => detail.choose({ label })), "0 to 9, X, U", "save a label, or reject"],
    reject: [["x"], judging(() => detail.choose({ label: null }))],
    unsure: [["u"], judging(() => detail.choose(CANNOT_TELL))],
    editBox: [["b"], queued(detail.editBox), "B", "move the box with the arrows; Shift resizes"],
    newBox: [["n"], queued(detail.newBox), "N", "add a box, and place it likewise"],
    confirm: [["Enter"], judging(detail.confirm), "Enter", "save the box, or the sample as marked"],
    close: [["Escape", "d"], queued(detail.close), "Esc", "drop the box, or close"],
  },
  Anywhere: {
    undo: [["z", "Ctrl+z"], stepping("undo"), "Z", "undo, even after a restart"],
    redo: [["y", "Ctrl+y", "Shift+z", "Ctrl+Shift+z"], stepping("redo"), "Y", "redo"],
    player: [["g"], queued(() => state.status.has_scenes && openPlayer()), "G", "go to this instant in the player"],
    play: [["p"], () => setPaused(!loop.paused), "P", "pause or play the clips"],
    help: [["?", "h"], showHelp, "?", "this help"],
  },
};

const available = () => ({ ...COMMANDS[inDetail() ? "Detail" : "Grid"], ...COMMANDS.Anywhere });

function showHelp() {
  /** @param {string} keys @param {string} text */
  const row = (keys, text) => [el("dt", {}, el("kbd", {}, keys)), el("dd", {}, text)];
  /** @param {string} title @param {HTMLElement[]} rows */
  const section = (title, rows) => el("section", {}, el("h2", {}, title), el("dl", {}, ...rows));
  /** @param {keyof typeof COMMANDS} title */
  const listing = (title) =>
    section(
      title,
      Object.values(COMMANDS[title]).flatMap(([, , keys, text]) => (keys && text ? row(keys, text) : [])),
    );
  const classes = choices().flatMap(({ label, key }) => (key < DIGITS.length ? row(String(key), label) : []));
  const last = el("section", {}, listing("Anywhere"), section("Classes", classes));
  $("#keys").replaceChildren(listing("Grid"), listing("Detail"), last);
  $("#help", HTMLDialogElement).showModal();
}

/** @param {KeyboardEvent} event */
function keyName(event) {
  // Digits go by their place on the keyboard, which is the same with Shift and in every layout.
  const digit = /^\d$|^[^\p{L}?]$/u.test(event.key) && event.code.match(/^(?:Digit|Numpad)(\d)$/)?.[1];
  const key = digit || (event.key.length === 1 ? event.key.toLowerCase() : event.key);
  const shifted = event.shiftKey && !"?,.".includes(key);
  return `${event.ctrlKey || event.metaKey ? "Ctrl+" : ""}${shifted ? "Shift+" : ""}${key}`;
}

/** @param {Event} event */
const targetOf = ({ target }) => (target instanceof Element ? target : document.body);

function leaveControl() {
  if (inDetail()) $("#detail").focus();
  else if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
}

addEventListener("keydown", (event) => {
  const key = keyName(event);
  if (key !== "Enter") deciding.noticeLook();
  if (!state.started || event.altKey || inCard()) return;
  // For a moment after a dialog has closed, the focus is still on one of its controls.
  const target = targetOf(event).closest("dialog:not([open])") ? document.body : targetOf(event);
  const typing = target.matches("select, input:not([type=range])");
  if (typing && (key === "Escape" || (key === "Enter" && target.matches("input")))) {
    event.preventDefault();
    return leaveControl();
  }
  if (typing || (target.matches("button") && (key === "Enter" || key === " "))) return;
  const command = Object.values(available()).find(([keys]) => keys.includes(key));
  if (!command) return;
  event.preventDefault();
  // A key held down must not accept pages that nobody has looked at.
  if (!event.repeat || /Arrow|[,.]/.test(key)) command[1](key);
});

// After the mouse has used a control, Enter and the arrows go back to the tiles.
let byMouse = false;
for (const type of ["pointerdown", "keydown"]) {
  addEventListener(
    type,
    () => {
      byMouse = type === "pointerdown";
    },
    true,
  );
}
addEventListener("change", (event) => byMouse && !targetOf(event).closest(".card") && leaveControl());
addEventListener("close", () => inCard() || leaveControl(), true);
addEventListener(
  "click",
  (event) => {
    const pressed = targetOf(event).closest("button");
    const name = pressed?.dataset.do;
    if (pressed && byMouse && !pressed.closest(".card")) leaveControl();
    if (name !== "accept") deciding.noticeLook();
    // A slow double click must not accept the next page either.
    if (name && !(name === "accept" && event.detail > 1)) available()[name][1]("");
  },
  true,
);
addEventListener("command", (event) => event instanceof CustomEvent && available()[event.detail][1](""));
