// The project's counts. They all come from the server, and the window gets a "status" event when they change.

/** @import { Status } from "./types.js" */

import { ask } from "../shared/server.js";
import { inTurn } from "../shared/turns.js";
import { state } from "./state.js";

let lagging = false;

/** @returns {Promise<Status>} */
export const fetchStatus = () => ask("status", { query: state.query });

/** @param {Status} status */
export function announce(status) {
  state.status = status;
  dispatchEvent(new Event("status"));
}

/** Have the counts fetched once the work in hand is done, so that the next page need not wait for them. */
export function recountSoon() {
  lagging = true;
  inTurn(recount);
}

/** Fetch the counts now, if they lag. */
export async function recount() {
  if (lagging) announce(await fetchStatus());
  lagging = false;
}

addEventListener("saved", recountSoon);
