// Starting up, and keeping in step with the server.

import { announce, ask, leave, session } from "./api.js";
import "./commands.js";
import { $ } from "./shared/dom.js";
import { hasMarks } from "./grid.js";
import { showStatus } from "./sidebar.js";
import { busy, hasFrames, inTurn, state } from "./state.js";
import * as work from "./work.js";

const HEARTBEAT_MS = 2000;

addEventListener("status", () => {
  showStatus();
  work.showHeading();
});

addEventListener("beforeunload", (event) => (hasMarks() || session.saving) && event.preventDefault());
addEventListener("pagehide", leave);

$("#size").onchange = () =>
  inTurn(() => {
    localStorage.setItem("size", (state.size = Number($("#size").value)));
    return work.open();
  });

$("#name").onclose = () => state.reviewer || $("#name").showModal();
$("#name form").onsubmit = () => {
  const left = leave();
  localStorage.setItem("reviewer", (state.reviewer = $("#name input").value.trim()));
  inTurn(async () => (await left, start()));
};

async function start() {
  announce(await ask("status"));
  const roomy = !hasFrames() || (innerWidth >= 1800 && innerHeight >= 900);
  $("#size").value = state.size = Number(localStorage.getItem("size")) || (roomy ? 48 : 24);
  await work.open({ view: "queue" });
}

async function heartbeat() {
  const before = state.status;
  const status = before && (await ask("status").catch(() => null));
  // An answer that a save has overtaken would turn the counts back.
  if (status && state.status === before && !busy()) {
    announce(status);
    work.follow(before);
  }
  setTimeout(heartbeat, HEARTBEAT_MS);
}

if (state.reviewer) inTurn(start);
else $("#name").showModal();
setTimeout(heartbeat, HEARTBEAT_MS);
