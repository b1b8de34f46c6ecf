// The words and the buttons around the pictures.

import { $, button, el } from "../shared/dom.js";
import { session } from "../shared/server.js";
import { ifIdle, inTurn } from "../shared/turns.js";
import { classify, onSelected } from "./editing.js";
import { open } from "./playing.js";
import { clock, lookOf, now, selectedObject, state } from "./state.js";

const recordings = $("#recording", HTMLSelectElement);
const reasons = $("#reason", HTMLSelectElement);

/** Unchanged text is left alone, so that playing lays out no more of the page than it must. @param {string} selector @param {string} text */
function say(selector, text) {
  if ($(selector).textContent !== text) $(selector).textContent = text;
}

/** @param {string} command */
const control = (command, within = "") => $(`${within} [data-do=${command}]`, HTMLButtonElement);

export function showRecording() {
  const { recording } = state;
  document.title = `${recording.name} · ncars player`;
  say("#project", recording.project);
  say("#reviewer", session.reviewer);
  recordings.replaceChildren(
    ...recording.recordings.map((name) => new Option(name, name, false, name === recording.name)),
  );
  reasons.replaceChildren(
    new Option("Reject as…", ""),
    ...recording.reasons.map((reason) => new Option(reason, reason)),
  );
  for (const list of ["#classes", "#draft-classes"]) {
    const choices = recording.classes.map((name, place) => {
      const choice = button(`${name} `, () => ifIdle(() => classify(name)), { value: name, title: name });
      if (place < 9) choice.prepend(el("kbd", {}, String(place + 1)), " ");
      return choice;
    });
    $(list).replaceChildren(...choices);
  }
  $("#view").hidden = !recording.has_frames;
}

export function showPanel() {
  const [{ draft, joining, stretch, recording, markedFrom }, object] = [state, selectedObject()];
  const mode = draft ? "draft" : joining ? "joining" : object ? "object" : "idle";
  for (const each of ["draft", "joining", "object", "idle"]) $(`#${each}`).hidden = each !== mode;
  for (const choice of document.querySelectorAll("button[value]")) {
    choice.ariaPressed = String(choice.getAttribute("value") === (draft ? state.drawing : object?.name));
  }
  if (draft) {
    const size = `${Math.round(draft.xyxy[2] - draft.xyxy[0])} × ${Math.round(draft.xyxy[3] - draft.xyxy[1])} pixels`;
    say("#draft-note", `${size}. Drag its edges, or use the arrows, with Shift for its size.`);
    say("#confirm", draft.of ? `Correct object ${draft.of.number}` : "Add, and follow both ways");
    say("#extend", `Add to object ${object?.number}`);
    $("#draft-classes").hidden = Boolean(draft.of);
    control("extend").hidden = Boolean(draft.of) || !object;
  } else if (joining) {
    const ready = object && object.number !== joining.number;
    say("#joining-title", `Joining object ${joining.number}`);
    say("#join-with", ready ? `Join with ${object.number}` : "Join");
    control("confirm", "#joining").disabled = !ready;
  } else if (object) {
    say("#object-title", `Object ${object.number}`);
    say("#object-state", lookOf(object));
    $("#object-state").className = lookOf(object);
    const facts = [
      object.span_us.map(clock).join(" to "),
      object.drawn && "drawn",
      object.reason,
      object.implied && "judged by its samples",
    ];
    say("#object-facts", facts.filter(Boolean).join(" · "));
  }

  const [first_us, last_us] = [recording.instants[0], recording.instants.at(-1) ?? 0];
  const complete_us = (stretch?.complete_us ?? []).reduce((sum, [start, end]) => sum + end - start, 0);
  say("#complete-share", `${Math.min(Math.floor((100 * complete_us) / (last_us + 1 - first_us)), 100)}%`);
  const advice =
    "Mark a stretch in which every object has a right box, and nothing else has. That accepts its objects.";
  say(
    "#stretch-note",
    markedFrom === null ? advice : `Begun at ${clock(markedFrom)}, and not saved. Play on, then mark it up to here.`,
  );
  control("markComplete").disabled = markedFrom === null;

  for (const kind of /** @type {const} */ (["undo", "redo"])) {
    Object.assign(control(kind), { disabled: !stretch?.[kind], title: stretch?.[kind]?.summary ?? "" });
  }
  say("#play", state.playing ? "❚❚ Pause" : "▶ Play");
  say("#clock", `${clock(now())} of ${clock(last_us)}`);
  say("#faint", state.showsFaint ? "Hide doubtful" : "Show doubtful");
  say("#view", state.layers.length > 1 ? "Frames only" : state.layers[0] === "frames" ? "Events only" : "Both");
}

recordings.onchange = () => {
  const name = recordings.value;
  inTurn(() => open(name, 0));
};
reasons.onchange = () => {
  const reason = reasons.value;
  reasons.value = "";
  ifIdle(() => onSelected("verdict", { reason }));
};
addEventListener("change", ({ target }) => target instanceof HTMLSelectElement && target.blur());
