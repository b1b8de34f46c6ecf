// Every action with its keys. The keyboard, the buttons and the help are all served from this table.

import { openAudit } from "./audit.js";
import * as detail from "./detail.js";
import { $, el } from "./shared/dom.js";
import * as grid from "./grid.js";
import { loop, setPaused } from "./shared/pictures.js";
import { nextView } from "./sidebar.js";
import { ifIdle, inTurn, state } from "./state.js";
import * as work from "./work.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const DIGITS = [..."0123456789"];
const NUDGE_PX = 2;

const inDetail = () => $("#detail").open;
const labelOf = (key) => state.status.labels[key.at(-1)];
const shift = (keys) => keys.map((key) => `Shift+${key}`);
const judging = (act) => (key) => ifIdle(() => act(key));
const queued = (act) => (key) => inTurn(() => act(key));
const stepping = (kind) => queued(() => (inDetail() ? detail : work).step(kind));

function arrowInDetail(key) {
  const [right, down] = ARROWS[key.replace("Shift+", "")];
  const shifted = key.startsWith("Shift+");
  if (detail.drafting()) detail.nudge([right * NUDGE_PX, down * NUDGE_PX], shifted);
  else if (down) inTurn(() => detail.neighbour(down));
  else detail.scrub(right * (shifted ? 10 : 1));
}

// name: [keys, action, the keys in the help, what the help says]
const COMMANDS = {
  Grid: {
    accept: [["Enter"], judging(work.accept), "Enter", "accept the page, except the tiles marked"],
    move: [Object.keys(ARROWS), (key) => grid.move(...ARROWS[key]), "← ↑ → ↓", "go to a tile"],
    toggle: [[" "], judging(grid.toggle)],
    reject: [["x"], judging(() => grid.mark(null)), "X or Space", "mark as rejected, or unmark"],
    label: [DIGITS, judging((key) => grid.mark(labelOf(key))), "0 to 9", "mark with that label"],
    labels: [["l"], () => grid.focused() && grid.offerTools().firstChild.focus(), "L", "choose among all labels"],
    track: [["t"], judging(work.decideTrack), "T", "save this tile's verdict for its whole track"],
    rest: [shift(DIGITS), judging((key) => grid.answerTheRest(labelOf(key))), "Shift 0 to 9", "in an audit, label all unanswered tiles"],
    open: [["d"], queued(detail.open), "D", "open in detail"],
    skip: [["PageDown", "s"], queued(work.skip), "S", "skip the page"],
    back: [["PageUp", "b"], queued(work.back), "B", "go back a page"],
    view: [["v", "Shift+v"], queued((key) => nextView(key === "v" ? 1 : -1)), "V", "next view"],
    filter: [["f"], () => $("#filters select").focus(), "F", "go to the filters; Esc leaves them"],
    audit: [["a"], queued(openAudit), "A", "audit, and accept the rest"],
    name: [[], () => $("#name").showModal()],
  },
  Detail: {
    arrows: [[...Object.keys(ARROWS), ...shift(Object.keys(ARROWS))], arrowInDetail, "← →", "a frame earlier or later; with Shift, ten"],
    earlier: [[], () => detail.scrub(-1), "↑ ↓", "neighbours in the track, or in the dataset"],
    later: [[], () => detail.scrub(1)],
    next: [["PageDown", "s"], queued(() => detail.leaf(1)), "S, Page ↓", "the page's next tile"],
    previous: [["PageUp"], queued(() => detail.leaf(-1)), "Page ↑", "its previous tile"],
    home: [["Home"], () => detail.scrubTo(), "Home", "back to the sample's frame"],
    slice: [[",", "."], (key) => detail.stepSlice(key === "," ? -1 : 1), ", .", "step within the clip"],
    label: [[...DIGITS, "x"], judging((key) => detail.choose(key === "x" ? null : labelOf(key))), "0 to 9, X", "save a label, or reject"],
    editBox: [["b"], queued(detail.editBox), "B", "move the box with the arrows; Shift resizes"],
    newBox: [["n"], queued(detail.newBox), "N", "add a box, and place it likewise"],
    confirm: [["Enter"], judging(detail.confirm), "Enter", "save the box, or the sample as marked"],
    close: [["Escape", "d"], queued(detail.close), "Esc", "drop the box, or close"],
  },
  Anywhere: {
    undo: [["z", "Ctrl+z"], stepping("undo"), "Z", "undo, even after a restart"],
    redo: [["y", "Ctrl+y", "Shift+z", "Ctrl+Shift+z"], stepping("redo"), "Y", "redo"],
    play: [["p"], () => setPaused(!loop.paused), "P", "pause or play the clips"],
    help: [["?", "h"], showHelp, "?", "this help"],
  },
};

const available = () => ({ ...COMMANDS[inDetail() ? "Detail" : "Grid"], ...COMMANDS.Anywhere });

function showHelp() {
  const row = (keys, text) => [el("dt", {}, el("kbd", {}, keys)), el("dd", {}, text)];
  const section = (title, rows) => el("section", {}, el("h2", {}, title), el("dl", {}, ...rows.flat()));
  const rows = (commands) => Object.values(commands).flatMap(([, , keys, text]) => (text ? [row(keys, text)] : []));
  const labels = state.status.labels.slice(0, DIGITS.length).map((label, key) => row(String(key), label));
  const last = el("section", {}, section("Anywhere", rows(COMMANDS.Anywhere)), section("Labels", labels));
  $("#keys").replaceChildren(section("Grid", rows(COMMANDS.Grid)), section("Detail", rows(COMMANDS.Detail)), last);
  $("#help").showModal();
}

function keyName(event) {
  // Digits go by their place on the keyboard, which is the same with Shift and in every layout.
  const digit = /^\d$|^[^\p{L}?]$/u.test(event.key) && event.code.match(/^(?:Digit|Numpad)(\d)$/)?.[1];
  const key = digit || (event.key.length === 1 ? event.key.toLowerCase() : event.key);
  const shifted = event.shiftKey && !"?,.".includes(key);
  return `${event.ctrlKey || event.metaKey ? "Ctrl+" : ""}${shifted ? "Shift+" : ""}${key}`;
}

addEventListener("keydown", (event) => {
  if (!state.status || event.altKey || document.querySelector("dialog.card[open]")) return;
  const key = keyName(event);
  // For a moment after a dialog has closed, the focus is still on one of its controls.
  const target = event.target.closest("dialog:not([open])") ? document.body : event.target;
  const typing = target.matches("select, input:not([type=range])");
  if (typing && key === "Escape") return event.preventDefault(), leaveControl();
  if (typing || (target.matches("button") && (key === "Enter" || key === " "))) return;
  const command = Object.values(available()).find(([keys]) => keys.includes(key));
  if (!command) return;
  event.preventDefault();
  // A key held down must not accept pages that nobody has looked at.
  if (!event.repeat || /Arrow|[,.]/.test(key)) command[1](key);
});

const leaveControl = () => (inDetail() ? $("#detail").focus() : document.activeElement.blur());

// After the mouse has used a control, Enter and the arrows go back to the samples.
let byMouse = false;
addEventListener("pointerdown", () => (byMouse = true), true);
addEventListener("keydown", () => (byMouse = false), true);
addEventListener("change", (event) => byMouse && !event.target.closest(".card") && leaveControl());
addEventListener("close", () => document.querySelector("dialog.card[open]") || leaveControl(), true);
addEventListener(
  "click",
  (event) => {
    const pressed = event.target.closest("button");
    if (pressed && byMouse && !pressed.closest(".card")) leaveControl();
    // A double click must not accept the next page too.
    if (pressed?.dataset.do && !(pressed.dataset.do === "accept" && event.detail > 1)) available()[pressed.dataset.do][1]();
  },
  true,
);
addEventListener("command", (event) => available()[event.detail][1]());
