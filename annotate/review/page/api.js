// Talking to the server. Nothing is shown as saved until the server says that it is on disk.

import { $ } from "./dom.js";
import { inTurn, Refused, state } from "./state.js";

const NOTICEABLE_MS = 100;
const RETRY_MS = 1000;
const TIMEOUT_MS = 20000;
const GONE = "The server does not answer. Check that “ncars review” is still running, and any SSH tunnel to it.";

export let saving = false;
let countsLag = false;
const failing = new Set();
const stopped = $("#stopped");
stopped.onclose = () => failing.size && stopped.showModal();

/** Resolves only with the server's answer; until there is one, the page is stopped. */
export async function ask(path, fields = {}) {
  const body = JSON.stringify({ reviewer: state.reviewer, view: state.selection.view, ...fields });
  const attempt = {};
  for (;;) {
    const { code, answer } = await send(path, body);
    // Data that cannot be read spoils one page, not the review.
    if ([200, 409, 413, 422].includes(code) || (code >= 500 && !fields.request)) {
      if (failing.delete(attempt) && !failing.size) stopped.close();
      if (code !== 200) throw new Refused(answer.error);
      return answer;
    }
    failing.add(attempt);
    if (fields.request) showSaved("failed", "Not saved");
    $("#stopped-cause").textContent = answer.error;
    if (!stopped.open) stopped.showModal();
    await new Promise((resume) => setTimeout(resume, RETRY_MS));
  }
}

/** Give this reviewer's pages back to the others. It is sent even if the tab is closing. */
export const leave = () => state.reviewer && send("leave", JSON.stringify({ reviewer: state.reviewer }), true);

async function send(path, body, keepalive = false) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body, keepalive };
  try {
    const response = await fetch(`api/${path}`, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (response.status === 500) return { code: 500, answer: { error: "The server failed. See its terminal." } };
    return { code: response.status, answer: await response.json() };
  } catch {
    return { code: 0, answer: { error: GONE } };
  }
}

/** The request's name makes the server count it once, however often it has to be sent. */
export async function save(path, fields = {}) {
  const request = crypto.getRandomValues(new Uint32Array(4)).join("-");
  // Said only when it lasts: drawing it at once would hold up the answer, and flicker.
  saving = true;
  const notice = setTimeout(() => failing.size || showSaved("saving", "Saving…"), NOTICEABLE_MS);
  try {
    const receipt = await ask(`save/${path}`, { ...fields, request });
    showSaved("saved", `✓ ${{ undo: "Undone", redo: "Redone" }[path] ?? "Saved"}: ${receipt.summary}`);
    countsLag = true;
    inTurn(recount);
    return receipt;
  } catch (error) {
    showSaved("failed", "Not saved");
    throw error;
  } finally {
    saving = false;
    clearTimeout(notice);
  }
}

/** Bring the counts up to the last save. This is kept out of the save, so that the next page need not wait for it. */
export async function recount() {
  if (countsLag) announce(await ask("status"));
  countsLag = false;
}

export function announce(status) {
  state.status = status;
  dispatchEvent(new Event("status"));
}

function showSaved(word, text) {
  Object.assign($("#saved"), { textContent: text }).dataset.state = word;
}
