// Starting up, and keeping in step with the server.

import { $ } from "../shared/dom.js";
import { leave, session, setReviewer, showSaved } from "../shared/server.js";
import { busy, inTurn } from "../shared/turns.js";
import "./commands.js";
import * as grid from "./grid.js";
import { showHeading } from "./heading.js";
import { dropClosedAudits } from "./marks.js";
import * as pages from "./pages.js";
import { showStatus } from "./sidebar.js";
import { setPageSize, state } from "./state.js";
import { announce, fetchStatus } from "./status.js";

const HEARTBEAT_MS = 2000;

const nameDialog = $("#name", HTMLDialogElement);
const size = $("#size", HTMLSelectElement);
let closedAudit = -1;

addEventListener("status", () => {
  showStatus();
  showHeading();
  if (closedAudit === state.status.closed_audit) return;
  closedAudit = state.status.closed_audit;
  dropClosedAudits();
  grid.repaint();
});
addEventListener("storage", () => state.started && grid.repaint());
addEventListener("beforeunload", (event) => session.saving && event.preventDefault());
addEventListener("pagehide", leave);

size.onchange = () => {
  setPageSize(size.value);
  inTurn(pages.open);
};

nameDialog.onclose = () => session.reviewer || busy() || nameDialog.showModal();
$("#name form").onsubmit = () => {
  const name = $("#name input", HTMLInputElement).value.trim().replace(/\s+/g, " ").normalize();
  inTurn(async () => {
    setReviewer(name);
    showSaved("", "");
    closedAudit = -1;
    await start();
  });
};

async function start() {
  announce(await fetchStatus());
  state.started = true;
  await pages.resume();
}

async function heartbeat() {
  const { status: before, query, started } = state;
  const status = started && (await fetchStatus().catch(() => null));
  // An answer that a save or another view has overtaken would turn the counts back.
  if (status && state.status === before && state.query === query && !busy()) {
    announce(status);
    pages.follow(before);
  }
  setTimeout(heartbeat, HEARTBEAT_MS);
}

if (session.reviewer) inTurn(start);
else nameDialog.showModal();
setTimeout(heartbeat, HEARTBEAT_MS);
