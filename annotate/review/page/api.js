// Requests in the view that is open, and the counts that follow them.

import * as server from "./shared/server.js";
import { inTurn, state } from "./state.js";

export const { leave, session } = server;
export const ask = (path, fields) => server.ask(path, { view: state.selection.view, ...fields });
export const { save } = server;

let countsLag = false;
addEventListener("saved", () => {
  countsLag = true;
  inTurn(recount);
});

/** Bring the counts up to the last save. This is kept out of the save, so that the next page need not wait for it. */
export async function recount() {
  if (countsLag) announce(await ask("status"));
  countsLag = false;
}

export function announce(status) {
  state.status = status;
  dispatchEvent(new Event("status"));
}
