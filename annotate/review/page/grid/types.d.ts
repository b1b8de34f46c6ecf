// What the server sends, as `tiles.py` and `presenting.py` build it, and what the page keeps.

import type { Clip, Gray } from "../shared/pictures.js";

export type Box = number[];
/** A class, or null for a rejection. */
export type Label = string | null;
export type SampleView = "queue" | "second" | "disputed" | "audit" | "carried" | "unseen" | "accepted" | "rejected";
export type View = SampleView | "samples" | "objects" | "missed" | "judged";

export interface Query {
  view: View;
  label?: string | null;
  recording?: string | null;
  track?: number | null;
  flag?: string | null;
  min_score?: number | null;
  max_score?: number | null;
}

interface TileFacts {
  id: string;
  /** Changes whenever the thing or its verdict does. A verdict counts only if it names the present stamp. */
  stamp: string;
  state: "unreviewed" | "accepted" | "rejected" | "disputed" | "blind";
  /** With a look, Enter saves what is `standing`. An answer has to be given by a mark. */
  needs: "look" | "answer" | "nothing";
  label: string | null;
  standing: Label;
  reason: string | null;
  flags: string[];
  verdicts: [string, Label][];
  seen: boolean;
  recording: string | null;
  track: number | null;
  score: number | null;
  box_us: number;
}

export interface SampleTile extends TileFacts {
  kind: "sample";
  xyxy: Box;
  events: number;
  /** The file of an imported sample, which has no scene around it. */
  path: string | null;
  imported: boolean;
  /** It comes without a gray crop, but one can be made from its events. */
  reconstructible: boolean;
  gray: Gray | null;
  clip: Clip;
}

export interface ObjectTile extends TileFacts {
  kind: "object";
  span_us: [number, number];
  boxes: number;
  /** How many samples it has, and how many of those have each verdict. */
  samples: number;
  accepted: number;
  rejected: number;
  /** The clearest, first, worst and last views, and the events of the clearest, which may be those of a `sample`. */
  views: (Gray | Clip)[];
  clip: Clip;
  sample: string | null;
}

export type Tile = SampleTile | ObjectTile;

export interface Answer {
  label: Label;
  reason?: string | null;
}

export interface Mark extends Answer {
  id: string;
  stamp: string;
  view: View;
  audit: number | null;
}

export interface Page {
  tiles: Tile[];
  matching?: number;
  elsewhere?: number;
  cursor?: number | null;
  error?: string;
}

export interface Receipt {
  action: number;
  summary: string;
  verdicts: (Answer & { id: string })[];
  view: View | null;
  /** The samples that a box gave or changed. */
  cropped: string[];
}

export interface Status {
  name: string;
  project: string;
  revision: string;
  labels: string[];
  /** The labels, and then the classes that only an object can have. */
  classes: string[];
  recordings: string[];
  has_scenes: boolean;
  flags: { samples: string[]; objects: string[] };
  reasons: string[];
  total: number;
  decided: number;
  seen: number;
  matching: number;
  views: Record<View, number>;
  balance: { accepted: number[]; open: number[] };
  undo: string | null;
  redo: string | null;
  /** The numbers of the last audit that was closed, and of the open one. */
  closed_audit: number;
  audit: number | null;
  ordering: { note: string; rankings: number };
  others: string[];
}

export interface Scene {
  gray: Gray | null;
  clip: Clip;
  size: [number, number];
  box_us: number;
  instants: [number, number, number];
  /** The box of the sample's object, where the sample has one. */
  own: Box | null;
  samples: { id: string; xyxy: Box; label: string; state: string }[];
  objects: { xyxy: Box; sure: boolean }[];
}

export interface Crop {
  note: string;
  xyxy?: Box;
  pictures?: { gray: Gray | null; clip: Clip };
}

export interface Audit {
  reviewer: string;
  started_at: string;
  state: "open" | "finished" | "abandoned";
  size: number;
  answered: number;
  rate: number | null;
  interval: [number, number] | null;
  line: string;
}
