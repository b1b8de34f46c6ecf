// Starting up, drawing, and keeping in step with the server.

import { $ } from "../shared/dom.js";
import { Refused, session } from "../shared/server.js";
import { busy, inTurn } from "../shared/turns.js";
import "./commands.js";
import { showPanel, showRecording } from "./panel.js";
import { fetchObjects, open } from "./playing.js";
import { drawStage, zoomBy } from "./stage.js";
import { now, state } from "./state.js";
import { drawTimeline } from "./timeline.js";

const HEARTBEAT_MS = 2000;

function draw() {
  if (!state.stretch) return;
  drawStage();
  drawTimeline();
  showPanel();
}

addEventListener("changed", draw);
addEventListener("resize", draw);
addEventListener("opened", () => {
  showRecording();
  zoomBy(0);
});
addEventListener("beforeunload", (event) => (session.saving || state.draft) && event.preventDefault());

async function start() {
  const asked = new URLSearchParams(location.search);
  try {
    await open(
      asked.get("recording"),
      Number(asked.get("t")) || 0,
      asked.has("object") ? Number(asked.get("object")) : null,
    );
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    Object.assign($("#trouble"), { hidden: false, textContent: error.message });
  }
}

/** Show what others have saved, and keep the address such that reloading comes back to this instant. */
async function heartbeat() {
  if (state.stretch && !busy()) {
    history.replaceState(null, "", `?${new URLSearchParams({ recording: state.recording.name, t: `${now()}` })}`);
    await fetchObjects(now(), true).catch(() => null);
  }
  setTimeout(heartbeat, HEARTBEAT_MS);
}

// The review's own page asks for the name.
if (session.reviewer) inTurn(start).then(heartbeat);
else location.replace("..");
